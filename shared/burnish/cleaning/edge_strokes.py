"""Plans the strokes beside an obstacle, where a regular track is blanked across its full width.

The area is cut into narrow columns across the direction of travel. Each gap in a column gets
the permitted stroke position that covers most of it, and similar positions in consecutive columns
are joined into one stroke. A curved edge thus becomes a staircase, with one stroke per column.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from burnish.cleaning.scanlines import Intervals, Scanlines
from burnish.dtypes import Floats

_EPSILON_MM = 1e-6


@dataclass
class _Run:
    """A stroke over consecutive columns, which may lie anywhere from `low_mm` to `high_mm`."""

    first_column: int
    last_column: int
    low_mm: float
    high_mm: float
    prefers_low: bool


def fill_gaps(
    gaps: Intervals, permitted: Intervals, columns: Scanlines, half_width_mm: float
) -> Floats:
    """Return strokes along x that cover `gaps` as far as possible, of shape (n_strokes, 2, 2).

    Parameters
    ----------
    gaps, permitted : Intervals
        For each column, the sorted ranges of y that are uncovered, and that a stroke's centre
        may occupy.
    columns : Scanlines
        The columns' positions in x. Their pitch is also the tolerance in y.
    half_width_mm : float
        A stroke covers this distance to each side.
    """
    ranges = defaultdict(list)
    for column, low_mm, high_mm in zip(*(array.tolist() for array in permitted), strict=True):
        ranges[column].append((low_mm, high_mm))
    runs: list[_Run] = []
    runs_by_last_column: dict[int, list[_Run]] = defaultdict(list)
    previous_column, covered_mm = -1, 0.0
    for column, start_mm, end_mm in zip(*(array.tolist() for array in gaps), strict=True):
        if column == previous_column:
            start_mm = max(start_mm, covered_mm)
        for low_mm, high_mm, prefers_low in _cover_gap(
            start_mm, end_mm, ranges[column], half_width_mm, columns.pitch
        ):
            for run in runs_by_last_column[column - 1]:
                if run.last_column < column and low_mm <= run.high_mm and run.low_mm <= high_mm:
                    run.low_mm, run.high_mm = max(run.low_mm, low_mm), min(run.high_mm, high_mm)
                    run.last_column = column
                    break
            else:
                runs.append(run := _Run(column, column, low_mm, high_mm, prefers_low))
            runs_by_last_column[column].append(run)
            previous_column, covered_mm = column, low_mm + half_width_mm
    strokes = [
        [
            (columns.first + column * columns.pitch, run.low_mm if run.prefers_low else run.high_mm)
            for column in (run.first_column - 0.5, run.last_column + 0.5)
        ]
        for run in runs
    ]
    return np.reshape(strokes, (-1, 2, 2))


def _cover_gap(
    start_mm: float,
    end_mm: float,
    permitted: list[tuple[float, float]],
    half_width_mm: float,
    tolerance_mm: float,
) -> Iterator[tuple[float, float, bool]]:
    """Yield the range of positions of each stroke for one gap, and whether its low end is best."""
    for low_mm, high_mm in permitted:
        while max(start_mm, low_mm - half_width_mm) + _EPSILON_MM < min(
            end_mm, high_mm + half_width_mm
        ):
            if (best_mm := start_mm + half_width_mm) <= low_mm + tolerance_mm:
                yield low_mm, min(low_mm + tolerance_mm, high_mm), True
                start_mm = low_mm + half_width_mm
            else:
                best_mm = min(best_mm, high_mm)
                lowest_mm = max(best_mm - tolerance_mm, low_mm)
                yield lowest_mm, best_mm, False
                start_mm = (best_mm if best_mm == high_mm else lowest_mm) + half_width_mm
