"""The protocol for a two-axis gantry. Positions are in mm, from (0, 0) to the travel."""

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

Point = tuple[float, float]
Line = tuple[Point, Point]


class Interrupted(BurnishError):
    """A deliberate end of motion: the gantry decelerates and keeps its position."""

    code = ReasonCode.MACHINE_FAULT


@dataclass(frozen=True)
class Move:
    """A linear move of about `seconds`. With `lit`, the gate is open.

    A `joined` move is queued together with the next one, so that the gantry does not decelerate
    between them. A move that ends at rest decelerates at `deceleration_mm_s2`.
    """

    end_mm: Point
    speed_mm_s: float
    seconds: float
    lit: bool = False
    joined: bool = False
    deceleration_mm_s2: float | None = None

    def estimate_remaining_s(self, remaining_mm: float, length_mm: float) -> float:
        """Return an upper bound on the time for the last `remaining_mm` of `length_mm`."""
        remaining_s = self.seconds * remaining_mm / length_mm if length_mm else self.seconds
        if deceleration := self.deceleration_mm_s2:
            peak_mm_s = min(self.speed_mm_s, math.sqrt(2 * deceleration * remaining_mm))
            stopping_s = peak_mm_s and remaining_mm / peak_mm_s + peak_mm_s / (2 * deceleration)
            remaining_s = max(remaining_s, min(stopping_s, self.seconds))
        return remaining_s


# Called every few milliseconds during motion, with True when the controller has just reported
# progress along the path. It ends the motion by raising: `Interrupted` causes a controlled
# deceleration, and any other exception an immediate stop.
MotionCallback = Callable[[bool], None]


class Gantry(Protocol):
    """Any method may raise `DeviceFault`, after which only `connect` makes it usable again."""

    @property
    def position_mm(self) -> Point | None:
        """The last reported position, or None until homed, and again once the door has opened."""

    @property
    def door_open(self) -> bool:
        """Whether the controller reports an open safety door."""

    @property
    def gate_problem(self) -> str | None:
        """The reason why the gate output might be on at rest, or None once verified to be off."""

    def connect(self) -> None:
        """Open the port, which can toggle the gate output, and validate the settings."""

    def close(self) -> None:
        """Close the port."""

    def poll(self) -> None:
        """Read the state of an idle gantry."""

    def recheck(self) -> None:
        """Validate the settings again, since some controllers accept changes from a web page."""

    def home(self, watch: MotionCallback) -> None:
        """Run the homing cycle, calling `watch` until it ends."""

    def run_scanner(self, feed_mm_s: float, watch: MotionCallback) -> AbstractContextManager[None]:
        """Run the scan head's mirror, if there is one, for a block of lit moves at `feed_mm_s`."""

    def follow(self, moves: Iterable[Move], watch: MotionCallback) -> None:
        """Execute `moves`, calling `watch`, until the reported position confirms the last one."""
