"""Focus and sharpening, from the edge spread function of the target's solid dots."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.special import ndtr

from burnish.calibration.lattice import Lattice, Points
from burnish.calibration.pattern import DotShape

Floats = NDArray[np.float64]

_NORMALS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)], np.float64)
_MAX_DOT_COUNT = 8
_BIN_PX = 0.125
_INTERQUARTILE_SIGMAS = 1.349
_MAX_HALF_WIDTH_PX = 48


def compute_half_width_px(lattice: Lattice, shape: DotShape) -> float:
    """Return the half width of the sampled edge profile, in pixels."""
    return min(shape.edge_half_width * lattice.compute_pitch_px()[1], _MAX_HALF_WIDTH_PX)


def measure_edges(
    levels: NDArray[np.generic], lattice: Lattice, dots: Points, shape: DotShape, gamma: float
) -> tuple[float, float]:
    """Return `blur_px` and `sharpening`, as `StationCalibration` defines them.

    `levels` is one channel of the image. `dots` holds the lattice points of wholly visible
    solid dots, nearest to the image centre first.
    """
    half_width_px = compute_half_width_px(lattice, shape)
    profiles = list(
        _sample_profiles(levels, lattice, dots[:_MAX_DOT_COUNT], shape, gamma, half_width_px)
    )
    parameters = np.array([half_width_px / 8, 0.0, half_width_px / 8])
    for _ in range(3):
        profiles = [(_align_edge(*profile, parameters), profile[1]) for profile in profiles]
        distances, values = (np.concatenate(array) for array in zip(*profiles, strict=True))
        parameters = _fit_edge(distances, values, parameters, half_width_px)
    distances = np.linspace(0, half_width_px, 2000)
    curve = _compute_edge(distances, parameters)
    quartile_px = np.interp(0.75, np.maximum.accumulate(curve), distances)
    return float(2 * quartile_px / _INTERQUARTILE_SIGMAS), max(float(curve.max()) - 1, 0.0)


def _compute_edge(distances: Floats, parameters: Floats) -> Floats:
    """A Gaussian edge with an unsharp mask. A negative `amount` is a lens's long tail."""
    sigma, amount, radius = parameters
    edge = ndtr(distances / sigma)
    return np.asarray(edge + amount * (edge - ndtr(distances / np.hypot(sigma, radius))))


def _sample_profiles(
    levels: NDArray[np.generic],
    lattice: Lattice,
    dots: Points,
    shape: DotShape,
    gamma: float,
    half_width_px: float,
) -> Iterator[tuple[Floats, Floats]]:
    """Yield each edge's pixels: the signed distance, and the linear level from ink 0 to paper 1."""
    half_window = int(half_width_px * 2**0.5) + 1
    for dot in dots:
        for normal in _NORMALS:
            middle, along = dot + shape.half_size * normal, shape.edge_half_width * normal[::-1]
            centre, origin, start, end = lattice.to_pixels(
                [dot, middle, middle - along, middle + along]
            )
            tangent = (end - start) / np.linalg.norm(end - start)
            outward = np.array([tangent[1], -tangent[0]])
            outward *= np.sign(outward @ (origin - centre))
            left, top = np.maximum(origin.astype(int) - half_window, 0)
            window = levels[top : top + 2 * half_window + 1, left : left + 2 * half_window + 1]
            offsets = np.indices(window.shape)[::-1].transpose(1, 2, 0) - (origin - (left, top))
            distances = offsets @ outward
            if shape.is_round:
                radius = origin - centre
                distances = np.linalg.norm(offsets + radius, axis=-1) - np.linalg.norm(radius)
            if shape.is_bright:
                distances = -distances
            inside = (np.abs(distances) <= half_width_px) & (
                np.abs(offsets @ tangent) <= half_width_px
            )
            distances, linear = distances[inside], window[inside].astype(np.float64) ** (1 / gamma)
            ink, paper = (linear[side * distances > 0.7 * half_width_px].mean() for side in (-1, 1))
            yield distances, (linear - ink) / max(paper - ink, 1e-9)


def _align_edge(distances: Floats, values: Floats, parameters: Floats) -> Floats:
    """Shift one edge onto the model, by Gauss-Newton steps of at most a pixel."""
    for _ in range(4):
        model = _compute_edge(distances, parameters)
        slope = (_compute_edge(distances + 0.05, parameters) - model) / 0.05
        distances = distances + np.clip(slope @ (values - model) / (slope @ slope + 1e-9), -1, 1)
    return distances


def _fit_edge(distances: Floats, values: Floats, initial: Floats, half_width_px: float) -> Floats:
    _, bins, counts = np.unique(
        np.rint(distances / _BIN_PX), return_inverse=True, return_counts=True
    )
    distances, values = (np.bincount(bins, array) / counts for array in (distances, values))
    # An undershoot is clipped at black, so the model is clipped at the lowest value too.
    floor, weights = min(values.min(), 0), np.sqrt(counts)

    def compute_residuals(parameters: Floats) -> Floats:
        return np.asarray(
            weights * (np.maximum(_compute_edge(distances, parameters), floor) - values)
        )

    bounds = (0.1, -0.9, 0.3), (half_width_px, 10, half_width_px / 2)
    return np.asarray(least_squares(compute_residuals, initial, bounds=bounds).x)
