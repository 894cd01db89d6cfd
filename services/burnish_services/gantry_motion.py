"""gantry-motion: executes one typed motion at a time, and opens the gate only during emission.

The message handlers only enqueue work. One worker thread owns the gantry.
"""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from burnish.config.cell import Cell
from burnish.devices import paths
from burnish.devices.arming import RESET_HINT, describe_refusal
from burnish.devices.gantry import Gantry, Interrupted, Move, Point
from burnish.devices.grbl import NOT_HOMED_MESSAGE, Grbl
from burnish.devices.link import DeviceFault
from burnish.devices.scan_head import check_sweep
from burnish.errors import BurnishError, format_error, get_reason
from burnish.messages.base import Command, Reply, Stop, Stopped
from burnish.messages.jobs import JobState
from burnish.messages.machine import (
    DarkPath,
    EndMotion,
    GantryState,
    Home,
    Jog,
    LaserState,
    LitPath,
    MachineEvent,
    Motion,
    MotionCompleted,
    MoveTo,
    Path,
    RequestMachineState,
    ResetGantry,
)
from burnish.reasons import ReasonCode
from burnish.runtime.bus import Bus
from burnish.runtime.service import Service, urgent
from burnish_services.clients.last_stop import LastStop
from burnish_services.clients.machine_probes import probe_gantry
from burnish_services.clients.running_job import RunningJob

_IDLE_POLL_INTERVAL_S = 0.5
_PROGRESS_INTERVAL_S = 0.04
_LASER_STATE_TIMEOUT_S = 2.0
_EMISSION_TIMEOUT_S = 5.0


@dataclass
class _MotionTask:
    command: Command
    interruption: str | None = None
    is_end_requested: bool = False
    is_awaiting_emission: bool = False
    is_lit: bool = False
    lines_done: int = 0


class GantryMotion(Service):
    startup_sections = frozenset({"gantry", "laser", "scan_head"})

    def __init__(self, cell: Cell, bus: Bus) -> None:
        super().__init__(cell, bus)
        self._config = cell.need("gantry", cell.gantry)
        self._lease_s = cell.laser.lease_s if cell.laser else 0.0
        self._scan_head = cell.scan_head
        self._gantry: Gantry = Grbl(
            self._config,
            cell.scan_head,
            requires_door=cell.laser is not None,
            clock_rate=cell.simulator.rate if cell.simulated else 1,
        )
        self._tasks: queue.SimpleQueue[_MotionTask | None] = queue.SimpleQueue()
        self._task: _MotionTask | None = None
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._connection_error: str | None = "the gantry is not connected yet."
        self._fault: str | None = None
        self._last_stop = LastStop()
        self._job = RunningJob(cell.state)
        self._unconfirmed_stops: queue.SimpleQueue[Stop] = queue.SimpleQueue()
        self._laser_state = LaserState(state="unknown", problem="laser-control is not responding.")
        self._laser_received_at = self._published_at = self._advanced_at = 0.0

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        return probe_gantry(cell)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._abort_motion("gantry-motion is stopping.")
        self._tasks.put(None)
        if self._thread.is_alive():
            self._thread.join(5)

    def handle_disconnect(self) -> None:
        self._abort_motion("the broker connection was lost.")

    @urgent
    def on_stop(self, stop: Stop) -> None:
        self.on_stop_in_turn(stop)
        self._unconfirmed_stops.put(stop)
        if not self._task:
            self._confirm_stops()

    def on_stop_in_turn(self, stop: Stop) -> None:
        """Abort a motion that was queued ahead of the urgent stop, regardless of clock skew."""
        self._last_stop.record_stop(stop)
        self._abort_motion(f"stopped by {stop.by}.")

    def on_job(self, state: JobState) -> None:
        self._job.state = state

    def on_end(self, end: EndMotion) -> None:
        if (task := self._task) and task.command.id == end.cause:
            task.is_end_requested = True
            if end.at_once:
                self._abort_motion("the motion was cancelled.")

    def on_laser(self, laser: LaserState) -> None:
        self._laser_state, self._laser_received_at = laser, time.monotonic()

    def on_ask(self, _: RequestMachineState) -> None:
        self._publish_state()

    def on_home(self, home: Home) -> None:
        self._enqueue_command(home)

    def on_move(self, move: MoveTo) -> None:
        self._enqueue_command(move)

    def on_jog(self, jog: Jog) -> None:
        self._enqueue_command(jog)

    def on_dark_path(self, path: DarkPath) -> None:
        self._enqueue_command(path)

    def on_lit_path(self, path: LitPath) -> None:
        self._enqueue_command(path)

    def on_reset(self, reset: ResetGantry) -> None:
        self._enqueue_command(reset)

    def _enqueue_command(self, command: Command) -> None:
        self._last_stop.refuse_if_older(command)
        if isinstance(command, Motion) and not command.job:
            self._job.check_manual_motion()
        if self._task:
            raise BurnishError("the gantry is busy. Wait for it, or stop it.", ReasonCode.BUSY)
        self._task = _MotionTask(command)
        self._tasks.put(self._task)

    def _confirm_stops(self) -> None:
        """Acknowledge pending stops while idle. After a fault, the motion state is unknown."""
        problem = self._fault and f"the gantry has a fault: {self._fault}"
        code = ReasonCode.MACHINE_FAULT if problem else None
        with suppress(queue.Empty):
            while stop := self._unconfirmed_stops.get_nowait():
                fields = {"cause": stop.id, "service": self.name}
                self.send(Stopped(**fields, refused=problem, reason_code=code))

    def _abort_motion(self, reason: str) -> None:
        if task := self._task:
            task.interruption = task.interruption or reason

    def _run_loop(self) -> None:
        try:
            while True:
                try:
                    task = self._tasks.get(
                        timeout=0.1 if self._connection_error else _IDLE_POLL_INTERVAL_S
                    )
                except queue.Empty:
                    self._poll_gantry()
                    continue
                if not task:
                    return
                reply = self._process_task(task)
                self._task = None
                self._publish_state()
                self.send(reply)
                self._confirm_stops()
        finally:
            self._gantry.close()

    def _poll_gantry(self) -> None:
        try:
            if self._connection_error and not self._fault:
                self._connect_gantry()
            elif not self._fault:
                self._gantry.poll()
        except Exception as error:
            if not self._connection_error:
                self._latch_fault(error)
            elif isinstance(error, DeviceFault):
                time.sleep(_IDLE_POLL_INTERVAL_S)
        self._publish_state()

    def _process_task(self, task: _MotionTask) -> Reply:
        try:
            return self._execute_task(task)
        except Exception as error:
            if isinstance(error, DeviceFault) or not isinstance(error, BurnishError):
                self._latch_fault(error)
            return Reply(cause=task.command.id, **get_reason(error).to_fields())

    def _latch_fault(self, error: Exception) -> None:
        if not self._fault:
            self._fault = format_error(error)
            self.send(MachineEvent(device="gantry", event="fault", reason=self._fault))

    def _connect_gantry(self) -> None:
        try:
            if self.cell.laser and self._get_laser_state().state not in ("disarmed", "fault"):
                raise BurnishError(
                    "the gantry's port stays closed until laser-control confirms that the laser "
                    "is off, because opening it can toggle the gate."
                )
            self._gantry.connect()
        except BurnishError as error:
            self._connection_error = str(error)
            raise
        self._connection_error = None

    def _execute_task(self, task: _MotionTask) -> Reply:
        command = task.command
        if isinstance(command, ResetGantry):
            if self._fault:
                self._connect_gantry()
            fault, self._fault = self._fault, None
            self.send(MachineEvent(device="gantry", event="reset", by=command.by, reason=fault))
            return command.create_reply()
        if self._fault:
            raise BurnishError(
                f"the gantry has a fault: {self._fault} {RESET_HINT}", ReasonCode.MACHINE_FAULT
            )
        if self._connection_error:
            raise BurnishError(self._connection_error, ReasonCode.MACHINE_FAULT)
        match command:
            case Home():
                self._gantry.home(self._monitor_motion)
            case MoveTo():
                self._move_to((command.x_mm, command.y_mm), command.speed_mm_s)
            case Jog():
                x, y = self._get_position()
                self._move_to((x + command.dx_mm, y + command.dy_mm), command.speed_mm_s)
            case Path():
                self._execute_path(task, command)
        return MotionCompleted(
            cause=command.id, position_mm=self._get_position(), lines_done=task.lines_done
        )

    def _get_position(self) -> Point:
        if not (position_mm := self._gantry.position_mm):
            if self._gantry.door_open:
                self._gantry.recheck()  # It raises unless the door has closed since the last poll.
            raise BurnishError(NOT_HOMED_MESSAGE, ReasonCode.INVALID_STATE)
        return position_mm

    def _move_to(self, target_mm: Point, speed_mm_s: float | None) -> None:
        speed_mm_s = self._config.max_speed_mm_s if speed_mm_s is None else speed_mm_s
        self._config.check_point(target_mm)
        self._config.check_speed(speed_mm_s)
        move = paths.plan_rapid_move(self._get_position(), target_mm, speed_mm_s, self._config)
        self._gantry.follow([move], self._monitor_motion)

    def _execute_path(self, task: _MotionTask, path: Path) -> None:
        if path.sweep or isinstance(path, LitPath):
            check_sweep(path.sweep, self._scan_head)
        scan_head = self._scan_head if path.sweep else None
        paths.check_lines(path.lines_mm, path.speed_mm_s, self._config, scan_head)
        with ExitStack() as exit_stack:
            if isinstance(path, LitPath):
                self._prepare_lit_path(path)
                scanner = self._gantry.run_scanner(path.speed_mm_s, self._monitor_motion)
                exit_stack.enter_context(scanner)
                self._await_emission(task, path)
            self._gantry.follow(self._iter_moves(task, path), self._monitor_motion)

    def _iter_moves(self, task: _MotionTask, path: Path) -> Iterator[Move]:
        start_mm = self._get_position()
        for line in path.lines_mm:
            if task.is_end_requested:
                return
            for move in paths.stroke(start_mm, line, path.speed_mm_s, task.is_lit, self._config):
                yield move
            start_mm = move.end_mm
            task.lines_done += 1

    def _prepare_lit_path(self, path: LitPath) -> None:
        self._gantry.recheck()
        if problem := self._gantry.gate_problem:
            raise BurnishError(problem)
        run_in_mm = paths.compute_run_in_mm(path.speed_mm_s, self._config)
        self._move_to(paths.extend_line(path.lines_mm[0], run_in_mm)[0], None)

    def _await_emission(self, task: _MotionTask, path: LitPath) -> None:
        task.is_awaiting_emission = True
        self._publish_state()
        deadline = time.monotonic() + _EMISSION_TIMEOUT_S + self._lease_s
        while self._laser_state.path != path.id and not task.is_end_requested:
            self._monitor_motion(False)
            if time.monotonic() > deadline:
                laser = self._get_laser_state()
                raise BurnishError(
                    f"emission did not start: {describe_refusal(laser.state, laser.problem)}",
                    ReasonCode.MACHINE_FAULT,
                )
            time.sleep(0.002)
        task.is_awaiting_emission, task.is_lit = False, not task.is_end_requested
        self._advanced_at = time.monotonic()

    def _monitor_motion(self, advancing: bool) -> None:
        """Enforce the lease and interruptions during motion, and publish progress."""
        task, laser = self._task, self._laser_state
        assert task
        if task.is_lit and time.monotonic() - self._laser_received_at > self._lease_s:
            raise DeviceFault("laser-control stopped responding during a lit path.")
        if task.is_lit and laser.state == "unknown":
            raise DeviceFault(describe_refusal(laser.state, laser.problem))
        if task.interruption:
            raise Interrupted(task.interruption)
        if task.is_lit and laser.path != task.command.id:
            raise Interrupted(laser.problem or "the laser was switched off during a lit path.")
        # After this process was suspended, stale queued laser states appear to be recent.
        if task.is_lit and time.monotonic() - self._advanced_at > self._lease_s:
            raise Interrupted("the emission lease expired: gantry progress was reported too late.")
        if time.monotonic() - self._published_at > (
            _PROGRESS_INTERVAL_S if advancing else 2 * _IDLE_POLL_INTERVAL_S
        ):
            self._publish_state(advancing)
            if advancing:
                self._advanced_at = self._published_at

    def _get_laser_state(self) -> LaserState:
        if time.monotonic() - self._laser_received_at > _LASER_STATE_TIMEOUT_S + self._lease_s:
            return LaserState(state="unknown", problem="laser-control is not responding.")
        return self._laser_state

    def _publish_state(self, advancing: bool = False) -> None:
        gantry, task = self._gantry, self._task
        self.problem = self._fault or self._connection_error
        conditions = {
            "fault": self._fault,
            "connecting": self._connection_error,
            "door": gantry.door_open,
            "waiting": task and task.is_awaiting_emission,
            "moving": task,
            "ready": gantry.position_mm,
        }
        self.activity = next((name for name, is_met in conditions.items() if is_met), "unhomed")
        self._published_at = time.monotonic()
        state = GantryState.model_validate(
            {
                "cause": task and task.command.id,
                "state": self.activity,
                "problem": self.problem,
                "position_mm": None if self.problem else gantry.position_mm,
                "gate_problem": gantry.gate_problem,
                "advancing": advancing,
            }
        )
        self.send(state)
