"""Searches shift and rotation for the pose with the most edge contrast along a part's contour."""

import math
from dataclasses import replace

import numpy as np

from burnish.cleaning.edge_measurement import EdgeView
from burnish.cleaning.landmarks import get_pivot
from burnish.cleaning.placement import Placement
from burnish.cleaning.regions import Region
from burnish.dtypes import Floats

_BLUR_PX = 1.5
_SATURATING_CONTRAST = 0.3  # A step across an edge, relative to the image's mean level.
_SEARCH_FACTOR = 1.5  # Searching beyond the limits lets the error state the part's position.
_SEARCH_STEP_COUNT = 12
_MAX_SEARCH_SAMPLE_COUNT = 250
_ORIENTATION_COUNT = 8


def move_placement(placement: Placement, dx_mm: float, dy_mm: float, angle: float = 0) -> Placement:
    x_mm, y_mm = placement.offset_mm
    return replace(
        placement,
        offset_mm=(float(x_mm + dx_mm), float(y_mm + dy_mm)),
        rotation_deg=placement.rotation_deg + math.degrees(angle),
    )


def search_pose(region: Region, views: list[EdgeView], parameter_count: int) -> Placement:
    """Return the best pose on a grid, which is narrowed until its step is about a pixel."""
    placement = Placement(pivot_mm=get_pivot(region))
    points_mm = np.concatenate([view.landmarks.points_mm for view in views])
    radius_mm = np.hypot(*(points_mm - placement.pivot_mm).T).max()
    stride = len(points_mm) // _MAX_SEARCH_SAMPLE_COUNT + 1
    shift_mm = _SEARCH_FACTOR * region.settings.max_offset_mm
    angle = _SEARCH_FACTOR * math.radians(region.settings.max_rotation_deg) * (parameter_count - 2)
    grid = np.linspace(-1, 1, 2 * _SEARCH_STEP_COUNT + 1)
    while True:
        step_mm = max(shift_mm, angle * radius_mm) / _SEARCH_STEP_COUNT
        shifts_mm = np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2) * shift_mm
        angles = np.unique(grid * angle)
        scores = sum(
            _score_poses(view, placement, shifts_mm, angles, step_mm, stride) for view in views
        )
        angle_index, shift_index = divmod(int(np.argmax(scores)), len(shifts_mm))
        dx_mm, dy_mm = shifts_mm[shift_index]
        placement = move_placement(placement, dx_mm, dy_mm, angles[angle_index])
        if step_mm <= 3 * views[0].pixel_mm:
            return placement
        shift_mm, angle = 3 * step_mm, min(3 * step_mm / radius_mm, angle)


def _score_poses(
    view: EdgeView,
    placement: Placement,
    shifts_mm: Floats,
    angles: Floats,
    step_mm: float,
    stride: int,
) -> Floats:
    """Return the sum of the edge contrast at the landmarks, of shape (n_angles, n_shifts)."""
    along_x, along_y = view.compute_gradients(max(0.6 * step_mm / view.pixel_mm, _BLUR_PX))
    points_mm, normals = view.landmarks.points_mm[::stride], view.landmarks.normals[::stride]
    bin_angle = math.pi / _ORIENTATION_COUNT
    bins = np.round(np.arctan2(*normals.T[::-1]) / bin_angle).astype(int) % _ORIENTATION_COUNT
    used_bins, map_indices = np.unique(bins, return_inverse=True)
    # The colour structure tensor gives the gradient's norm in any direction.
    xx, xy, yy = (
        np.einsum("ijk,ijk->ij", *pair)
        for pair in ((along_x, along_x), (along_x, along_y), (along_y, along_y))
    )
    maps = []
    for direction in (used_bins * bin_angle).tolist():
        cosine, sine = math.cos(direction), math.sin(direction)
        squared = cosine**2 * xx + 2 * cosine * sine * xy + sine**2 * yy
        across, along = np.sqrt(np.maximum([squared, xx + yy - squared], 0))
        # Saturation favours a complete contour over a few strong edges, such as those of rust.
        maps.append(np.pad(np.tanh(np.maximum(across - along, 0) / _SATURATING_CONTRAST), 1))
    stack, scores = np.stack(maps), []
    for angle in angles:
        moved_mm = move_placement(placement, 0, 0, angle).transform_points(points_mm)
        pixels = np.rint(view.to_pixels(moved_mm + shifts_mm[:, None]) + 1).astype(np.intp)
        rows = pixels[..., 1].clip(0, stack.shape[1] - 1)
        columns = pixels[..., 0].clip(0, stack.shape[2] - 1)
        scores.append(stack[map_indices, rows, columns].sum(axis=1))
    return np.array(scores)
