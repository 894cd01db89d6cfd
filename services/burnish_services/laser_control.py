"""laser-control: arms the laser, permits emission under a lease, and disables it on any fault."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from burnish.config.cell import Cell
from burnish.config.machine import check_real_timeouts
from burnish.devices.arming import RESET_HINT, Arming
from burnish.devices.sweep_confirmation import SweepConfirmation
from burnish.devices.ylp import Ylp
from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.messages.base import Command, Message, Stop, Stopped, get_utc_now
from burnish.messages.jobs import JobState, PartFinished
from burnish.messages.machine import (
    Arm,
    Disarm,
    EndEmission,
    Fire,
    GantryState,
    Guide,
    LaserState,
    MachineEvent,
    RenewLease,
    RequestMachineState,
    ResetLaser,
)
from burnish.messages.status import Status
from burnish.reasons import Reason, ReasonCode
from burnish.runtime.bus import Bus
from burnish.runtime.service import Messages, Service, urgent
from burnish_services.clients.last_stop import LastStop
from burnish_services.clients.machine import GantryStatus
from burnish_services.clients.machine_probes import probe_laser
from burnish_services.clients.running_job import RunningJob

_GANTRY_STATE_TIMEOUT_S = 2.0
_ARMED_TICK_S, _DISARMED_TICK_S = 0.025, 0.21
_LASER_RECIPE_KINDS = ("cleaning", "alignment")
_CRASH_FAULT = "laser-control died while the laser was armed."


class RunnerStatus(Status):
    topic = "status/job-runner"


class LaserControl(Service):
    startup_sections = frozenset({"laser", "gantry", "scan_head"})

    def __init__(self, cell: Cell, bus: Bus) -> None:
        super().__init__(cell, bus)
        self._config = cell.need("laser", cell.laser)
        if not cell.simulated:
            check_real_timeouts(cell.gantry, self._config)
        self._laser = Ylp(self._config, simulated=cell.simulated)
        self._arming = Arming(self._laser, self._config)
        self._lock = threading.Lock()
        self._gantry_state: GantryState | None = None
        self._gantry_received_at = 0.0
        self._last_stop = LastStop()
        self._finished_job_ids: deque[str] = deque(maxlen=100)
        self._is_closed = False
        self._job = RunningJob(cell.state)
        self._arm_command: Arm | None = None
        self._arming_record_id = ""
        self._path_id: str | None = None
        self._fault_path = cell.state / "laser-fault.txt"
        self._stored_fault: str | None = None
        self._sweep_confirmation = SweepConfirmation(cell.state, cell.scan_head)

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        return probe_laser(cell)

    def start(self) -> None:
        self.cell.state.mkdir(parents=True, exist_ok=True)
        self._sweep_confirmation.discard_if_outdated()
        with self._lock_arming() as arming, suppress(FileNotFoundError):
            arming.fault = self._stored_fault = self._fault_path.read_text("utf-8") or None
        self.run_periodic()

    def on_arm(self, arm: Arm) -> Iterator[Message]:
        with self._lock_arming(arm.by) as arming:
            self._last_stop.refuse_if_older(arm)
            self._job.check_arming()
            if edit := self._find_unsafe_edit():
                raise BurnishError(edit.message, edit.code)
            if problem := self._find_gantry_problem():
                is_latched = self._gantry_state and self._gantry_state.state == "fault"
                message = f"{problem} {RESET_HINT}" if is_latched else problem
                raise BurnishError(message, ReasonCode.MACHINE_FAULT)
            if arm.sweep or not self.cell.simulated:  # The simulated head follows the cell file.
                try:
                    self._sweep_confirmation.check_reading(arm.sweep)
                except BurnishError:
                    arming.disarm_laser()
                    raise
            arming.arm_laser()
            head = self.cell.scan_head
            reason = f"the scan head is set to {head.sweep}" if head else None
            event = MachineEvent(
                device="laser", event="armed", by=arm.by, reason=reason, cause=arm.id
            )
            self._arm_command, self._arming_record_id = arm, event.id
            self.send(event)
        yield arm.create_reply()

    def on_reset(self, reset: ResetLaser) -> Iterator[Message]:
        with self._lock_arming(reset.by) as arming:
            fault = arming.fault
            arming.reset_fault()
        yield MachineEvent(device="laser", event="reset", by=reset.by, reason=fault, cause=reset.id)
        yield reset.create_reply()

    def on_guide(self, guide: Guide) -> Iterator[Message]:
        with self._lock_arming("the guide beam") as arming:
            if guide.on:
                self._last_stop.refuse_if_older(guide)
            arming.set_guide_beam(guide.on)
        yield guide.create_reply()

    def on_fire(self, fire: Fire) -> Iterator[Message]:
        with self._lock_arming() as arming:
            if fire.token == arming.token and not self._is_arming_recorded():
                message = "Emission refused: the arming is not in the journal. Check the recorder."
                raise BurnishError(message, ReasonCode.STORAGE_FAULT)
            arming.start_emission(fire.token, fire.beam)
            self._path_id = fire.path
        yield fire.create_reply()

    def on_renew(self, renew: RenewLease) -> None:
        with self._lock_arming() as arming:
            arming.renew_lease(renew.token, (renew.deadline - get_utc_now()).total_seconds())

    def on_cease(self, cease: EndEmission) -> Iterator[Message]:
        with self._lock_arming() as arming:
            arming.stop_emission()
            if arming.connection_error:
                raise BurnishError(
                    f"the laser's state is unknown: {arming.connection_error}",
                    ReasonCode.MACHINE_FAULT,
                )
        yield cease.create_reply()

    @urgent
    def on_disarm(self, disarm: Disarm) -> None:
        self._disarm_laser(disarm)

    @urgent
    def on_stop(self, stop: Stop) -> Iterator[Stopped]:
        self._execute_stop(stop)
        fields = {}
        if problem := self._arming.connection_error:
            message = f"the laser's state is unknown: {problem}"
            fields = Reason(ReasonCode.MACHINE_FAULT, message).to_fields()
        yield Stopped(cause=stop.id, service=self.name, **fields)

    def on_disarm_in_turn(self, disarm: Disarm) -> None:
        """Revoke an arming that was queued ahead of the urgent disarm, despite clock skew."""
        if self._arming.token:
            self.on_disarm(disarm)

    def on_stop_in_turn(self, stop: Stop) -> None:
        if self._arming.token or self._arming.guide_on:
            self._execute_stop(stop)

    def on_job(self, state: JobState) -> None:
        self._job.state = state

    def on_job_end(self, job_result: PartFinished) -> None:
        # A job result is resent until it is recorded, and when its start command is repeated.
        is_new = job_result.id not in self._finished_job_ids
        if is_new and self._job.state.job in (None, job_result.job):
            self._finished_job_ids.append(job_result.id)
            self.on_disarm_in_turn(Disarm(by="the end of a job"))

    def on_ask(self, _: RequestMachineState) -> None:
        with self._lock:
            self.send(self._build_state())

    def on_gantry(self, gantry: GantryState) -> None:
        self._gantry_state, self._gantry_received_at = gantry, time.monotonic()
        self._check_gantry()
        if gantry.state == "connecting":
            self.on_ask(RequestMachineState())

    def on_runner_status(self, status: RunnerStatus) -> None:
        self._check_service_status(status)

    def on_gantry_status(self, status: GantryStatus) -> None:
        self._check_service_status(status)

    def handle_disconnect(self) -> None:
        self._make_safe("the broker connection was lost.")

    def handle_rejection(self, command: Command, reason: str) -> Messages:
        if isinstance(command, EndEmission):
            return self.on_cease(command)
        if isinstance(command, Fire):
            with self._lock_arming() as arming:
                arming.latch_fault(f"a {reason} fire command arrived.")
        return (
            None if isinstance(command, RenewLease) else super().handle_rejection(command, reason)
        )

    def run_periodic(self) -> None:
        self._check_gantry()
        if self._arming.token and self._find_unsafe_edit():
            self.reload_settings()
        with self._lock_arming("being idle") as arming:
            if arming.poll_if_due():
                self.send(self._build_state())

    def reload_settings(self) -> None:
        """Disarm, since the arming was granted under the previous configuration."""
        self.on_disarm_in_turn(Disarm(by="a configuration change"))

    def stop(self) -> None:
        with self._lock_arming("laser-control stopping") as arming:
            self._is_closed = True
            try:
                arming.disarm_laser()
                arming.set_guide_beam(False)
            finally:
                self._laser.close()

    @contextmanager
    def _lock_arming(self, by: str | None = None) -> Iterator[Arming]:
        """Give one thread exclusive access, then publish and record any state change."""
        with self._lock:
            if self._is_closed:
                raise BurnishError("laser-control is stopping.")
            arming = self._arming
            fault, token = arming.fault, arming.token
            previous_state = arming.state, arming.guide_on
            try:
                yield arming
            finally:
                self.tick_s = _ARMED_TICK_S if arming.token else _DISARMED_TICK_S
                self.problem, self.activity = arming.fault or arming.connection_error, arming.state
                if (arming.state, arming.guide_on) != previous_state or arming.fault != fault:
                    self.send(self._build_state())
                if arming.fault and not fault:
                    self.send(MachineEvent(device="laser", event="fault", reason=arming.fault))
                elif token and not arming.token:
                    self.send(MachineEvent(device="laser", event="disarmed", by=by))
                self._persist_fault(
                    _CRASH_FAULT if arming.token else self._stored_fault and arming.fault
                )

    def _persist_fault(self, fault: str | None) -> None:
        """Store the fault that ended an arming, so that a crash does not clear it."""
        if fault != self._stored_fault:
            self._stored_fault = fault
            try:
                with write_atomically(self._fault_path) as file:
                    file.write((fault or "").encode())
            except BurnishError as error:
                self.log.warning("%s", error)

    def _find_unsafe_edit(self) -> Reason | None:
        """Return the reason why an edit forbids emission, even one that a running job defers."""
        edited = self.configuration.pending
        if edited and _get_firing_settings(edited) != _get_firing_settings(self.cell):
            message = "The laser's limits or geometry were edited. Run the part again."
            return Reason(ReasonCode.CONFIGURATION_CHANGED, message)
        return self.configuration.error

    def _is_arming_recorded(self) -> bool:
        return self._arming_record_id not in self.outbox

    def _execute_stop(self, stop: Stop) -> None:
        self._disarm_laser(stop)
        with self._lock_arming() as arming:
            arming.set_guide_beam(False)

    def _disarm_laser(self, command: Stop) -> None:
        with self._lock_arming(command.by) as arming:
            self._last_stop.record_stop(command)
            arming.disarm_laser()

    def _build_state(self) -> LaserState:
        arming = self._arming
        return LaserState(
            state=arming.state,
            problem=arming.fault or arming.connection_error,
            alarms=arming.alarms,
            guide_on=None if arming.connection_error else arming.guide_on,
            armed_by=self._arm_command.by if self._arm_command and arming.token else None,
            token=arming.token,
            arming_recorded=bool(arming.token) and self._is_arming_recorded(),
            path=self._path_id if arming.beam else None,
            beam=arming.beam,
        )

    def _find_gantry_problem(self) -> str | None:
        """Return the reason why the gantry's controller cannot be relied on to gate the beam."""
        gantry, age_s = self._gantry_state, time.monotonic() - self._gantry_received_at
        if not gantry or age_s > _GANTRY_STATE_TIMEOUT_S + self._config.lease_s:
            return "gantry-motion is not responding, so the state of the gate is unknown."
        if gantry.state == "door":
            return "the door is open."
        return gantry.problem or gantry.gate_problem

    def _check_service_status(self, status: Status) -> None:
        if status.state == "offline":
            self._make_safe(f"{status.service} died.")

    def _check_gantry(self) -> None:
        if self._arming.token and (problem := self._find_gantry_problem()):
            self._make_safe(problem)

    def _make_safe(self, cause: str) -> None:
        with self._lock_arming() as arming:
            if arming.token:
                arming.latch_fault(cause)
            # The client that enabled the guide beam may no longer be able to disable it.
            arming.set_guide_beam(False)


def _get_firing_settings(cell: Cell) -> object:
    recipes = {
        name: recipe for name, recipe in cell.recipes.items() if recipe.kind in _LASER_RECIPE_KINDS
    }
    return cell.laser, cell.gantry, cell.scan_head, cell.cleaning, recipes
