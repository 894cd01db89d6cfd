"""A job's control of the gantry and the laser."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Self

from burnish.devices.arming import describe_refusal
from burnish.devices.gantry import Line, Point
from burnish.devices.laser import Beam
from burnish.devices.paths import check_lines
from burnish.devices.scan_head import Sweep, check_sweep
from burnish.errors import BurnishError
from burnish.messages.base import Command
from burnish.messages.machine import (
    MAX_PATH_LINES,
    DarkPath,
    Disarm,
    EndEmission,
    EndMotion,
    Fire,
    GantryState,
    Guide,
    Home,
    LaserState,
    LitPath,
    MotionCompleted,
    MoveTo,
    RenewLease,
)
from burnish.reasons import ReasonCode
from burnish_services.clients import machine
from burnish_services.job_runner.job import RESULT_TIMEOUT_S, Job, JobAbortedError

_ACTOR = "job-runner"
_CONNECT_TIMEOUT_S = 20


class Machine:
    """A context manager that disarms the laser and switches the guide beam off on exit.

    Each motion returns once the controller confirms it, and honours the job's pause and abort.
    Positions are `(x, y)` in the gantry's coordinates, in mm.
    """

    def __init__(self, job: Job) -> None:
        self._job, self._client, self._cell = job, job.client, job.cell
        self._is_guide_on = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if self._is_guide_on:
            self._client.send(Guide(on=False))
        if self._cell.laser and exception_type:
            self._client.send(Disarm(by=_ACTOR))
        elif self._cell.laser:
            self.disarm_laser()

    def home_gantry(self) -> Point:
        """Home the gantry unless its position is known, and return the position."""
        gantry = machine.query_state(
            self._client,
            GantryState,
            lambda gantry: gantry.state != "connecting",
            _CONNECT_TIMEOUT_S,
        )
        return gantry.position_mm or self._send_motion(Home).position_mm

    def move_to(self, x_mm: float, y_mm: float, speed_mm_s: float | None = None) -> Point:
        """Move with the beam off, and return the position that the controller reports."""
        self._cell.need("gantry", self._cell.gantry).check_point((x_mm, y_mm))
        while True:
            completion = self._run_homed(
                partial(self._send_motion, MoveTo, x_mm=x_mm, y_mm=y_mm, speed_mm_s=speed_mm_s)
            )
            # An operator may jog the head during a pause, so the move is repeated afterwards.
            if not self._job.pause_requested.is_set():
                return completion.position_mm

    @contextmanager
    def move_and_verify(self, position_mm: Point) -> Iterator[None]:
        """Move to `position_mm`, and raise after the block if the gantry is no longer there."""
        reached_mm = self.move_to(*position_mm)
        yield
        self.check_position(reached_mm)

    def check_position(self, expected_mm: Point) -> None:
        """Raise unless the gantry is at rest at `expected_mm`, a position that it reported."""
        gantry = machine.query_state(self._client, GantryState)
        if gantry.cause or gantry.position_mm != expected_mm:
            raise BurnishError(
                gantry.problem or "The gantry was moved during a capture. Run the part again.",
                ReasonCode.MACHINE_FAULT,
            )

    def set_guide_beam(self, on: bool) -> None:
        """Switch the guide beam. Switching it on disarms the laser."""
        self._get_laser_state()
        self._is_guide_on |= on
        self._job.send_command(Guide(on=on))
        self._is_guide_on = on

    def disarm_laser(self) -> None:
        """Disarm the laser, and wait for the confirmation."""
        machine.disarm_laser(self._client, _ACTOR)

    def check_laser(self) -> None:
        """Raise if the laser has a fault or is unreachable."""
        _raise_on_fault(self._get_laser_state())

    def wait_until_armed(self) -> bool:
        """Wait for an operator to arm the laser, except in a dry run. A laser fault raises.

        Return whether it waited.
        """
        if self._job.dry_run:
            return False
        with self._client.subscribe_to(LaserState) as states:
            if not _is_armed(self._get_laser_state()):
                prompt = "Arm the laser."
                if head := self._cell.scan_head:
                    prompt = f"Check that the scan head is set to {head.sweep}. {prompt}"
                self._job.wait_for_operator(
                    prompt, lambda timeout_s: states.poll_message(timeout_s, _is_armed)
                )
                return True
        return False

    def run_lines(
        self, lines: Sequence[Line], beam: Beam, speed_mm_s: float, lit: bool = True
    ) -> None:
        """Traverse `lines` at constant speed. The beam is off in a dry run, or if `lit` is False.

        Each line is a pair of positions. A pause takes effect between lines, with the beam off, so
        no line is exposed twice. A cell with a scan head fires only through `run_swaths`.
        """
        if lit:
            check_sweep(None, self._cell.scan_head)
        check_lines(lines, speed_mm_s, self._cell.need("gantry", self._cell.gantry))
        self._run_paths(lines, beam, speed_mm_s, None, lit)

    def run_swaths(
        self,
        lines: Sequence[Line],
        beam: Beam,
        sweep_speed_mm_s: float,
        spacing_mm: float,
        lit: bool = True,
    ) -> None:
        """Feed the scan head along `lines`, as `run_lines` moves a fixed beam.

        Parameters
        ----------
        lines : sequence of ((x0, y0), (x1, y1))
            The centre lines of the swaths, in mm, parallel to the head's feed axis.
        beam : Beam
            The pulse energy, repetition rate and pulse width.
        sweep_speed_mm_s : float
            The speed that the pass was chosen for. Any other than the head's is refused.
        spacing_mm : float
            The distance between sweeps, which determines the gantry's feed.
        lit : bool, default True
            If False, or in a dry run, the beam and the mirror stay off.
        """
        head = self._cell.need("scan_head", self._cell.scan_head)
        head.check_sweep_speed(sweep_speed_mm_s, sweep_speed_mm_s)
        feed_mm_s = head.compute_feed_mm_s(spacing_mm)
        check_lines(lines, feed_mm_s, self._cell.need("gantry", self._cell.gantry), head)
        self._run_paths(lines, beam, feed_mm_s, head.sweep, lit)

    def _run_paths(
        self, lines: Sequence[Line], beam: Beam, speed_mm_s: float, sweep: Sweep | None, lit: bool
    ) -> None:
        self._cell.need("laser", self._cell.laser).check_beam(beam)
        completed_count = 0
        while completed_count < len(lines):
            fields = {
                "lines_mm": lines[completed_count : completed_count + MAX_PATH_LINES],
                "speed_mm_s": speed_mm_s,
                "sweep": sweep,
            }
            if lit and not self._job.dry_run:
                run_path = partial(self._run_lit_path, beam, **fields)
            else:
                run_path = partial(self._send_motion, DarkPath, **fields)
            completed_count += self._run_homed(run_path).lines_done

    def _run_homed(self, run_motion: Callable[[], MotionCompleted]) -> MotionCompleted:
        """Run a motion, homing first if the door was opened, as for a tool change or in a pause."""
        try:
            return run_motion()
        except BurnishError as error:
            # The gantry gives this code only before a motion starts, so nothing is repeated.
            if (
                error.code != ReasonCode.INVALID_STATE
                or machine.query_state(self._client, GantryState).state != "unhomed"
            ):
                raise
        self._send_motion(Home)
        return run_motion()

    def _get_laser_state(self) -> LaserState:
        return machine.query_state(self._client, LaserState, lambda laser: laser.state != "unknown")

    def _poll_token(self, timeout_s: float) -> str | None:
        """Return the arming's token once the journal holds that arming."""
        if not (laser := self._get_laser_state()).token:
            raise BurnishError(
                describe_refusal(laser.state, laser.problem), ReasonCode.MACHINE_FAULT
            )
        if laser.arming_recorded:
            return laser.token
        time.sleep(timeout_s)
        return None

    def _send_motion(self, command_type: type[Command], **fields: object) -> MotionCompleted:
        self._job.handle_pause_or_abort()
        command = command_type.model_validate({**fields, "job": self._job.id})
        return self._track_motion(command, lambda _: None)

    def _run_lit_path(self, beam: Beam, **fields: object) -> MotionCompleted:
        if self._job.pause_requested.is_set():
            self._job.handle_pause_or_abort()
            self.wait_until_armed()  # The arming may have expired during the pause.
        self._job.handle_pause_or_abort()
        self._job.wait_until_recorded()  # No emission without a record of the intended pass.
        token = self._job.wait_until(self._poll_token, RESULT_TIMEOUT_S, "record of the arming")
        path = LitPath.model_validate({**fields, "job": self._job.id})
        lease = timedelta(seconds=self._cell.need("laser", self._cell.laser).lease_s)
        fire: Fire | None = None

        def on_gantry_state(gantry: GantryState | None) -> None:
            nonlocal fire
            laser_states.poll_message(0, _raise_on_fault)
            is_pause_requested = self._job.pause_requested.is_set()
            if gantry and gantry.state == "waiting" and not (fire or is_pause_requested):
                self._job.send_command(fire := Fire(token=token, path=path.id, beam=beam))
            elif gantry and gantry.advancing and fire:
                # The deadline counts from the report's time, so stale reports extend no lease.
                self._client.send(RenewLease(token=token, deadline=gantry.time + lease))

        with self._client.subscribe_to(LaserState) as laser_states:
            try:
                completion = self._track_motion(path, on_gantry_state)
            except BaseException:
                self._client.send(EndEmission())
                raise
        self._client.send_command(EndEmission(), timeout_s=10)
        return completion

    def _track_motion(
        self, command: Command, on_gantry_state: Callable[[GantryState | None], None]
    ) -> MotionCompleted:
        is_end_sent = False

        def handle_requests(gantry: GantryState | None) -> None:
            nonlocal is_end_sent
            if self._job.aborted.is_set():
                raise JobAbortedError
            if gantry and self._job.pause_requested.is_set() and not is_end_sent:
                is_end_sent = True
                self._client.send(EndMotion(cause=command.id))
            on_gantry_state(gantry)

        try:
            return machine.move_gantry(self._client, command, handle_requests)
        except BurnishError:
            # A stop reaches the devices and the job separately, and the devices may reply first.
            if self._job.aborted.wait(0.1):
                raise JobAbortedError from None
            raise


def _is_armed(laser: LaserState) -> bool:
    _raise_on_fault(laser)
    return laser.state == "armed"


def _raise_on_fault(laser: LaserState) -> None:
    if laser.state in ("fault", "unknown"):
        raise BurnishError(describe_refusal(laser.state, laser.problem), ReasonCode.MACHINE_FAULT)
