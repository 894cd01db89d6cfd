"""Translates moves into G-code for Grbl, and limits how much lit motion the controller holds."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from burnish.devices.gantry import Move
from burnish.devices.grbl_settings import GrblSettings
from burnish.devices.link import DeviceFault
from burnish.devices.paths import Progress, group_moves
from burnish.devices.settings import (
    MIN_FEED_MM_S,
    MIN_LIT_HORIZON_S,
    MIN_SPEED_MM_S,
    GantrySettings,
)

# A fixed beam runs many short lines, which a longer queue joins without a pause.
_FIXED_BEAM_RUN_ON_S = 0.48
_POSITION_MARGIN_S = 0.05
# One less than the smallest planner, so that a missing `ok` is never just a full queue.
_MAX_QUEUED_MOVES = 14


@dataclass(frozen=True)
class GcodeGenerator:
    """`clock_rate` is the speed of a simulated controller's clock, as a multiple of real time."""

    config: GantrySettings
    settings: GrblSettings
    has_scan_head: bool = False
    clock_rate: float = 1.0

    def iter_batches(
        self,
        moves: Iterable[Move],
        progress: Progress,
        can_send: Callable[[list[str]], bool],
        lit_problem: str | None,
    ) -> Iterator[list[str] | None]:
        """Yield each batch of G-code lines when it may be sent, and None while it must wait.

        A batch must be written at once: without its run-out, a line would brake while lit.
        Each yielded move is added to `progress`. With a `lit_problem`, a lit move raises it.
        """
        for batch in group_moves(moves):
            ends_s = accumulate(move.seconds for move in batch)
            lit_ends_s = [end_s for move, end_s in zip(batch, ends_s, strict=True) if move.lit]
            if lit_ends_s and lit_problem:
                raise DeviceFault(lit_problem)
            max_ahead_s = math.inf
            if lit_ends_s:
                horizon_s = self._compute_lit_horizon_s(batch[-1])
                max_ahead_s = max(horizon_s - lit_ends_s[-1], _POSITION_MARGIN_S)
            while progress and (
                len(progress) + len(batch) > _MAX_QUEUED_MOVES
                or progress.seconds_ahead > max_ahead_s
            ):
                yield None
            lines = [self._format_move(move) for move in batch]
            while not can_send(lines):
                yield None
            for move in batch:
                progress.add_move(move)
            yield lines

    def _compute_lit_horizon_s(self, last_move: Move) -> float:
        """Return how far ahead lit motion may be queued, which runs on if the computer dies."""
        # The braking distance takes this long at full speed, and twice as long while braking.
        # A dark run-out contains it.
        braking_s = last_move.lit * last_move.speed_mm_s / (2 * self.config.acceleration_mm_s2)
        horizon_s = MIN_LIT_HORIZON_S + braking_s
        if not self.has_scan_head:
            horizon_s = max(horizon_s, _FIXED_BEAM_RUN_ON_S - braking_s)
        return horizon_s * self.clock_rate

    def _format_move(self, move: Move) -> str:
        self.config.check_point(move.end_mm)
        min_speed_mm_s = MIN_FEED_MM_S if self.has_scan_head else MIN_SPEED_MM_S
        self.config.check_speed(move.speed_mm_s, min_speed_mm_s=min_speed_mm_s)
        x, y = (move.end_mm[axis] + self.settings.origin_mm[axis] for axis in (0, 1))
        power = self.settings.full_power if move.lit else 0
        feed_digits = 1 if move.speed_mm_s >= MIN_SPEED_MM_S else 3
        return f"G53G1X{x:.3f}Y{y:.3f}F{move.speed_mm_s * 60:.{feed_digits}f}S{power:.0f}"
