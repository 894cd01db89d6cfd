"""Estimates the machine time of a job from the gantry's limits."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from burnish.devices.gantry import Line, Point
from burnish.devices.paths import plan_rapid_move, stroke
from burnish.devices.settings import GantrySettings


@dataclass(frozen=True)
class CycleTime:
    """Seconds of emission, of dark motion, and at rest for images. Supports `+` and `*`."""

    beam_s: float = 0.0
    travel_s: float = 0.0
    imaging_s: float = 0.0

    @property
    def total_s(self) -> float:
        return self.beam_s + self.travel_s + self.imaging_s

    def __add__(self, other: CycleTime) -> CycleTime:
        return CycleTime(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, factor: float) -> CycleTime:
        return CycleTime(*(factor * seconds for seconds in astuple(self)))

    def format_summary(self) -> str:
        return (
            f"{self.total_s:.0f} s (beam {self.beam_s:.0f} s, travel {self.travel_s:.0f} s, "
            f"imaging {self.imaging_s:.0f} s)"
        )


def estimate_strokes(
    lines: Sequence[Line], feed_mm_s: float, gantry: GantrySettings, start_mm: Point | None = None
) -> CycleTime:
    """Return the duration of the moves that the motion service plans for `lines`.

    `feed_mm_s` is the gantry's speed along them. `start_mm` defaults to the first line's start.
    """
    beam_s = travel_s = 0.0
    for line in lines:
        for move in stroke(start_mm or line[0], line, feed_mm_s, True, gantry):
            if move.lit:
                beam_s += move.seconds
            else:
                travel_s += move.seconds
        start_mm = move.end_mm
    return CycleTime(beam_s, travel_s)


def estimate_imaging(
    stops_mm: Sequence[Point],
    gantry: GantrySettings,
    capture_s: float,
    start_mm: Point | None = None,
) -> CycleTime:
    """Return the duration of visiting `stops_mm` in order, and resting `capture_s` at each."""
    travel_s = 0.0
    for stop_mm in stops_mm:
        move = plan_rapid_move(start_mm or stop_mm, stop_mm, gantry.max_speed_mm_s, gantry)
        travel_s, start_mm = travel_s + move.seconds, stop_mm
    return CycleTime(0.0, travel_s, capture_s * len(stops_mm))
