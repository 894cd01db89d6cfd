"""A simulated Grbl controller, including its spurious `ok`s, missing replies and early Idle."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from burnish.devices.gantry import Point
from burnish.sim.dialects import GRBL, INTEGER_SETTINGS, Dialect
from burnish.sim.drive import Drive
from burnish.sim.fluidnc import ConfigFile
from burnish.sim.gcode import GcodeError, Modes, Words, parse_words
from burnish.sim.reports import StatusReporter
from burnish.sim.world import World

LineExecution = Iterator[None]


class SimulatedGantry:
    """Executes received bytes, and appends its output to `replies`.

    To inject a fault, call `trigger_limit_switch`, `start_feed_hold` or `reset_controller`, or
    clear `has_switches`. `config_file` applies to FluidNC only.
    """

    _paused: Literal["Hold", "Door"] | None
    _activity: Literal["Jog", "Home"] | None
    _braking: bool

    def __init__(
        self,
        world: World,
        settings: dict[int, float],
        backlash_mm: float = 0.0,
        dialect: Dialect = GRBL,
    ) -> None:
        self.replies: list[bytes] = []
        self.settings = settings
        self.has_switches = True
        self.config_file = ConfigFile() if dialect.has_config_file else None
        self._was_door_open = world.door_open
        self.forced_origin: Point | None = None
        self.reporter = StatusReporter(settings, dialect)
        self._world = world
        self._dialect = dialect
        self.drive = Drive(world, settings, backlash_mm)
        self._planner = self.drive.planner
        self._now = world.clock.get_time()
        self._locked = bool(settings[22])
        self._active_line: LineExecution | None = None
        self._restart_firmware()

    @property
    def busy(self) -> bool:
        return bool(self._planner.speed_mm_s or (not self._paused and self._has_work))

    @property
    def state(self) -> str:
        moving = self._planner.speed_mm_s > 0
        if self._locked:
            return "Alarm"
        if self._paused == "Door":
            return f"Door:{2 if moving else int(self._world.door_open)}"
        if self._paused == "Hold" and (self._braking or not moving):
            return f"Hold:{moving:d}"
        return self._activity or ("Run" if moving else "Idle")

    def advance_time(self) -> None:
        seconds, self._now = (now := self._world.clock.get_time()) - self._now, now
        self._apply_door_input()
        self.drive.min_duty = self._compute_min_duty()
        if head := self._world.scan_head:
            is_door_state = self._paused == "Door"
            head.advance_time(seconds, None if is_door_state else self._modes.coolant_output)
        self._braking = bool(self._paused) and (self._braking or seconds > 0)
        self.drive.advance_motion(
            seconds, bool(self._paused), self._modes.output, self._paused == "Door"
        )
        if self._paused and not self._planner.speed_mm_s and self._activity == "Jog":
            self._planner.clear_blocks()
            self._paused, self._braking = None, False
        if self._activity == "Jog" and not self._planner.blocks:
            self._activity = None
        self._process_lines()

    def receive_bytes(self, data: bytes) -> None:
        for byte in data:
            if byte == 0x18:
                self.reset_controller()
            elif byte == ord("?") or (byte == 0x87 and self._dialect.latches_errors):
                self._report_status()
            elif byte == ord("!") or (byte == 0x85 and self._activity == "Jog"):
                self.start_feed_hold()
            elif byte == ord("~"):
                self._resume_motion()
            elif byte == 0x92:
                self.reporter.reduce_feed_override()
            elif byte < 0x80 and len(self._received) < self._dialect.receive_bytes:
                self._received.append(byte)
                if byte in b"\r\n":
                    self._process_lines()

    def start_feed_hold(self) -> None:
        if not (self._locked or self._paused or self._activity == "Home"):
            self._paused = "Hold"

    def trigger_limit_switch(self) -> None:
        self._raise_alarm(1, needs_reset=True)

    def reset_controller(self) -> None:
        if self._active_line:
            self._send_lines("ok")
        if self._planner.speed_mm_s or self._activity == "Home":
            self._raise_alarm(6 if self._activity == "Home" else 3)
        self._restart_firmware()

    @property
    def _has_work(self) -> bool:
        return not self._needs_reset and bool(self._planner.blocks or self._active_line)

    @property
    def _door_input(self) -> str:
        """The letter of the input that the door's switch operates, if any."""
        if self.config_file:
            return "D" if self.config_file.has_door_pin else ""
        return "D" if self._dialect.has_door_input else "H"

    @property
    def _is_door_ajar(self) -> bool:
        return self._world.door_open and self._door_input == "D"

    def _apply_door_input(self) -> None:
        was_open, self._was_door_open = self._was_door_open, self._world.door_open
        if self._is_door_ajar and self._activity == "Home":
            self._raise_alarm(7)
            self._send_lines("ok")
            self._restart_firmware()
        elif self._is_door_ajar and not self._locked:
            self._paused = "Door"
        elif self._door_input == "H" and self._was_door_open and not was_open:
            self.start_feed_hold()  # The input is edge-triggered, so a reset clears the hold.

    def _compute_min_duty(self) -> float:
        return (
            self.config_file.min_percent if self.config_file else self.settings.get(34, 0)
        ) / 100

    def _restart_firmware(self) -> None:
        self._planner.clear_blocks()
        self._world.set_gate(False)
        self._modes = Modes()
        self._received = bytearray()
        self._active_line = None
        self._paused = self._activity = None
        self._braking = self._needs_reset = self._after_cr = self._restarting = False
        self._latched_error = 0
        self.reporter.reset_state()
        self._send_lines("", self._dialect.banner)
        if self._locked:
            self._send_lines("[MSG:'$H'|'$X' to unlock]")

    def _raise_alarm(self, code: int, needs_reset: bool = False) -> None:
        self._planner.clear_blocks()
        self._world.set_gate(False)
        self._locked, self._needs_reset, self._modes = True, needs_reset, Modes()
        self._send_lines(f"ALARM:{code}", *(["[MSG:Reset to continue]"] if needs_reset else []))

    def _resume_motion(self) -> None:
        if self._paused and not self._planner.speed_mm_s and not self._is_door_ajar:
            self._paused, self._braking = None, False
            if self._modes.output != 5:
                self._send_lines("[MSG:Restoring spindle]")
            self._process_lines()

    def _send_lines(self, *lines: str) -> None:
        self.replies += [f"{line}\r\n".encode() for line in lines]

    def _compute_output_power(self) -> float:
        """Return the S value at the output pin."""
        planner, modes = self._planner, self._modes
        if modes.output == 5 or self._paused == "Door":
            return 0
        if not self.settings[32]:
            return modes.power
        if planner.speed_mm_s:
            fraction = (
                planner.speed_mm_s / planner.blocks[0].requested_mm_s if modes.output == 4 else 1
            )
            return planner.blocks[0].power * fraction
        return modes.power if modes.output == 3 and modes.motion and not self._paused else 0

    def _report_status(self) -> None:
        if not self._needs_reset and self._activity != "Home":
            output = 5 if self.state == "Hold:0" else self._modes.output
            power, inputs = self._compute_output_power(), self._read_inputs()
            self._send_lines(
                self.reporter.format_status(
                    self.state, self._planner, len(self._received), power, output, inputs
                )
            )

    def _read_inputs(self) -> str:
        """Return the letters of the active input pins."""
        door = self._door_input * self._world.door_open
        if not (head := self._world.scan_head):
            return door
        letter = head.settings.running_input
        is_inverted = letter == "P" and bool(self.settings[6])
        return letter * (head.running_signal != is_inverted) + door

    def _process_lines(self) -> None:
        """Execute the active line and the buffered ones, until one blocks."""
        while not (self._braking or self._needs_reset):
            if not self._active_line:
                if not (line_match := re.match(rb"([^\r\n]*)([\r\n])", bytes(self._received))):
                    break
                del self._received[: line_match.end()]
                skipped = (
                    line_match[0] == b"\n" and self._after_cr and self._dialect.crlf_is_one_line
                )
                self._after_cr = line_match[2] == b"\r"
                if skipped:
                    continue
                self._active_line = self._execute_line(line_match[1].decode())
            if self._paused:
                break
            try:
                next(self._active_line)
                break
            except StopIteration:
                self._send_lines("ok")
            except GcodeError as error:
                self._send_lines(f"error:{error}")
                self._latched_error = error.args[0] * self._dialect.latches_errors
            self._active_line = None
            if self._restarting:
                self._restart_firmware()
        self._world.set_gate(self._compute_output_power() > 0 or self.drive.min_duty > 0)

    def _execute_line(self, text: str) -> LineExecution:
        line = re.sub(r"\(.*?\)|;.*|\s", "", text).upper()
        if len(line) >= self._dialect.line_bytes:
            raise GcodeError(11)
        if not line or line.startswith("$"):
            self._latched_error = 0
            yield from self._execute_system_command(line)
        elif self._latched_error or self._locked or self._activity:
            raise GcodeError(self._latched_error or 9)
        else:
            yield from self._execute_gcode(parse_words(line))

    def _execute_system_command(self, line: str) -> LineExecution:
        if line == "$G":
            self._send_lines(f"[GC:{self._modes}]")
        elif line.startswith("$J="):
            yield from self._execute_jog(parse_words(line[3:]))
        elif line and self._planner.blocks:
            raise GcodeError(8)
        elif line == "$$":
            for number, value in sorted(self.settings.items()):
                if number not in self._dialect.hidden_settings:
                    self._send_lines(
                        f"${number}={value:.{0 if number in INTEGER_SETTINGS else 3}f}"
                    )
        elif line == "$CD" and self.config_file:
            self._send_lines(*self.config_file.format_lines(self.settings))
        elif line == "$I":
            self._send_lines(*self._dialect.identity)
        elif line == "$X":
            self._send_lines(*["[MSG:Caution: Unlocked]"] * self._locked)
            self._locked = False
        elif line == "$H":
            yield from self._execute_homing()
        elif (line_match := re.fullmatch(r"\$(\d+)=(\d+\.?\d*)", line)) and int(
            line_match[1]
        ) in self.settings:
            if line == "$20=1" and not self.settings[22]:
                raise GcodeError(10)
            self.settings[int(line_match[1])] = float(line_match[2])
        elif line:
            raise GcodeError(3)

    def _execute_gcode(self, words: Words) -> LineExecution:
        modes = words.apply_modes(self._modes)
        moves = words.has_axes and 10 not in words.g
        if moves and modes.motion == 1 and not modes.feed:
            raise GcodeError(22)
        is_switching = (modes.output, modes.coolant) != (self._modes.output, self._modes.coolant)
        if is_switching or words.g & {4, 10}:
            yield from self._wait_for_rest(words.values.get("P", 0) if 4 in words.g else 0)
        if modes.output != self._modes.output:
            self.reporter.set_output_mode(modes.output)
        self._modes = modes
        if 10 in words.g:
            offset = words.compute_target(replace(modes, distance=90), (0, 0), (0, 0))
            x, y = (self._planner.position[i] - offset[i] for i in (0, 1))
            self.reporter.set_work_offset((x, y) if words.values.get("L") == 20 else offset)
        elif moves:
            target = words.compute_target(modes, self._planner.end, self.reporter.work_offset)
            if self._is_beyond_soft_limits(target):
                self._raise_alarm(2, needs_reset=True)
                yield
            yield from self._queue_move(target, modes)

    def _execute_jog(self, words: Words) -> LineExecution:
        if self._locked or (self._planner.blocks and self._activity != "Jog"):
            raise GcodeError(8)
        if "F" not in words.values:
            raise GcodeError(22)
        modes = replace(words.apply_modes(self._modes), motion=1)
        target = words.compute_target(modes, self._planner.end, self.reporter.work_offset)
        if self._is_beyond_soft_limits(target):
            raise GcodeError(15)
        self._activity = "Jog"
        yield from self._queue_move(target, modes)

    def _queue_move(self, target: Point, modes: Modes) -> LineExecution:
        while len(self._planner.blocks) >= self._dialect.block_count:
            yield
        speed_mm_s = modes.feed / 60 if modes.motion else math.inf
        self._planner.add_block(target, speed_mm_s, modes.power * modes.motion)

    def _execute_homing(self) -> LineExecution:
        if not self.settings[22]:
            raise GcodeError(5)
        if self._is_door_ajar:
            raise GcodeError(13)
        self._activity = "Home"
        if self.has_switches:
            self._planner.add_block(self.drive.home, self.settings[25] / 60, 0)
        yield from self._wait_for_rest(0.15)
        self._activity = None
        if self.has_switches:
            self.drive.set_home_position(self._get_lowest_corner(self.settings[27]))
            self._locked = False
        else:
            self._raise_alarm(9)
            self._restarting = True

    def _wait_for_rest(self, dwell_s: float) -> LineExecution:
        while self._planner.blocks:
            yield
        end_time = self._now + dwell_s
        while self._now < end_time:
            yield

    def _get_lowest_corner(self, inset_mm: float) -> Point:
        if self.config_file and not self.forced_origin:
            return self.config_file.mpos_mm
        return self.forced_origin or (inset_mm - self.settings[130], inset_mm - self.settings[131])

    def _is_beyond_soft_limits(self, target: Point) -> bool:
        corner = self._get_lowest_corner(0)
        inside = all(0 <= target[i] - corner[i] <= self.settings[130 + i] for i in (0, 1))
        return bool(self.settings[20]) and not inside
