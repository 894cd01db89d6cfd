"""Exposure- and rotation-invariant texture features at six scales.

Each level of a Gaussian pyramid is sampled on a regular lattice. The 3 x 3 neighbourhood of a
sample gives the gradient and the Hessian of the intensity, of which only the rotation invariants
are used. Every feature is a ratio of means, over the image or over one tile.

Importing numba would double the start-up time of a command, so this uses a few large NumPy
operations instead.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from burnish.dtypes import Floats, Floats32, Grey

GRID = 4
LEVELS = 6
_TILE_COUNT = GRID * GRID
_TILED_LEVELS = range(1, 4)
_MAX_SAMPLE_COUNT = 60_000
_EPSILON = 1e-3  # Grey levels. Keeps the ratios of a blank frame finite.

# Scharr's weights and the nine-point Laplacian are the 3 x 3 stencils nearest to isotropic.
# The Laplacian is six times too large, so that every weight is exact and a flat area gives zero.
_STENCILS = np.array(
    [
        [0, 0, 0, 0, 1, 0, 0, 0, 0],
        np.divide([-3, 0, 3, -10, 0, 10, -3, 0, 3], 32),
        np.divide([-3, -10, -3, 0, 0, 0, 3, 10, 3], 32),
        [-1, -4, -1, -4, 20, -4, -1, -4, -1],
        [0, -1, 0, 1, 0, 1, 0, -1, 0],
        [0.5, 0, -0.5, 0, 0, 0, -0.5, 0, 0.5],
    ],
    np.float32,
)


def compute_multiscale(grey: Grey) -> dict[str, float]:
    """Return the `multiscale.*` features, and the `picture.*` statistics for input validation."""
    return _get_image_features(_compute_texture(grey)) | _compute_image_statistics(grey)


def compute_tile_features(grey: Grey) -> dict[str, float]:
    """Return `compute_multiscale`, and each tile's texture at 2 to 8 px, in row-major order."""
    texture = _compute_texture(grey)
    features = _get_image_features(texture) | _compute_image_statistics(grey)
    for level in _TILED_LEVELS:
        for measure, values in texture.items():
            for tiled in values[level : level + 1, 1:].tolist():
                features.update(zip(_list_tile_names(measure, level), tiled, strict=True))
    return features


@cache
def _list_tile_names(measure: str, level: int) -> list[str]:
    return [f"tiles.{tile}.{measure}_{2**level}px" for tile in range(_TILE_COUNT)]


def _get_image_features(texture: dict[str, Floats]) -> dict[str, float]:
    by_level = np.array(list(texture.values()))[..., 0].T.tolist()
    return {
        f"multiscale.{measure}_{2**level}px": value
        for level, values in enumerate(by_level)
        for measure, value in zip(texture, values, strict=True)
    }


def _iter_pyramid(level: NDArray[Any]) -> Iterator[NDArray[Any]]:
    yield level
    for _ in range(LEVELS - 1):
        if min(level.shape) < 4 * (GRID + 2):
            return
        yield (level := cv2.pyrDown(level).astype(np.float32, copy=False))


def _compute_lattice(level: NDArray[Any]) -> tuple[slice, slice]:
    """Return a centred lattice, equal in each tile. An odd step avoids JPEG and Bayer grids."""
    step = math.ceil(math.sqrt(level.size / _MAX_SAMPLE_COUNT)) | 1
    step = min(step, (min(level.shape) - 2) // GRID)

    def compute_slice(side: int) -> slice:
        span = ((side - 2) // step // GRID * GRID - 1) * step + 1
        return slice((side - span) // 2, (side - span) // 2 + span, step)

    return compute_slice(level.shape[0]), compute_slice(level.shape[1])


def _get_neighbourhoods(level: NDArray[Any]) -> NDArray[Any]:
    """Return a view indexed by the row and column of the neighbour, the tile and the sample."""
    rows, columns = _compute_lattice(level)
    centres = level[rows, columns]
    (height, width), (down, right) = (side // GRID for side in centres.shape), centres.strides
    return as_strided(
        level[rows.start - 1 :, columns.start - 1 :],
        (3, 3, GRID, GRID, height, width),
        (*level.strides, height * down, width * right, down, right),
    )


def _compute_tile_means(level: NDArray[Any]) -> dict[str, Floats32]:
    """Return the mean of each local measure over each tile."""
    neighbourhoods = _get_neighbourhoods(level)
    count = math.prod(neighbourhoods.shape[-2:])
    # One buffer, which the allocator reuses. Separate arrays would be unmapped after each image,
    # and the page faults would cost more than the arithmetic.
    block = np.empty((9 + len(_STENCILS), _TILE_COUNT, count), np.float32)
    block[:9].reshape(neighbourhoods.shape)[:] = neighbourhoods
    np.matmul(_STENCILS, block[:9].swapaxes(0, 1), out=block[9:].swapaxes(0, 1))
    intensity, dx, dy, laplacian, dxx_minus_dyy, two_dxy = block[9:]
    slope, anisotropy = (
        np.sqrt(dx * dx + dy * dy),
        np.sqrt(dxx_minus_dyy * dxx_minus_dyy + two_dxy * two_dxy),
    )
    curvature, ones = np.abs(laplacian), np.ones(count, np.float32)
    total_intensity, dx2, dy2 = np.vecdot(intensity, ones), np.vecdot(dx, dx), np.vecdot(dy, dy)
    intensity -= total_intensity[:, None] / count
    return {
        "light": total_intensity / count,
        "spread": np.sqrt(np.vecdot(intensity, intensity) / count),
        "slope": np.vecdot(slope, ones) / count,
        "slope2": (dx2 + dy2) / count,
        "lay": np.hypot(dx2 - dy2, 2 * np.vecdot(dx, dy)) / count,
        "glare": np.vecdot(slope, intensity) / count,
        "bulge": np.vecdot(curvature, ones) / (6 * count),
        "bulge2": np.vecdot(laplacian, laplacian) / (36 * count),
        "signed2": np.vecdot(laplacian, curvature) / (36 * count),
        "bend": np.vecdot(anisotropy, ones) / count,
    }


def _compute_texture(grey: Grey) -> dict[str, Floats]:
    """Return exposure-invariant ratios, of shape (levels, 1 + tiles). Column 0 is the image."""
    levels = [_compute_tile_means(level) for level in _iter_pyramid(grey)]
    table = np.array([list(level.values()) for level in levels], np.float64).swapaxes(0, 1)
    mean = dict(zip(levels[0], np.dstack([table.mean(axis=-1), table]), strict=True))
    intensity, slope, curvature, std, anisotropy = (
        mean[name] + _EPSILON for name in ("light", "slope", "bulge", "spread", "bend")
    )
    slope2, curvature2 = mean["slope2"] + _EPSILON**2, mean["bulge2"] + _EPSILON**2
    return {
        "contrast": np.log(std / intensity),
        "slope": np.log(slope / intensity),
        "curvature": np.log(curvature / intensity),
        "slope_sparsity": np.log(slope2 / slope**2),
        "curvature_sparsity": np.log(curvature2 / curvature**2),
        "skew": mean["signed2"] / curvature2,
        "ridges": np.log(anisotropy / curvature),
        "lay": mean["lay"] / slope2,
        "glare": mean["glare"] / (slope * std),
    }


def _compute_image_statistics(grey: Grey) -> dict[str, float]:
    samples = np.ascontiguousarray(grey[_compute_lattice(grey)])
    return {
        "picture.width_px": grey.shape[1],
        "picture.height_px": grey.shape[0],
        "picture.brightness": cv2.mean(samples)[0],
        "picture.white_share": int(np.count_nonzero(samples >= 250)) / samples.size,
    }
