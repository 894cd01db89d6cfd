"""Exact intersections of polygons with equally spaced lines or strips, which run along x."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.shapes import list_polygons
from burnish.dtypes import Floats

Indices = NDArray[np.intp]


class Intervals(NamedTuple):
    """Interval i runs from `starts[i]` to `ends[i]` on scanline `rows[i]`."""

    rows: Indices
    starts: Floats
    ends: Floats

    def grow_by(self, distance: float) -> Intervals:
        """Extend both ends by `distance`. A negative one drops the intervals that vanish."""
        grown = Intervals(self.rows, self.starts - distance, self.ends + distance)
        return grown.select_where(grown.ends >= grown.starts)

    def select_where(self, mask: NDArray[np.bool_]) -> Intervals:
        return Intervals(self.rows[mask], self.starts[mask], self.ends[mask])


@dataclass(frozen=True)
class Scanlines:
    """`count` lines at y = `first` + row * `pitch`. Polygons are given by `extract_edges`."""

    first: float
    pitch: float
    count: int

    def get_heights(self, rows: Indices) -> Floats:
        return self.first + rows * self.pitch

    def find_crossings(self, edges: Floats) -> Intervals:
        """Return an interval of zero length where each edge crosses each line."""
        rows, (x0, y0, x1, y1) = self._pair_edges(edges, 0)
        x = x0 + (x1 - x0) * np.clip((self.get_heights(rows) - y0) / (y1 - y0), 0, 1)
        return Intervals(rows, x, x)

    def find_interior(self, edges: Floats) -> Intervals:
        """Return where each line is inside the polygons."""
        rows, x, _ = self.find_crossings(edges)
        order = np.lexsort((x, rows))
        return Intervals(rows[order[::2]], x[order[::2]], x[order[1::2]])

    def find_contained(self, edges: Floats, half_width: float) -> Intervals:
        """Return where each strip of `half_width` is inside the polygons across its full width."""
        return subtract_intervals(self.find_interior(edges), self._find_edges(edges, half_width))

    def find_touched(self, edges: Floats, half_width: float) -> Intervals:
        """Return where any of each strip of `half_width` is inside the polygons."""
        return merge_intervals(self.find_interior(edges), self._find_edges(edges, half_width))

    def _find_edges(self, edges: Floats, half_width: float) -> Intervals:
        """Return the projection on x of the part of each edge that is within each strip."""
        rows, (x0, y0, x1, y1) = self._pair_edges(edges, half_width)
        heights, rise = self.get_heights(rows), np.maximum(y1 - y0, 1e-30)
        entry = x0 + (x1 - x0) * np.clip((heights - half_width - y0) / rise, 0, 1)
        departure = x0 + (x1 - x0) * np.clip((heights + half_width - y1) / rise + 1, 0, 1)
        return Intervals(rows, np.minimum(entry, departure), np.maximum(entry, departure))

    def _pair_edges(self, edges: Floats, half_width: float) -> tuple[Indices, Floats]:
        """Return a row and an edge for each strip that an edge meets, excluding its upper end."""
        limits = np.ceil((edges[:, :, 1] + (-half_width, half_width) - self.first) / self.pitch)
        first_rows, end_rows = limits.clip(0, self.count).astype(np.intp).T
        counts = end_rows - first_rows
        rows = np.arange(counts.sum()) + np.repeat(first_rows - counts.cumsum() + counts, counts)
        return rows, np.repeat(edges.reshape(-1, 4), counts, axis=0).T


def extract_edges(geometry: BaseGeometry) -> Floats:
    """Return the edges of `geometry`, of shape (n_edges, 2, 2), with the end of lower y first."""
    rings = shapely.get_rings(np.array(list_polygons(geometry), object))
    vertices, ring_indices = shapely.get_coordinates(rings, return_index=True)
    edges = np.stack([vertices[:-1], vertices[1:]], axis=1)[np.diff(ring_indices) == 0]
    return sort_edge_ends(edges)


def sort_edge_ends(edges: Floats) -> Floats:
    return np.where((edges[:, 0, 1] > edges[:, 1, 1])[:, None, None], edges[:, ::-1], edges)


def merge_intervals(*sets: Intervals) -> Intervals:
    """Return the union, sorted by row and start. The inputs may overlap."""
    return _sweep_intervals([(intervals, 1) for intervals in sets], 1)


def intersect_intervals(first: Intervals, second: Intervals) -> Intervals:
    """Return the intersection of two sets, each without overlaps of its own."""
    return _sweep_intervals([(first, 1), (second, 1)], 2)


def subtract_intervals(first: Intervals, second: Intervals) -> Intervals:
    """Return `first`, which has no overlaps, without `second`."""
    return _sweep_intervals([(first, 1), (second, -1)], 1)


def _sweep_intervals(weighted_sets: list[tuple[Intervals, int]], threshold: int) -> Intervals:
    """Return where the sum of the weights of the covering intervals reaches `threshold`."""
    rows, starts, ends = map(np.concatenate, zip(*(item for item, _ in weighted_sets), strict=True))
    weights = np.concatenate([np.full(len(item.rows), weight) for item, weight in weighted_sets])
    rows, positions, steps = np.r_[rows, rows], np.r_[starts, ends], np.r_[weights, -weights]
    # Increments come first at equal positions, so intervals that touch are joined.
    order = np.lexsort((-steps, positions, rows))
    changes = order[np.diff(steps[order].cumsum() >= threshold, prepend=False)]
    result = Intervals(rows[changes[::2]], positions[changes[::2]], positions[changes[1::2]])
    return result.select_where(result.ends > result.starts)
