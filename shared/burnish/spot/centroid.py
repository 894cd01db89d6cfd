"""The intensity centroid of a beam that one lobe cannot model: a ring or higher-order mode."""

import math

import numpy as np

from burnish.spot.ellipse import Ellipse
from burnish.spot.frame import Frame
from burnish.spot.result import Spot

_APERTURE = 1.6  # In radii. A wider aperture adds more ghosts and background than beam.


def measure_centroid(frame: Frame, rough: Ellipse, saturation_level: float | None) -> Spot | None:
    """Return the spot from moments in an iterated aperture, or None if it is only clutter."""
    half_size = 2.2 * max(rough.half_extent_px)
    window = frame.extract_window(
        frame.get_box(rough.x_px, rough.y_px, half_size, half_size),
        half_size / 30,
        saturation_level,
    )
    x, y = (axis.ravel() for axis in np.meshgrid(window.x_px.astype(float), window.y_px))
    values, points = window.values.ravel(), np.array([x, y])
    plane = np.array([np.ones_like(x), x - rough.x_px, y - rough.y_px])
    is_background = rough.compute_squared_distance(x, y) > _APERTURE**2
    for _ in range(2):
        if np.count_nonzero(is_background) < 20:
            return None
        basis = plane[:, is_background]
        intensity = (
            values - np.linalg.lstsq(basis @ basis.T, basis @ values[is_background])[0] @ plane
        )
        background_noise = float(intensity[is_background].std())
        is_background &= np.abs(intensity) <= 2 * background_noise
    if intensity.max() < 8 * background_noise:
        return None

    outline = rough
    for _ in range(4):
        radii = np.sqrt(outline.compute_squared_distance(x, y))
        aperture = np.clip((_APERTURE - radii) * 4 + 0.5, 0, 1)
        energy = np.maximum(intensity - background_noise, 0) * aperture
        if np.count_nonzero(energy) < 9:
            return None
        centre = points @ energy / energy.sum()
        offsets = points - centre[:, None]
        outline = Ellipse(
            centre[0].item(), centre[1].item(), 4 * (offsets * energy) @ offsets.T / energy.sum()
        )

    bright_px2 = np.count_nonzero(energy > 0.2 * energy.max()) * window.bin_px**2
    if bright_px2 < 0.3 * math.pi * outline.radius_px**2:  # Crossed scratches, or scattered specks
        return None

    # The uncertainty combines noise with sensitivity to the background threshold.
    core = np.maximum(energy - 0.03 * energy.max(), 0)
    threshold_error = float(np.linalg.norm(offsets @ core) / core.sum())
    noise = background_noise * np.linalg.norm(offsets * aperture) / energy.sum()
    # The clipped energy may be anywhere among the saturated bins.
    clipping_error = math.sqrt(
        (offsets**2).sum(axis=0) @ (energy * window.clipped.ravel()) / energy.sum()
    )
    grid = energy.reshape(window.values.shape).astype(np.float32)
    border_level = max(grid[[0, -1]].max(), grid[:, [0, -1]].max()) / grid.max()
    peak = window.find_peak(grid, outline.radius_px)
    return outline.to_spot(
        uncertainty_px=math.hypot(1.75 * threshold_error, 3.5 * noise, clipping_error),
        peak_x_px=float(peak[0]),
        peak_y_px=float(peak[1]),
        complete=bool(border_level < 0.1),
        saturated=bool(window.clipped.any()),
        visible_fraction=1.0,
        centring="centroid",
    )
