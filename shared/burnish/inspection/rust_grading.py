"""The rust grader with which a cell screens images before it estimates Ra."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from burnish.calibration.record import StationCalibration
from burnish.roughness.image_check import Grader
from burnish.rust.grades import GradeLimits
from burnish.rust.grading import Segmenter, grade_rust, load_segmenter, segment_by_colour


class RustSettings(Protocol):
    """The keys of `[cleaning]` that affect a rust grade."""

    @property
    def rust_model(self) -> Path | None: ...

    @property
    def grades(self) -> GradeLimits: ...


def create_cell_grader(
    settings: RustSettings | None,
    load: Callable[[Path], Segmenter] = load_segmenter,
    calibration: StationCalibration | None = None,
) -> Grader:
    """Return the cleaning job's grader, so that a tile which it passed is not refused as rusty."""
    if not settings:
        return partial(grade_rust, calibration=calibration)
    segmenter = load(settings.rust_model) if settings.rust_model else segment_by_colour
    return partial(grade_rust, segmenter=segmenter, limits=settings.grades, calibration=calibration)
