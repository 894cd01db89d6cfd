"""Properties of the two serial parsers."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.devices import ylp
from burnish.devices.grbl_replies import Alarm, Banner, Error, Feedback, Ok, Status, parse_reply
from burnish.devices.link import DeviceFault

seeded = settings(derandomize=True, deadline=None, max_examples=150)
millimetres = st.integers(-2_000_000, 2_000_000).map(lambda microns: microns / 1000)
extras = st.sampled_from(["Bf:15,128", "FS:600,0", "F:0", "A:", "Pn:XD", "Ov:100,50,100", "Ln:9"])


@st.composite
def generate_statuses(draw):
    state = draw(st.sampled_from(["Idle", "Run", "Hold:0", "Door:3", "Alarm:11", "Tool"]))
    axes = draw(st.lists(millimetres, min_size=2, max_size=6))
    fields = [state, "MPos:" + ",".join(f"{axis:.3f}" for axis in axes), *draw(st.lists(extras))]
    inputs = "XD" if "Pn:XD" in fields else ""
    return f"<{'|'.join(fields)}>", Status(state, machine=tuple(axes[:2]), inputs=inputs)


replies = st.one_of(
    st.just(("ok", Ok())),
    st.integers(1, 99).map(lambda code: (f"error:{code}", Error(code))),
    st.integers(1, 99).map(lambda code: (f"ALARM:{code}", Alarm(code))),
    generate_statuses(),
)


@seeded
@given(replies)
def test_grbl_reply_round_trips(reply):
    assert parse_reply(reply[0]) == reply[1]


@seeded
@given(replies, replies)
def test_concatenated_grbl_replies_are_fault(first, second):
    with pytest.raises(DeviceFault, match="garbled"):
        parse_reply(first[0] + second[0])


@seeded
@given(generate_statuses(), st.data())
def test_partial_status_is_fault(status, data):
    cut = data.draw(st.integers(1, len(status[0]) - 1))
    for part in (status[0][:cut], status[0][cut:]):
        with pytest.raises(DeviceFault):
            parse_reply(part)


@seeded
@given(st.text() | st.text("<>|:,.-019MPosIdle$=[]"))
def test_any_text_parses_or_raises_one_line_fault(text):
    for read in (parse_reply, lambda line: ylp.parse_reply(line, 4)):
        try:
            read(text)
        except DeviceFault as fault:
            assert str(fault).isprintable() and len(str(fault)) < 1000


@pytest.mark.parametrize(
    "banner",
    ["Grbl 1.1f ['$' for help]", "GrblHAL 1.1f ['$' or '$HELP' for help]", "Grbl 3.9 [FluidNC v3]"],
)
def test_dialect_banners_are_recognised(banner):
    assert parse_reply(banner) == Banner()


@pytest.mark.parametrize("line", [">G54:ok", "[MSG:INFO: ok]", "$74=workshop", "$N0=", ""])
def test_feedback_is_not_acknowledgement(line):
    assert parse_reply(line) == Feedback(line)


codes = st.integers(1, 99)
values = st.lists(st.integers(0, 2**32).map(str) | st.just("45.0"), min_size=1, max_size=5)


@seeded
@given(codes, values, codes)
def test_laser_reply_must_echo_request_code(code, sent, requested_code):
    line = ";".join([str(code), *sent])
    assert ylp.parse_reply(line, code) == sent
    with suppress(DeviceFault):
        ylp.parse_reply(line, requested_code)
        assert requested_code == code


@pytest.mark.parametrize("line", ["4", "4;", "4;nan", "4;-1", "4;6e1", "E", "4;Y4;64"])
def test_corrupted_laser_reply_is_fault(line):
    with pytest.raises(DeviceFault):
        ylp.parse_reply(line, 4)
