"""Divides a region into tracks: parallel bands, each of which one swath of a scan head covers.

A track needs one swath for each separate piece of it at each position along the feed, so an
obstacle inside a track costs two swaths that mostly expose the adjacent tracks again. The total
swath length is a constant plus the length of the tracks' boundaries within the region. The
boundaries that minimise it are a shortest path, and they tend to touch or cross the obstacles.
"""

import numpy as np
import shapely

from burnish.cleaning.scanlines import Scanlines, extract_edges
from burnish.cleaning.strokes import StrokePlanner
from burnish.cleaning.tiles import count_segments
from burnish.dtypes import Floats

_STEP_MM = 0.05
_MAX_POSITION_COUNT = 4000
# Costs relative to the region's length along the feed: of one more track, and of the squared
# share of the swath that a track fills. The latter equalises tracks where obstacles do not matter.
_TRACK_COST, _WIDTH_COST = 0.1, 0.02
_MIN_WIDTH_PER_SWATH = 0.2
# A boundary through an obstacle interrupts both tracks, which costs as much as this length.
_CROSSING_COST_MM = 5


def plan_track_edges(planner: StrokePlanner) -> Floats:
    """Return the tracks' ascending boundaries along the sweep axis, in mm, of shape (n + 1,).

    The first and the last are the bounds of the region.
    """
    region, head = planner.region, planner.head
    axis = int(head.sweep_axis == "y")
    first_mm, extent_mm = region.bounds[axis], region.bounds.size_mm[axis]
    # The outer tracks' swaths also overrun the region's edge.
    max_outer_mm = max(head.swath_mm - planner.overrun_mm, head.swath_mm / 2)
    count = count_segments(extent_mm, max_outer_mm)
    step_count = min(count_segments(extent_mm, _STEP_MM), _MAX_POSITION_COUNT)
    step_mm = extent_mm / step_count
    if count == 1 or region.obstacles.is_empty or step_mm > head.swath_mm / 20:
        return np.linspace(first_mm, first_mm + extent_mm, count + 1)

    required, excluded = (
        extract_edges(shapely.transform(shape, lambda points: points[:, :: 1 if axis else -1]))
        for shape in (region.required, planner.exclusion_zone)
    )
    positions = Scanlines(first_mm, step_mm, step_count + 1)
    # The dose falls to half at a swath's edge, so a boundary keeps this far from required area.
    rows, starts_mm, ends_mm = positions.find_touched(required, head.spot_mm / 4)
    crossing_counts = np.bincount(positions.find_interior(excluded).rows, minlength=positions.count)
    lengths_mm = np.bincount(rows, ends_mm - starts_mm, positions.count)
    lengths_mm = lengths_mm + _CROSSING_COST_MM * crossing_counts
    max_step = head.swath_mm / step_mm
    indices = _find_shortest_path(
        lengths_mm / region.bounds.size_mm[1 - axis] + _TRACK_COST,
        range(int(_MIN_WIDTH_PER_SWATH * max_step), int(max_step) + 1),
        int(max_outer_mm / step_mm),
    )
    return np.asarray(first_mm + step_mm * np.array(indices))


def _find_shortest_path(node_costs: Floats, steps: range, max_outer_step: int) -> list[int]:
    """Return the cheapest ascending indices from the first node to the last.

    They differ by one of `steps`, and by at most `max_outer_step` at either end.
    """
    last = len(node_costs) - 1
    totals, predecessors = np.full(last + 1, np.inf), np.zeros(last + 1, int)
    totals[0], allowed_steps = 0, np.array(steps)
    for node in range(steps.start, last + 1):
        sizes = allowed_steps[allowed_steps <= node]
        sizes = sizes[(sizes <= max_outer_step) | ((sizes < node) & (node < last))]
        candidates = totals[node - sizes] + _WIDTH_COST * (sizes / steps.stop) ** 2
        best = candidates.argmin()
        totals[node], predecessors[node] = candidates[best] + node_costs[node], node - sizes[best]
    path = [last]
    while path[-1]:
        path.append(int(predecessors[path[-1]]))
    return path[::-1]
