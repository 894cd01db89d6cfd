"""The simulated gantry against a recording of the real firmware."""

import re

import pytest

from burnish.devices.grbl_replies import Status, parse_reply
from burnish.sim.dialects import GRBLHAL, STOCK_GRBL, create_factory_settings
from burnish.sim.gantry import SimulatedGantry
from tests.support.devices import create_stepped_world, run_until


@pytest.fixture
def recordings(data):
    text = (data.parent / "protocols" / "grbl-transcript.txt").read_text()
    return dict(
        zip((STOCK_GRBL, GRBLHAL), re.split(r"^=====.*", text, flags=re.M)[1:], strict=True)
    )


def replay_recording(recording, dialect):
    """Return the recorded and simulated lines, each with the number of preceding requests."""
    set_up = re.search(r"^# set-up.*", recording, re.M)
    overrides = re.findall(r"\$(\d+)=(\d+)", set_up[0] if set_up else "")
    world = create_stepped_world()
    gantry = SimulatedGantry(world, create_factory_settings(), dialect=dialect)
    gantry.settings.update({int(number): float(value) for number, value in overrides})
    gantry.has_switches = False
    recorded, simulated, request_count = [], [], 0

    def collect_replies():
        assert all(reply.endswith(b"\r\n") for reply in gantry.replies)
        simulated.extend((request_count, reply.decode().strip()) for reply in gantry.replies)
        gantry.replies.clear()

    for seconds, direction, text in re.findall(r"^ *([\d.]+) ([<>]) ?(.*)$", recording, re.M):
        if direction == "<":
            recorded.append((request_count, text))
            continue
        run_until(world, gantry, float(seconds))
        collect_replies()
        request_count += 1
        gantry.receive_bytes(text.encode().decode("unicode_escape").encode("latin-1"))
    run_until(world, gantry, world.clock.seconds + 1)
    collect_replies()
    return recorded, simulated


def normalise_lines(lines):
    """Mask the positions of interrupted moves, since the recording was slower than real time."""
    for _, line in lines:
        line = line.replace("|Pn:RHS", "")
        if line.startswith(("<Run", "<Jog", "<Hold", "<Alarm")):
            line = re.sub(r"MPos:[^|]*", "MPos", line)
        yield re.sub(r"-?\d+\.(?!000)\d{3}(?=,)", "cut", line)


def test_grbl_transcript_matches_line_for_line(recordings):
    recorded, simulated = replay_recording(recordings[STOCK_GRBL], STOCK_GRBL)
    assert len(recorded) > 120
    assert list(normalise_lines(simulated)) == list(normalise_lines(recorded))


def test_grbl_acknowledgement_order_matches(recordings):
    recorded, simulated = replay_recording(recordings[STOCK_GRBL], STOCK_GRBL)
    acknowledgements = [
        [
            (request_index, line)
            for request_index, line in lines
            if line == "ok" or line.startswith("error")
        ]
        for lines in (recorded, simulated)
    ]
    assert acknowledgements[0] == acknowledgements[1]


def test_grblhal_latches_errors_and_merges_crlf(recordings):
    def extract_states(lines):
        relevant = [line for _, line in lines if not line.startswith("[") and line != "error:7"]
        return [line.split("|")[:2] for line in relevant]

    recorded, simulated = replay_recording(recordings[GRBLHAL], GRBLHAL)
    assert extract_states(simulated) == extract_states(recorded)


def test_driver_parses_all_recorded_lines(recordings):
    lines = re.findall(r"^ *[\d.]+ < ?(.*)$", "".join(recordings.values()), re.M)
    statuses = [reply for reply in map(parse_reply, lines) if isinstance(reply, Status)]
    assert len(statuses) == sum(line.startswith("<") for line in lines) > 20
    assert all(status.machine and not status.overridden for status in statuses)
