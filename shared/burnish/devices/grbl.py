"""The gantry driver for Grbl 1.1, grblHAL and FluidNC.

Moves use machine coordinates, so that no stored work offset can shift them. The laser output is
used only under M4, where it is off at rest.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from burnish.devices.fluidnc import FluidNcConfig
from burnish.devices.gantry import Interrupted, MotionCallback, Move, Point
from burnish.devices.grbl_gcode import GcodeGenerator
from burnish.devices.grbl_replies import Feedback, Setting, Status
from burnish.devices.grbl_session import GrblSession
from burnish.devices.grbl_settings import GrblSettings, validate_settings
from burnish.devices.link import DeviceFault
from burnish.devices.paths import Progress
from burnish.devices.scan_head import ScanHeadSettings
from burnish.devices.settings import GantrySettings
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

NOT_HOMED_MESSAGE = "the gantry is not homed. Run `burnish machine home`."
_TICK_S = 0.01
_STALL_TIMEOUT_S = 1.5
# Grbl's step timer cannot run slower, so a slower feed would silently widen the spacing.
_MIN_STEP_RATE_HZ = 31
_DOOR_FAULT = "the door opened while the gantry was moving."
_COOLANT_COMMANDS = {"flood": "M8", "mist": "M7"}
_UNCHECKED_GATE = "the gantry's controller has not been checked"


class Grbl:
    """Implements the `Gantry` protocol for the controller on `config.port`.

    With a `scan_head`, lit moves are sent only inside `run_scanner`. With `requires_door`, as
    in every cell with a laser, a controller without a door input is refused. Otherwise its
    feed hold input, which is the same pin in Grbl, is taken for the door. `clock_rate` is the
    speed of a simulated controller's clock, as a multiple of real time.
    """

    _session: GrblSession
    _settings: GrblSettings

    def __init__(
        self,
        config: GantrySettings,
        scan_head: ScanHeadSettings | None = None,
        requires_door: bool = False,
        clock_rate: float = 1.0,
    ) -> None:
        self._requires_door = requires_door
        self._clock_rate = max(clock_rate, 1.0)
        self._config = config
        self._scan_head = scan_head
        self._has_running_signal = self._is_scanner_required = False
        self._is_connected = self._is_homed = False
        self._state = "Alarm"
        self._build_info = ""
        self.door_open = False
        self._reported_mm = (0.0, 0.0)
        self._work_offset: Point | None = None
        self.gate_problem: str | None = _UNCHECKED_GATE

    @property
    def position_mm(self) -> Point | None:
        return self._reported_mm if self._is_homed else None

    @property
    def _is_stopped_by_door(self) -> bool:
        """Whether the door is or was open. Without a door input, its pin is the feed hold's."""
        is_held = self._state.startswith("Hold") and self._settings.door_problem is not None
        return self._state.startswith("Door") or is_held

    @property
    def _lit_problem(self) -> str | None:
        """Why no lit move may be sent now, or None."""
        if not self.gate_problem and self._scan_head and not self._is_scanner_required:
            return "a lit move was requested while the scan head was stopped."
        return self.gate_problem

    def connect(self) -> None:
        self.close()
        self._session, self._is_connected = GrblSession(self._config), True
        with self._stop_on_failure():
            self._session.wait_for_boot()
            self._build_info = self._read_feedback("$I")
            self._read_settings()
            # grblHAL leaves the work offset out of its first report.
            self._work_offset = self._session.read_status().work_offset
            self.poll()

    def close(self) -> None:
        if self._is_connected:
            self._session.close()
        self._is_connected = self._is_homed = False
        self.gate_problem = _UNCHECKED_GATE

    def poll(self) -> None:
        with self._stop_on_failure():
            self._apply_status(self._session.read_status())
            idle_states = ("Idle", "Door") if self._is_homed else ("Idle", "Door", "Alarm")
            if not (self._state.startswith(idle_states) or self._is_stopped_by_door):
                raise DeviceFault(f"the gantry entered the state {self._state} without a command.")

    def recheck(self) -> None:
        self._ensure_ready()
        with self._stop_on_failure():
            previous = self._settings
            self._read_settings()
            current = self._settings
            if (current.origin_mm, current.step_mm) != (previous.origin_mm, previous.step_mm):
                raise DeviceFault("the gantry's axis settings were changed. Home it again.")

    def home(self, watch: MotionCallback) -> None:
        self._ensure_ready()
        watch(False)
        self._is_homed = False
        with self._stop_on_failure():
            # The controller does not reply to status queries during homing.
            self._session.send_lines(["$H"])
            deadline = time.monotonic() + self._config.homing_timeout_s
            while self._session.unacknowledged:
                watch(False)
                self._session.receive_reply(_TICK_S)
                if time.monotonic() > deadline:
                    raise DeviceFault("homing took longer than gantry.homing_timeout_s.")
            self._read_settings()
            self._is_homed = True
            self.poll()
            if not self._is_homed:
                raise DeviceFault(_DOOR_FAULT)
            self._settings.check_home(self._reported_mm)

    @contextmanager
    def run_scanner(self, feed_mm_s: float, watch: MotionCallback) -> Iterator[None]:
        if not (head := self._scan_head):
            yield
            return
        if feed_mm_s < (min_feed_mm_s := _MIN_STEP_RATE_HZ * self._settings.step_mm):
            raise BurnishError(
                f"the feed is {feed_mm_s:g} mm/s, but the controller needs {_MIN_STEP_RATE_HZ} "
                f"steps/s, which is {min_feed_mm_s:.3g} mm/s. Use a wider spacing."
            )
        self._ensure_homed()
        with self._stop_on_failure():
            if start_command := _COOLANT_COMMANDS.get(head.enable_output):
                # Only a signal that is seen to be off can later prove that the mirror is running.
                self._wait_for_running_signal(head, False, watch)
                self._session.execute_command(start_command)
            self._wait_for_running_signal(head, True, watch)
        self._is_scanner_required = True
        try:
            yield
        finally:
            # Otherwise a controller reset has already switched the output off.
            if self._is_scanner_required:
                self._is_scanner_required = False
                if start_command:
                    with self._stop_on_failure():
                        self._session.execute_command("M9")

    def follow(self, moves: Iterable[Move], watch: MotionCallback) -> None:
        self._ensure_homed()
        with self._stop_on_failure():
            self._session.execute_command(
                "G21 G90 G94 M5" if self.gate_problem else "G21 G90 G94 M4 S0"
            )
            progress = Progress(self._reported_mm, 0.02 + 2 * self._settings.step_mm)
            generator = GcodeGenerator(
                self._config, self._settings, self._scan_head is not None, self._clock_rate
            )
            batches = generator.iter_batches(
                moves, progress, self._session.can_send, self._lit_problem
            )
            self._stream_gcode(batches, progress, watch)
            self._apply_status(self._session.read_status())
            if not self._is_homed:
                raise DeviceFault(_DOOR_FAULT)
            position_error_mm = max(
                abs(self._reported_mm[axis] - progress.end_mm[axis]) for axis in (0, 1)
            )
            if self._state != "Idle" or position_error_mm > self._settings.step_mm + 0.003:
                raise DeviceFault(
                    f"the gantry stopped {position_error_mm:.3f} mm from its target "
                    f"(state {self._state})."
                )

    def _wait_for_running_signal(
        self, head: ScanHeadSettings, expected: bool, watch: MotionCallback
    ) -> None:
        deadline = time.monotonic() + head.settling_timeout_s
        while True:
            watch(False)
            self.poll()
            if not self._is_homed:
                raise DeviceFault("the door opened while the scan head was starting.")
            if self._has_running_signal == expected:
                return
            if time.monotonic() > deadline:
                raise DeviceFault(
                    "the scan head's running signal did not come on within "
                    "scan_head.settling_timeout_s. Check the head and scan_head.running_input."
                    if expected
                    else "the scan head's running signal is on while scan_head.enable_output is "
                    "off. Check its wiring for a short circuit."
                )
            time.sleep(1 / self._config.status_hz)

    def _stream_gcode(
        self, batches: Iterator[list[str] | None], progress: Progress, watch: MotionCallback
    ) -> None:
        session, timeout_s = self._session, self._config.reply_timeout_s
        closing_lines = ["M5", "G4P0.01"]
        has_moved, moved_at, idle_count = False, time.monotonic(), 0
        while closing_lines or session.unacknowledged or session.is_status_pending:
            watch(has_moved)
            for lines in batches:
                if lines is None:
                    break
                session.send_lines(lines)
                idle_count = 0
            else:
                while closing_lines and session.can_send(closing_lines[:1]):
                    session.send_lines([closing_lines.pop(0)])
            if closing_lines or session.unacknowledged:
                session.request_status(min_interval_s=1 / self._config.status_hz)
            reply = session.receive_reply(min(_TICK_S, 1 / self._config.status_hz))
            has_moved = isinstance(reply, Status) and self._track_progress(reply, progress)
            now = time.monotonic()
            if isinstance(reply, Status):
                # Idle is also reported just before a queued move starts, so require two reports.
                is_idle = self._state == "Idle" and not session.unacknowledged
                idle_count = (
                    idle_count + 1 if is_idle and progress.is_at_end(self._reported_mm) else 0
                )
                if idle_count == 2:
                    progress.clear_pending()
                    has_moved = True
                moved_at = now if has_moved else moved_at
                if now - moved_at > _STALL_TIMEOUT_S + timeout_s:
                    raise DeviceFault("the gantry stalled, or a G-code line or its reply was lost.")
            is_overdue = session.unacknowledged and now - session.unacknowledged_since > timeout_s
            if reply is None and is_overdue and len(closing_lines) == 2:
                raise DeviceFault("a move was not acknowledged in time. Check the gantry's cable.")

    def _track_progress(self, status: Status, progress: Progress) -> bool:
        """Return whether `status` shows progress. Raise unless the gantry is on the path."""
        before_mm = self._reported_mm
        self._apply_status(status)
        if self.door_open or self._state.startswith("Door"):
            raise DeviceFault(_DOOR_FAULT)
        if self._state not in ("Run", "Idle"):
            raise DeviceFault(f"the gantry entered the state {self._state} during a move.")
        if not progress.advance_to(self._reported_mm):
            x, y = self._reported_mm
            raise DeviceFault(f"the gantry left the planned path, at ({x:.2f}, {y:.2f}) mm.")
        return self._reported_mm != before_mm

    def _apply_status(self, status: Status) -> None:
        # Overrides are reported only intermittently, so one that is set at rest is a fault too.
        if status.overridden:
            raise DeviceFault("a feed or power override is set on the gantry's controller.")
        self._state = status.state
        # In the state Alarm, an open door shows only as an active input.
        door_input = "H" if self._settings.door_problem else "D"
        is_ajar = self._state.startswith("Door") and self._state != "Door:0"
        self.door_open = is_ajar or door_input in status.inputs
        if self.door_open or self._is_stopped_by_door:
            self._is_homed = False  # The door cuts the motor power, so the carriage can be pushed.
        if self._scan_head:
            self._has_running_signal = self._scan_head.running_input in status.inputs
            # An open door also stops the mirror, and is reported as the cause.
            is_lost = self._is_scanner_required and not self._has_running_signal
            if is_lost and self._is_homed:
                raise DeviceFault(
                    "the scan head's running signal was lost: its mirror stalled, or its power "
                    "or signal wire failed."
                )
        self._work_offset = status.work_offset or self._work_offset
        if status.machine:
            x, y = status.machine
        elif status.work and self._work_offset:
            x, y = status.work[0] + self._work_offset[0], status.work[1] + self._work_offset[1]
        else:
            raise DeviceFault("the gantry reports no machine position. Set $10=1.")
        unit_mm, origin_mm = self._settings.report_unit_mm, self._settings.origin_mm
        self._reported_mm = (
            round(x * unit_mm - origin_mm[0], 4),
            round(y * unit_mm - origin_mm[1], 4),
        )

    def _read_settings(self) -> None:
        dump = self._session.execute_command("$$")
        values = {line.number: line.value for line in dump if isinstance(line, Setting)}
        fluidnc = None
        if "FluidNC" in self._build_info:
            fluidnc = FluidNcConfig.from_lines(self._session.dump_config())
        self._settings = validate_settings(values, self._config, self._build_info, fluidnc)
        if self._requires_door and self._settings.door_problem:
            raise DeviceFault(self._settings.door_problem)
        modes = self._read_feedback("$G")
        if not self._settings.laser_mode:
            self.gate_problem = "the gantry's controller is not in laser mode. Set $32=1."
        elif "M5" not in modes.split():
            self.gate_problem = "a start-up line switches the laser output on. Clear $N0 and $N1."
        elif (
            self._scan_head
            and self._scan_head.running_input == "P"
            and self._settings.is_probe_inverted
        ):
            self.gate_problem = (
                "the probe input is inverted, so a broken wire would read as a running scan head. "
                "Set $6=0."
            )
        else:
            self.gate_problem = self._settings.output_problem

    def _read_feedback(self, command: str) -> str:
        replies = self._session.execute_command(command)
        return " ".join(reply.text for reply in replies if isinstance(reply, Feedback))

    def _ensure_homed(self) -> None:
        self._ensure_ready()
        if not self._is_homed:
            raise BurnishError(NOT_HOMED_MESSAGE, ReasonCode.INVALID_STATE)

    def _ensure_ready(self) -> None:
        self.poll()
        if self.door_open:
            raise BurnishError("the door is open. Close it first.")
        if self._is_stopped_by_door:
            # The door was opened at rest. Unlike `~`, a reset cannot resume anything.
            with self._stop_on_failure():
                self._is_scanner_required = False
                self._session.reset_controller()
                self.poll()

    @contextmanager
    def _stop_on_failure(self) -> Iterator[None]:
        if not self._is_connected:
            raise DeviceFault("the gantry is not connected.")
        try:
            try:
                yield
            except Interrupted:
                self._brake_to_rest()
                raise
        except Interrupted:
            raise
        except BaseException:
            self._is_homed = self._is_scanner_required = False
            self._session.abort_motion()
            raise

    def _brake_to_rest(self) -> None:
        """Apply a feed hold, then reset at rest, which flushes the queue and keeps the position."""
        if self._is_homed:
            self._session.send_feed_hold()
            braking_s = self._config.max_speed_mm_s / self._config.acceleration_mm_s2
            deadline = (
                time.monotonic() + braking_s + _STALL_TIMEOUT_S + self._config.reply_timeout_s
            )
            while (state := self._session.read_status().state) != "Hold:0":
                if state.startswith("Door"):
                    raise DeviceFault(_DOOR_FAULT)
                if time.monotonic() > deadline:
                    raise DeviceFault("the gantry did not come to rest in a feed hold.")
                time.sleep(1 / self._config.status_hz)
        self._is_scanner_required = False
        self._session.reset_controller()
        self.poll()
