"""A simulated line scan head: a mirror with a triangular wave, and its running signal."""

import math
from collections.abc import Iterator
from typing import Protocol

from burnish.devices.gantry import Line, Point
from burnish.devices.laser import Beam
from burnish.devices.scan_head import ScanHeadSettings

_SETTLING_S = 0.05


class Workpiece(Protocol):
    def expose_segment(
        self,
        start_mm: Point,
        end_mm: Point,
        speed_mm_s: float,
        energy_mj: float,
        frequency_khz: float,
        pulse_ns: float,
    ) -> None: ...


class SimulatedScanHead:
    """Deflects the beam while its enable input is on, and parks it at the centre otherwise.

    To inject a fault, set `is_stalled`, clear `is_powered`, set `forced_signal` (False is a broken
    wire, True a short circuit), or replace `sweep`, which is the head's own setting.
    """

    def __init__(self, settings: ScanHeadSettings) -> None:
        self.settings, self.sweep = settings, settings.sweep
        self.is_stalled = False
        self.is_powered = True
        self.forced_signal: bool | None = None
        self.is_enabled = settings.enable_output == "none"
        self._enabled_s = _SETTLING_S * self.is_enabled
        # Counts sweeps. The spot is at an edge at each integer, and at the centre halfway between.
        self._phase = 0.5

    @property
    def is_sweeping(self) -> bool:
        return self.is_enabled and self.is_powered and not self.is_stalled

    @property
    def running_signal(self) -> bool:
        if self.forced_signal is not None:
            return self.forced_signal
        return self.is_sweeping and self._enabled_s >= _SETTLING_S

    def advance_time(self, seconds: float, coolant_output: str | None) -> None:
        """Advance by `seconds`, during which the controller's `coolant_output` was on."""
        self.is_enabled = self.settings.enable_output in ("none", coolant_output)
        self._enabled_s = self._enabled_s + seconds if self.is_enabled else 0.0
        if not (self.is_enabled and self.is_powered):
            self._phase = 0.5

    def expose_line(self, workpiece: Workpiece, line: Line, seconds: float, beam: Beam) -> None:
        """Apply `beam` to `workpiece` while the gantry traverses `line` in `seconds`."""
        for start_mm, end_mm, segment_s in self._iter_segments(line, seconds):
            workpiece.expose_segment(
                start_mm,
                end_mm,
                math.dist(start_mm, end_mm) / segment_s,
                beam.energy_mj,
                beam.frequency_khz,
                beam.pulse_ns,
            )

    def _iter_segments(self, line: Line, seconds: float) -> Iterator[tuple[Point, Point, float]]:
        """Yield the ends and the duration of each straight part of the spot's trajectory."""
        if not self.is_sweeping:
            yield self._deflect_point(line[0]), self._deflect_point(line[1]), seconds
            return
        (x0, y0), (x1, y1) = line
        sweep_s = self.sweep.width_mm / self.sweep.speed_mm_s
        start_phase, sweep_count = self._phase, seconds / sweep_s
        end_phase, start_mm = start_phase + sweep_count, self._deflect_point(line[0])
        while (previous_phase := self._phase) < end_phase:
            self._phase = min(math.floor(previous_phase) + 1, end_phase)
            fraction = (self._phase - start_phase) / sweep_count
            end_mm = self._deflect_point((x0 + fraction * (x1 - x0), y0 + fraction * (y1 - y0)))
            yield start_mm, end_mm, (self._phase - previous_phase) * sweep_s
            start_mm = end_mm
        self._phase %= 2

    def _deflect_point(self, point_mm: Point) -> Point:
        offset_mm = (0.5 - abs(self._phase % 2 - 1)) * self.sweep.width_mm
        x, y = point_mm
        return (x + offset_mm, y) if self.settings.sweep_axis == "x" else (x, y + offset_mm)


def expose_swath(
    workpiece: Workpiece, line: Line, settings: ScanHeadSettings, spacing_mm: float, beam: Beam
) -> float:
    """Sweep `beam` along the centre line `line`, in mm, and return the beam-on time in seconds."""
    head = SimulatedScanHead(settings)
    head.is_enabled = True
    seconds = math.dist(*line) / settings.compute_feed_mm_s(spacing_mm)
    head.expose_line(workpiece, line, seconds, beam)
    return seconds
