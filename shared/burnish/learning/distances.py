"""Pairwise distances, for inference without SciPy."""

import numpy as np

from burnish.dtypes import Floats


def compute_squared_distances(rows: Floats, points: Floats) -> Floats:
    """Return the squared Euclidean distances, of shape (len(rows), len(points))."""
    squares = rows @ (-2 * points.T)
    squares += np.vecdot(rows, rows)[:, None]
    squares += np.vecdot(points, points)
    return np.maximum(squares, 0, out=squares)
