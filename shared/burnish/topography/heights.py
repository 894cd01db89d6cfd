"""A measured profile or map, on a regular grid."""

import math
from dataclasses import dataclass

import numpy as np

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.topography.measurand import Standard


@dataclass(frozen=True)
class InstrumentSettings:
    """The evaluation settings in an instrument's file. They are the defaults for that file.

    A `cutoff_mm` of 0 means no filter. If `is_filtered`, the heights are the roughness profile.
    `range_mm` is the evaluated part of a profile, from its first point. If
    `has_reference_line`, zero height is the mean line unless a form or a filter is applied.
    """

    cutoff_mm: float | None = None
    short_cutoff_um: float | None = None
    standard: Standard | None = None
    section_count: int | None = None
    range_mm: tuple[float, float] | None = None
    is_filtered: bool = False
    has_reference_line: bool = False


@dataclass(frozen=True, eq=False)
class Topography:
    """Heights on a regular grid.

    Attributes
    ----------
    heights_um : array of shape (n_points,) or (n_rows, n_columns)
        A profile or a map. NaN marks an unmeasured point.
    step_x_um : float
        The sampling interval along a profile, or between columns.
    step_y_um : float, optional
        The interval between rows, by default `step_x_um`.
    settings : InstrumentSettings
    warnings : tuple of str
        The assumptions made in reading the file.
    """

    heights_um: Floats
    step_x_um: float
    step_y_um: float | None = None
    settings: InstrumentSettings = InstrumentSettings()
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        heights = np.ma.filled(np.ma.asarray(self.heights_um, np.float64), np.nan)
        if heights.ndim not in (1, 2) or heights.size < 2:
            raise BurnishError(
                "heights_um: expected shape (n_points,) or (n_rows, n_columns) with at least 2 "
                f"points, but received {heights.shape}"
            )
        if heights.ndim == 2 and heights.shape[1] == 1:
            object.__setattr__(self, "step_x_um", self.step_y_um or self.step_x_um)
        object.__setattr__(self, "heights_um", heights.squeeze())
        if not all(math.isfinite(step) and step > 0 for step in self.steps_um):
            raise BurnishError(
                f"the sampling interval is {self.steps_um[::-1]} µm, but must be positive. "
                "Calibrate the instrument's lateral scale, and export the file again."
            )

    @property
    def steps_um(self) -> tuple[float, ...]:
        """The sampling interval along each axis of `heights_um`."""
        step_y_um = self.step_x_um if self.step_y_um is None else self.step_y_um
        return (float(step_y_um), float(self.step_x_um))[-self.heights_um.ndim :]

    @property
    def lengths_mm(self) -> tuple[float, ...]:
        """The extent along each axis of `heights_um`."""
        pairs = zip(self.heights_um.shape, self.steps_um, strict=True)
        return tuple(count * step / 1000 for count, step in pairs)
