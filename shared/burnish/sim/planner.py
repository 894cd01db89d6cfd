"""The simulated gantry's motion planner: a block queue with look-ahead and acceleration limits."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from burnish.devices.gantry import Point

_EPSILON = 1e-9


@dataclass
class Block:
    end: Point
    direction: Point
    remaining_mm: float
    requested_mm_s: float
    max_mm_s: float
    acceleration: float
    entry_mm_s: float
    power: float


class Planner:
    """Reads its limits from Grbl's numbered settings."""

    def __init__(self, settings: Mapping[int, float]) -> None:
        self._settings = settings
        self.blocks: deque[Block] = deque()
        self.position: Point = (0.0, 0.0)
        self.speed_mm_s = 0.0

    @property
    def end(self) -> Point:
        return self.blocks[-1].end if self.blocks else self.position

    def round_to_steps(self, point: Point) -> Point:
        x, y = (round(point[i] * self._settings[100 + i]) / self._settings[100 + i] for i in (0, 1))
        return x, y

    def clear_blocks(self) -> None:
        self.blocks.clear()
        self.speed_mm_s = 0.0

    def add_block(self, end: Point, speed_mm_s: float, power: float) -> None:
        """Queue a block. As in Grbl, an excessive speed is capped without an error."""
        start, end = self.end, self.round_to_steps(end)
        if (length := math.dist(start, end)) < _EPSILON:
            return
        direction = (end[0] - start[0]) / length, (end[1] - start[1]) / length
        max_speed = min(speed_mm_s, self._compute_axis_limit(110, direction) / 60)
        acceleration = self._compute_axis_limit(120, direction)
        entry_speed = 0.0
        if self.blocks:
            previous = self.blocks[-1]
            entry_speed = min(
                max_speed,
                previous.max_mm_s,
                self._compute_junction_speed(previous.direction, direction, acceleration),
            )
        self.blocks.append(
            Block(end, direction, length, speed_mm_s, max_speed, acceleration, entry_speed, power)
        )

    def advance_motion(self, seconds: float, braking: bool) -> Iterator[tuple[Block, float, float]]:
        """Advance, yielding the block, duration and length of each constant acceleration."""
        while self.blocks and seconds > _EPSILON and not (braking and self.speed_mm_s == 0):
            block, speed = self.blocks[0], self.speed_mm_s
            end_speed, length = self._plan_braking(block) if braking else self._plan_segment(block)
            segment_s = 2 * length / (speed + end_speed)
            elapsed_s = min(seconds, segment_s)
            if elapsed_s < segment_s:
                end_speed = speed + (end_speed - speed) * elapsed_s / segment_s
                length = (speed + end_speed) / 2 * elapsed_s
            seconds -= elapsed_s
            self.speed_mm_s = end_speed
            block.remaining_mm -= length
            if block.remaining_mm < _EPSILON:
                block.remaining_mm = 0.0
                self.blocks.popleft()
            x, y = (block.end[i] - block.remaining_mm * block.direction[i] for i in (0, 1))
            self.position = x, y
            if not self.blocks:
                self.speed_mm_s = 0.0
            yield block, elapsed_s, length

    def _plan_braking(self, block: Block) -> tuple[float, float]:
        stop_mm = self.speed_mm_s**2 / (2 * block.acceleration)
        length = min(stop_mm, block.remaining_mm)
        return math.sqrt(2 * block.acceleration * (stop_mm - length)), length

    def _plan_segment(self, block: Block) -> tuple[float, float]:
        """Return the end speed and the length of the next constant-acceleration segment."""
        exit_speed = 0.0
        for later in list(self.blocks)[:0:-1]:
            reachable = math.sqrt(exit_speed**2 + 2 * later.acceleration * later.remaining_mm)
            exit_speed = min(later.entry_mm_s, reachable)
        speed, double_acceleration = self.speed_mm_s, 2 * block.acceleration
        cruise_mm = block.remaining_mm - max(speed**2 - exit_speed**2, 0) / double_acceleration
        if cruise_mm < _EPSILON:
            return min(exit_speed, speed), block.remaining_mm
        gain = double_acceleration * block.remaining_mm
        peak = math.sqrt(
            min(block.max_mm_s**2, speed**2 + gain, (gain + speed**2 + exit_speed**2) / 2)
        )
        if peak > speed + _EPSILON:
            return peak, (peak**2 - speed**2) / double_acceleration
        return speed, cruise_mm

    def _compute_axis_limit(self, first_setting: int, direction: Point) -> float:
        return min(
            self._settings[first_setting + i] / abs(direction[i]) for i in (0, 1) if direction[i]
        )

    def _compute_junction_speed(self, before: Point, after: Point, acceleration: float) -> float:
        """Return the speed on an arc within the junction deviation (`$11`) of the corner."""
        cosine = before[0] * after[0] + before[1] * after[1]
        sine = math.sqrt(max(1 + cosine, 0) / 2)
        if sine > 1 - 1e-7:
            return math.inf
        return math.sqrt(acceleration * self._settings[11] * sine / (1 - sine))
