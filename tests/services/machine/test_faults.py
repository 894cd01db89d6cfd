"""Injects every fault into a lit beam, with separate processes on a real Mosquitto.

The timeouts are extended for a loaded computer. benchmarks/bench_safety.py measures the same faults
with a real cell's settings.
"""

import re

import pytest

from burnish.errors import BurnishError
from burnish.messages.machine import Arm
from tools.testbed import machine_faults
from tools.testbed.cells import read_results, wait_until

pytestmark = [pytest.mark.integration, pytest.mark.xdist_group("faults")]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with machine_faults.open_rig(tmp_path_factory.mktemp("faults"), timeout_s=1.2) as rig:
        yield rig


@pytest.mark.parametrize("fault", machine_faults.FAULTS, ids=lambda fault: fault.name)
def test_fault_stops_beam_and_latches(rig, fault):
    world, lit_before_mm = rig.world, rig.world.lit_mm
    try:
        machine_faults.inject_fault(rig, fault)
        assert world.lit_mm - lit_before_mm < 500, "the line ran to its end"
        assert world.emitting.on == fault.keeps_emitting
        if fault.is_state_unknown:
            assert not rig.wait_for_laser("unknown").token
        state_after_fault = world.position_mm, len(world.emitting.intervals), world.lit.last_on
    finally:
        fault.repair(rig)
    assert re.search(fault.cause, rig.wait_for_laser("fault").problem)
    rig.wait_for_gantry("fault", "unhomed", "ready")
    for command in (rig.create_fire_command(), Arm(by="test")):
        with pytest.raises(BurnishError):
            rig.client.send_command(command)
    expected_stage = (
        "interrupted" if "job-runner killed" in fault.name or "every" in fault.name else "idle"
    )
    rig.wait_for_job(expected_stage)
    assert not world.emitting.on and rig.wait_for_laser().state == "fault"
    assert (
        world.position_mm,
        len(world.emitting.intervals),
        world.lit.last_on,
    ) == state_after_fault


def test_arming_and_resets_are_recorded_with_user_and_time(rig):
    rig.start_beam()
    rig.stop("job-runner")
    rig.start("job-runner")

    def read_events():
        events_by_type = {
            (event.device, event.event): event for event in read_results(rig.cell, kind="machine")
        }
        return events_by_type if ("laser", "disarmed") in events_by_type else None

    events_by_type = wait_until(read_events)
    for event in (("laser", "armed"), ("laser", "reset"), ("gantry", "reset")):
        assert events_by_type[event].by == "test" and events_by_type[event].time <= rig.fire.time
    assert not rig.world.emitting.on
