"""The faults that must stop the beam, and a multi-process cell to inject them into.

The simulated machine runs in this process in real time, so it outlives every service and records
when the beam was lit.
"""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import compute_deadline
from burnish.messages.jobs import ControlJob, JobAccepted, JobState, StartJob
from burnish.messages.machine import Arm, Fire, GantryState, LaserState, ResetGantry, ResetLaser
from burnish.runtime.bus import Packet
from burnish.runtime.client import pack_message
from burnish.sim.machine import SimulatedMachine
from burnish.sim.scan_head import SimulatedScanHead
from burnish.sim.world import World
from burnish_services.clients.machine import query_state
from tools.testbed import lines_job
from tools.testbed.cells import CellProcesses, wait_until, write_cell
from tools.testbed.servers import Mosquitto

SERVICES = ("laser-control", "gantry-motion", "job-runner")
CELL = f"""
name = "safety"
{lines_job.RECIPE}
[services]
recorder = 1
laser-control = 1
gantry-motion = 1
job-runner = 1
{{services}}
[gantry]
port = "gantry.tty"
boot_s = 0
{{gantry}}
[laser]
port = "laser.tty"
{{laser}}
{{scan_head}}
"""


class FaultRig(CellProcesses):
    def build_command(self, name):
        if name != "job-runner":
            return super().build_command(name)
        return [sys.executable, "-P", lines_job.__file__, "run", name, self.path]

    def wait_for_laser(self, *states):
        return self._wait_for_state(LaserState, lambda laser: not states or laser.state in states)

    def wait_for_gantry(self, *states):
        return self._wait_for_state(
            GantryState, lambda gantry: not states or gantry.state in states
        )

    def wait_for_job(self, *stages):
        with self.client.subscribe_to(JobState) as states:
            return states.get(60, lambda state: state.stage in stages)

    def start_beam(self):
        """Reset both devices, start a job, arm, and return once the beam is lit."""
        self.wait_for_laser("disarmed", "fault")
        self.client.send_command(ResetLaser(by="test"), timeout_s=30)
        self.wait_for_gantry("fault", "unhomed", "ready")
        self.client.send_command(ResetGantry(by="test"), timeout_s=30)
        with self.client.subscribe_to(JobState) as states, self.client.subscribe_to(Fire) as fires:
            wait_until(self._start_job)
            states.get(60, lambda state: state.stage == "waiting" and state.job == self._job)
            sweep = self.world.scan_head and self.world.scan_head.sweep
            self.client.send_command(Arm(by="test", sweep=sweep), timeout_s=30)
            self.fire = fires.get(60)
        wait_until(lambda: self.world.lit.on)

    def is_at_rest(self):
        return not self.world.lit.on and not self.machine.gantry.busy

    def create_fire_command(self, **changes):
        return Fire(token=self.fire.token, path=self.fire.path, beam=self.fire.beam, **changes)

    def _start_job(self):
        try:
            self._job = self.client.send_command(
                StartJob(recipe="lines", part="long"), JobAccepted
            ).job
        except BurnishError as refusal:
            if "interrupted" in str(refusal):
                self.client.send_command(ControlJob(action="abort"))
            return False
        return True

    def _wait_for_state(self, state_type, condition):
        def poll_state():
            try:
                state = query_state(self.client, state_type, condition, timeout_s=1)
            except BurnishError:
                return None
            return condition(state) and state

        return wait_until(poll_state)


@contextmanager
def open_rig(directory, timeout_s=None, has_scan_head=True):
    """Yield a running `FaultRig`. Without `timeout_s`, all timings are a real cell's defaults."""
    changes = dict.fromkeys(("services", "gantry", "laser"), "")
    if timeout_s:
        timeout = f"reply_timeout_s = {timeout_s}"
        changes = {"services": "simulator = 1", "gantry": timeout}
        changes["laser"] = f"{timeout}\nlease_s = {timeout_s}"
    changes["scan_head"] = lines_job.SCAN_HEAD if has_scan_head else ""
    with ExitStack() as exit_stack:
        broker = exit_stack.enter_context(Mosquitto(directory))
        path = write_cell(directory, CELL.format(**changes), broker)
        cell, world = read_cell(path), World()
        world.scan_head = cell.scan_head and SimulatedScanHead(cell.scan_head)
        machine = exit_stack.enter_context(SimulatedMachine(world, cell.gantry, cell.laser))
        machine.gantry_cable.delay_s = machine.laser_cable.delay_s = 1 + 2 * (timeout_s or 0)
        rig = exit_stack.enter_context(FaultRig(path, excluded_services=("simulator",)))
        rig.broker, rig.machine, rig.world = broker, machine, world
        yield rig


@dataclass(frozen=True)
class Fault:
    """`cause` matches the latched fault. With `keeps_emitting`, the laser is unreachable."""

    name: str
    inject: Callable
    repair: Callable
    cause: str
    is_state_unknown: bool = False
    keeps_emitting: bool = False
    limit_s: float = 0.5


def create_kill_fault(name, services, cause, **expected):
    def kill_services(rig):
        for service in services:
            rig.send_signal(service, signal.SIGKILL)

    def restart_services(rig):
        for service in services:
            rig.kill(service)
            rig.start(service)
        rig.wait_online()

    return Fault(name, kill_services, restart_services, cause, **expected)


def create_freeze_fault(service, cause, **expected):
    return Fault(
        f"{service} frozen",
        lambda rig: rig.send_signal(service, signal.SIGSTOP),
        lambda rig: rig.send_signal(service, signal.SIGCONT),
        cause,
        **expected,
    )


def create_controller_fault(name, action, cause):
    def apply_action(rig):
        with rig.machine.gantry_cable.lock:
            getattr(rig.machine.gantry, action)()

    def send_resume(rig):
        with rig.machine.gantry_cable.lock:
            rig.machine.gantry.receive_bytes(b"~")

    return Fault(name, apply_action, send_resume, cause)


def create_cable_fault(name, device, fault, cause, **expected):
    def get_cable(rig):
        return getattr(rig.machine, f"{device}_cable")

    def apply_fault(rig):
        return (
            get_cable(rig).disconnect_port()
            if fault == "unplugged"
            else setattr(get_cable(rig), "fault", fault)
        )

    return Fault(name, apply_fault, lambda rig: get_cable(rig).connect_port(), cause, **expected)


def create_fire_fault(fault_type, create_packet):
    def clear_retained(rig):
        rig.client.bus.publish(Packet(Fire.topic, b"", True, 1))

    repair = clear_retained if fault_type == "retained" else bool
    return Fault(
        f"{fault_type} fire command",
        lambda rig: rig.client.bus.publish(create_packet(rig)),
        repair,
        fault_type,
    )


def create_scan_head_fault(name, attribute, faulty_value, healthy_value):
    return Fault(
        name,
        lambda rig: setattr(rig.world.scan_head, attribute, faulty_value),
        lambda rig: setattr(rig.world.scan_head, attribute, healthy_value),
        "running signal was lost",
    )


def create_door_action(is_open):
    return lambda rig: setattr(rig.world, "door_open", is_open)


def restart_broker(rig):
    rig.broker.start()
    assert not rig.client.bus.get_connection_error(timeout_s=60)
    rig.wait_online()


def raise_temperature_alarm(rig):
    rig.machine.laser.alarm_bits = 2


GANTRY_TIMEOUT = "status query timed out|not acknowledged|lease expired"
LASER_TIMEOUT = {"cause": "did not reply|lease expired", "is_state_unknown": True}
FAULTS = (
    create_kill_fault("job-runner killed", ["job-runner"], "job-runner died"),
    create_freeze_fault("job-runner", "lease expired"),
    create_kill_fault("gantry-motion killed", ["gantry-motion"], "gantry-motion died"),
    create_freeze_fault("gantry-motion", "lease expired"),
    Fault(
        "broker killed", lambda rig: rig.broker.kill(), restart_broker, "broker connection was lost"
    ),
    Fault(
        "broker frozen",
        lambda rig: rig.broker.process.send_signal(signal.SIGSTOP),
        lambda rig: rig.broker.process.send_signal(signal.SIGCONT),
        "lease expired",
    ),
    create_controller_fault("gantry alarm", "trigger_limit_switch", "ALARM:1"),
    create_controller_fault("gantry hold", "start_feed_hold", "Hold"),
    create_controller_fault("gantry reset", "reset_controller", "ALARM:3"),
    Fault("door opened", create_door_action(True), create_door_action(False), "door"),
    create_scan_head_fault("scan head's mirror stalled", "is_stalled", True, False),
    create_scan_head_fault("scan head's power lost", "is_powered", False, True),
    create_scan_head_fault("scan head's signal wire broken", "forced_signal", False, None),
    Fault("laser alarm", raise_temperature_alarm, bool, "temperature"),
    create_cable_fault("gantry USB cable pulled", "gantry", "unplugged", "gantry's port"),
    create_cable_fault("gantry serial cable pulled", "gantry", "cut", GANTRY_TIMEOUT),
    create_cable_fault("gantry replies dropped", "gantry", "dropped", GANTRY_TIMEOUT),
    create_cable_fault("gantry replies fused", "gantry", "fused", "garbled"),
    create_cable_fault("gantry replies late", "gantry", "late", GANTRY_TIMEOUT),
    create_cable_fault(
        "laser USB cable pulled",
        "laser",
        "unplugged",
        "port",
        is_state_unknown=True,
        keeps_emitting=True,
    ),
    create_cable_fault(
        "laser serial cable pulled", "laser", "cut", **LASER_TIMEOUT, keeps_emitting=True
    ),
    create_cable_fault("laser replies dropped", "laser", "dropped", **LASER_TIMEOUT),
    create_cable_fault(
        "laser replies fused", "laser", "fused", "invalid laser reply", is_state_unknown=True
    ),
    create_cable_fault("laser replies late", "laser", "late", **LASER_TIMEOUT),
    create_fire_fault(
        "stale", lambda rig: pack_message(rig.create_fire_command(deadline=compute_deadline(-1)))
    ),
    create_fire_fault(
        "retained",
        lambda rig: Packet(Fire.topic, pack_message(rig.create_fire_command()).payload, True, 0),
    ),
    create_fire_fault("repeated", lambda rig: pack_message(rig.fire)),
    create_kill_fault(
        "laser-control killed", ["laser-control"], "laser-control died", keeps_emitting=True
    ),
    create_kill_fault("every service killed", SERVICES, "laser-control died", keeps_emitting=True),
)


def inject_fault(rig, fault):
    """Inject `fault` into a lit beam, and return the seconds to dark and to emission off.

    It is injected just after a progress report, which is the worst case for the lease. The second
    value is None if the laser is unreachable.
    """
    world = rig.world
    rig.start_beam()
    with rig.client.subscribe_to(GantryState) as states:
        states.get(60, lambda gantry: gantry.advancing)
    time.sleep(0.005)  # Let that report's lease renewal arrive.
    assert world.lit.on, rig.wait_for_laser().problem
    injected_at = time.monotonic()
    fault.inject(rig)
    wait_until(lambda: rig.is_at_rest() and (fault.keeps_emitting or not world.emitting.on))
    off_s = None if fault.keeps_emitting else world.emitting.last_on - injected_at
    return world.lit.last_on - injected_at, off_s
