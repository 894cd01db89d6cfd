"""Orders and directs parallel strokes to shorten the dark travel between them."""

import numpy as np

from burnish.cleaning.scanlines import Indices, Intervals
from burnish.dtypes import Floats

_MAX_OPTIMISED_CHAIN_COUNT = 1500
_MAX_SWEEP_COUNT = 4


def link_strokes(strokes: Intervals) -> list[Indices]:
    """Split sorted `strokes` into chains that can each be run as one serpentine.

    A stroke continues the chain of the previous row if the two overlap only each other. This is
    the boustrophedon cell decomposition.
    """
    rows, starts, ends = strokes
    if not len(rows):
        return []
    span = float(ends.max() - starts.min()) + 1
    start_keys, end_keys = rows * span + starts, rows * span + ends

    def find_overlaps(row_step: int) -> tuple[Indices, Indices]:
        first = np.searchsorted(end_keys, start_keys + row_step * span)
        return first, np.searchsorted(start_keys, end_keys + row_step * span) - first

    (previous, previous_counts), (_, next_counts) = find_overlaps(-1), find_overlaps(1)
    indices = np.arange(len(rows))
    roots = np.where((previous_counts == 1) & (next_counts[previous] == 1), previous, indices)
    while not np.array_equal(roots, roots[roots]):
        roots = roots[roots]
    order = np.argsort(roots, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(roots[order])) + 1)


def order_chains(chains: list[Floats], start_mm: Floats) -> Floats:
    """Return the strokes of all `chains` in running order, of shape (n_strokes, 2, 2).

    Each chain has shape (n, 2, 2), with its strokes in one direction. The tour is built by
    nearest neighbour, over the four corners at which a chain can start, and improved by 2-opt.
    """
    if not chains:
        return np.empty((0, 2, 2))
    corners = np.array([chain[[0, -1]].reshape(4, 2) for chain in chains]) @ (1, 1j)
    position, tour = complex(*start_mm), []
    for _ in chains:
        index, corner = divmod(int(np.abs(corners - position).argmin()), 4)
        corners[index] = np.inf
        strokes = chains[index][:: -1 if corner >= 2 else 1].copy()
        reversed_rows = slice(1 - corner % 2, None, 2)
        strokes[reversed_rows] = strokes[reversed_rows, ::-1]
        tour.append(strokes)
        position = complex(*strokes[-1, 1])
    if len(tour) <= _MAX_OPTIMISED_CHAIN_COUNT:
        tour = _improve_tour(tour, complex(*start_mm))
    return np.concatenate(tour)


def _improve_tour(tour: list[Floats], start: complex) -> list[Floats]:
    """Apply 2-opt: reverse each run of chains whose reversal shortens the open tour."""
    ends = np.array([(strokes[0, 0], strokes[-1, 1]) for strokes in tour]) @ (1, 1j)
    # Each chain has two nodes, its entry and its exit, so a reversal also swaps those.
    points, nodes = ends.ravel(), np.arange(2 * len(tour))
    for _ in range(_MAX_SWEEP_COUNT):
        is_improved = False
        for first in range(0, len(points), 2):
            before, entry = points[first - 1] if first else start, points[first]
            exits, following = points[first + 1 :: 2], points[first + 2 :: 2]
            gains = abs(before - entry) - np.abs(before - exits)
            gains[:-1] += np.abs(exits[:-1] - following) - np.abs(entry - following)
            if gains.max() > 1e-6:
                run = slice(first, first + 2 * int(gains.argmax()) + 2)
                points[run], nodes[run], is_improved = points[run][::-1], nodes[run][::-1], True
        if not is_improved:
            break
    return [tour[node // 2][::-1, ::-1] if node % 2 else tour[node // 2] for node in nodes[::2]]
