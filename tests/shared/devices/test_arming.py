"""No event sequence causes emission without a fresh arming and an unexpired lease."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.devices.arming import Arming
from burnish.devices.laser import Beam
from burnish.errors import BurnishError
from tests.support.devices import LoopbackLaser

BEAM = Beam(6, 30, 100)


class Rig(LoopbackLaser):
    """`Arming` over the real driver, with an independent model of when emission is permitted."""

    def __init__(self):
        super().__init__()
        self.tokens = ["forged"]
        self.restart_arming()

    def restart_arming(self):
        self.arming = Arming(self.driver, self.config, self.world.clock.get_time)
        self.permit, self.lease_expires_at = None, -1
        self.arming.poll_if_due()

    def arm_laser(self):
        self.arming.arm_laser()
        if self.arming.token != self.permit:
            assert self.arming.token not in self.tokens, "a token was reused"
            self.tokens.append(self.arming.token)
        self.permit = self.arming.token

    def start_emission(self, age=0, beam=BEAM):
        token = self._get_token(age)
        self.arming.start_emission(token, beam)
        assert token == self.permit and beam == BEAM
        self.lease_expires_at = self.world.clock.seconds + self.config.lease_s

    def renew_lease(self, age=0, seconds=1e6, delay_s=0):
        self.world.clock.seconds += delay_s
        token, now = self._get_token(age), self.world.clock.seconds
        if token == self.permit and now < self.lease_expires_at:
            self.lease_expires_at = max(
                self.lease_expires_at, now + min(seconds, self.config.lease_s)
            )
        self.arming.renew_lease(token, seconds)

    def advance_clock(self, seconds):
        self.world.clock.seconds += seconds
        self.device.advance_time()
        self.arming.poll_if_due()

    def stop_emission(self):
        self.lease_expires_at = -1
        self.arming.stop_emission()

    def revoke_permit(self, name, *arguments):
        self.permit, self.lease_expires_at = None, -1
        getattr(self.arming, name)(*arguments)

    def set_guide_beam(self, on):
        self.arming.set_guide_beam(on)
        if on:
            self.permit = None

    def set_door(self, is_open):
        self.world.door_open = is_open
        self.device.advance_time()

    def raise_temperature_alarm(self):
        self.device.alarm_bits = 2
        self.device.advance_time()

    def set_link_fault(self, fault):
        self.fault = fault

    def _get_token(self, age):
        return self.tokens[max(-1 - age, -len(self.tokens))]


def generate_event(name, *arguments):
    return st.tuples(st.just(name), *map(st.sampled_from, arguments)).map(lambda step: [step])


# Single events seldom reach emission, so whole start sequences are generated too.
START = [
    ("set_link_fault", None),
    ("set_door", False),
    ("advance_clock", 0.6),
    ("revoke_permit", "reset_fault"),
    ("arm_laser",),
    ("start_emission",),
]
renewals = generate_event("renew_lease", [1, 0], [1e6, 0.1, -1], [0.2, 0, 0.41])
histories = st.lists(
    st.one_of(
        st.integers(0, 5).map(lambda first: START[first:]),
        generate_event("arm_laser"),
        generate_event("start_emission", [0, 1, 9], [BEAM, Beam(10, 50, 100)]),
        renewals,
        st.tuples(renewals, st.sampled_from([0.25, 0.05])).map(
            lambda drawn: [*START, *drawn[0], ("advance_clock", drawn[1])]
        ),
        generate_event("advance_clock", [0.05, 0.2, 0.39, 0.41, 301]),
        generate_event("stop_emission"),
        generate_event("revoke_permit", ["disarm_laser", "reset_fault"]),
        generate_event("revoke_permit", ["latch_fault"], ["a cause."]),
        generate_event("set_guide_beam", [True, False]),
        generate_event("set_door", [True, False]),
        generate_event("raise_temperature_alarm"),
        generate_event("set_link_fault", [None, "cut", "dropped", "fused", "late", "unplugged"]),
        generate_event("restart_arming"),
    ),
    max_size=25,
).map(lambda runs: [step for run in runs for step in run])


@pytest.mark.accuracy
def test_emission_requires_fresh_arming_and_live_lease():
    emitting_steps = 0

    @settings(derandomize=True, deadline=None, max_examples=600)
    @given(histories)
    def check_history(history):
        nonlocal emitting_steps
        rig = Rig()
        for name, *arguments in history:
            was_emitting, fault = rig.world.emitting.on, rig.arming.fault
            with suppress(BurnishError):
                getattr(rig, name)(*arguments)
            state = rig.arming.state
            if state in ("fault", "unknown"):
                rig.permit, rig.lease_expires_at = None, -1
            if rig.world.emitting.on:
                emitting_steps += 1
                permitted = rig.permit and rig.world.clock.seconds < rig.lease_expires_at
                assert was_emitting or (name == "start_emission" and permitted), (
                    "unrequested emission"
                )
                assert (permitted and state == "emitting") or (was_emitting and state == "unknown")
            if fault and name != "restart_arming" and arguments != ["reset_fault"]:
                assert rig.arming.fault == fault, "a fault lost its first cause"

    check_history()
    assert emitting_steps > 150


@pytest.fixture
def emitting_rig():
    rig = Rig()
    rig.arm_laser()
    rig.start_emission()
    assert rig.world.emitting.on
    return rig


def test_renewal_extends_lease_until_it_expires(emitting_rig):
    for _ in range(20):
        emitting_rig.advance_clock(0.3)
        emitting_rig.renew_lease()
    assert emitting_rig.world.emitting.on
    emitting_rig.world.clock.seconds += 0.41
    emitting_rig.renew_lease()
    assert not emitting_rig.world.emitting.on and "lease expired" in emitting_rig.arming.fault


def test_reset_after_door_fault_leaves_laser_disarmed(emitting_rig):
    emitting_rig.set_door(True)
    emitting_rig.advance_clock(0.11)
    with pytest.raises(BurnishError, match="door"):
        emitting_rig.arming.reset_fault()
    emitting_rig.set_door(False)
    emitting_rig.advance_clock(5)
    assert emitting_rig.arming.state == "fault" and "door" in emitting_rig.arming.fault
    emitting_rig.arming.reset_fault()
    with pytest.raises(BurnishError, match="not armed"):
        emitting_rig.start_emission()


def test_unreachable_laser_is_unknown_and_disabled_on_reconnect(emitting_rig):
    emitting_rig.set_link_fault("cut")
    emitting_rig.advance_clock(0.11)
    assert emitting_rig.arming.state == "unknown" and emitting_rig.world.emitting.on
    with pytest.raises(BurnishError, match="unknown"):
        emitting_rig.arming.reset_fault()
    emitting_rig.set_link_fault(None)
    emitting_rig.advance_clock(0.6)
    assert emitting_rig.arming.state == "fault" and not emitting_rig.world.emitting.on


def test_arming_expires_when_idle(emitting_rig):
    emitting_rig.stop_emission()
    emitting_rig.advance_clock(299)
    assert emitting_rig.arming.state == "armed"
    emitting_rig.advance_clock(2)
    assert emitting_rig.arming.state == "disarmed"


def test_unrequested_emission_is_stopped():
    rig = Rig()
    rig.device.receive_bytes(b"$30\r")
    rig.device.replies.clear()
    rig.advance_clock(1.1)
    assert not rig.world.emitting.on and "started emitting without a command" in rig.arming.fault


def test_emission_after_acknowledged_off_is_unknown(emitting_rig):
    emitting_rig.device.ignored.add(31)
    emitting_rig.stop_emission()
    assert emitting_rig.arming.state == "unknown"


def test_open_door_while_disarmed_is_not_fault():
    rig = Rig()
    rig.set_door(True)
    rig.advance_clock(2)
    with pytest.raises(BurnishError, match="door"):
        rig.arm_laser()
    rig.set_door(False)
    rig.arm_laser()
    assert rig.arming.state == "armed"


@pytest.mark.parametrize("request_count", [0, 1, 2])
@pytest.mark.parametrize("cause", ["temperature", "door"])
def test_alarm_between_status_requests_is_latched_as_the_cause(emitting_rig, cause, request_count):
    rig, write_bytes = emitting_rig, emitting_rig.write_bytes
    rig.sent.clear()

    def raise_alarm_and_write(data):
        if len(rig.sent) == request_count:
            rig.device.alarm_bits = 2 if cause == "temperature" else 0
            rig.world.door_open = cause == "door"
            rig.device.advance_time()
        write_bytes(data)

    rig.write_bytes = raise_alarm_and_write
    for _ in range(2):
        rig.advance_clock(0.11)
    assert cause in rig.arming.fault and not rig.world.emitting.on
