"""The shared simulated world: devices modify it, and scenes read it to render frames."""

import math
import threading
import time

from burnish.devices.gantry import Point
from burnish.devices.laser import Beam
from burnish.sim.scan_head import SimulatedScanHead, Workpiece


class Clock:
    """A simulated clock, which runs at `rate` times real time."""

    def __init__(self, rate: float = 1.0) -> None:
        self.rate = rate
        self._started_at = time.monotonic()

    def get_time(self) -> float:
        return (time.monotonic() - self._started_at) * self.rate


class OnIntervals:
    """The on-intervals of a signal, in `time.monotonic` seconds. An open one ends at infinity."""

    def __init__(self) -> None:
        self.intervals: list[tuple[float, float]] = []

    @property
    def on(self) -> bool:
        return self.last_on == math.inf

    @property
    def last_on(self) -> float:
        return self.intervals[-1][1] if self.intervals else -math.inf

    def set_state(self, on: bool) -> None:
        if on and not self.on:
            del self.intervals[:-10_000]
            self.intervals.append((time.monotonic(), math.inf))
        elif self.on and not on:
            self.intervals[-1] = (self.intervals[-1][0], time.monotonic())


class World:
    """The ground truth, which the services observe only through their devices.

    The beam is lit while the laser emits and the motion controller's output opens the gate. `seed`
    determines the parts, `rate` is the speed relative to real time, and `plate` receives the
    exposures, through `scan_head` if there is one.
    """

    def __init__(self, seed: int = 0, rate: float = 1.0, plate: Workpiece | None = None) -> None:
        self.seed = seed
        self.clock = Clock(rate)
        self.plate = plate
        self.scan_head: SimulatedScanHead | None = None
        self.recipe: str | None = None  # That of the frame being rendered.
        self.position_mm: Point = (0.0, 0.0)
        self.guide_on = False
        self.pointing_error_mm: Point = (0.0, 0.0)
        self.mark_mm: Point | None = None
        self.door_open = False
        self.emission: Beam | None = None
        self.gate_open = False
        self.emitting = OnIntervals()
        self.lit = OnIntervals()
        self.lit_s = 0.0
        self.lit_mm = 0.0
        self._lock = threading.Lock()

    def set_emission(self, emission: Beam | None) -> None:
        with self._lock:
            self.emission = emission
            self.emitting.set_state(emission is not None)
            self.lit.set_state(self.gate_open and emission is not None)

    def set_guide(self, is_on: bool) -> None:
        """Switch the guide beam. The simulated operator centres the calibration mark under it."""
        self.guide_on = is_on
        if is_on:
            (x_mm, y_mm), (error_x, error_y) = self.position_mm, self.pointing_error_mm
            self.mark_mm = x_mm + error_x, y_mm + error_y

    def set_gate(self, is_open: bool) -> None:
        with self._lock:
            self.gate_open = is_open
            self.lit.set_state(is_open and self.emission is not None)

    def move_head(self, end_mm: Point, gate_open_s: float) -> None:
        """Move the head in a straight line, with the gate open for `gate_open_s` of the move."""
        start_mm, emission = self.position_mm, self.emission
        length_mm = math.dist(start_mm, end_mm)
        if emission and gate_open_s > 0 and length_mm > 0:
            self.lit_s += gate_open_s
            self.lit_mm += length_mm
            if self.plate is not None and self.scan_head:
                self.scan_head.expose_line(self.plate, (start_mm, end_mm), gate_open_s, emission)
            elif self.plate is not None:
                self.plate.expose_segment(
                    start_mm,
                    end_mm,
                    length_mm / gate_open_s,
                    emission.energy_mj,
                    emission.frequency_khz,
                    emission.pulse_ns,
                )
        self.position_mm = end_mm
