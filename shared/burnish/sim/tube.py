"""Simulated laser-line profiles of tubes, with ground truth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats
from burnish.profile.section import Ellipse


@dataclass(frozen=True)
class Scan:
    """A profile and its truth. A point that is neither tube nor outlier is background."""

    x_mm: Floats
    z_mm: Floats
    ellipse: Ellipse
    on_tube: NDArray[np.bool_]
    outlier: NDArray[np.bool_]


def compute_upper_surface(ellipse: Ellipse, x_mm: Floats, arc_deg: float = 180) -> Floats:
    """Return z of the ellipse's upper side at `x_mm`, or NaN outside the visible `arc_deg`."""
    cosine, sine = np.cos(np.radians(ellipse.angle_deg)), np.sin(np.radians(ellipse.angle_deg))
    along, across = 4 / ellipse.major_mm**2, 4 / ellipse.minor_mm**2
    xx, zz = along * cosine**2 + across * sine**2, along * sine**2 + across * cosine**2
    xz = (along - across) * cosine * sine
    x = x_mm - ellipse.centre_x_mm
    with np.errstate(invalid="ignore"):
        facing_up = np.sqrt((xz * x) ** 2 - zz * (xx * x**2 - 1))
    z = (facing_up - xz * x) / zz
    is_visible = np.degrees(np.arctan2(np.abs(xx * x + xz * z), facing_up)) <= arc_deg / 2
    return np.where(is_visible, ellipse.centre_z_mm + z, np.nan)


def scan(
    seed: int,
    *,
    points: int = 1280,
    diameter_mm: float = 16.0,
    ellipticity: float | None = None,
    arc_deg: float = 150.0,
    tube_share: float = 1.0,
    noise_mm: float = 0.008,
    drift_mm: float = 0.0,
    outlier_fraction: float = 0.1,
    outlier_mm: tuple[float, float] = (0.1, 2.0),
    max_run_length: int = 30,
) -> Scan:
    """Return a profile of a tube from above, with its ground truth.

    Parameters
    ----------
    seed : int
        Seeds the pose, the noise and the outliers.
    points : int, default 1280
        The number of points.
    diameter_mm : float, default 16
        The mean of the major and minor diameters.
    ellipticity : float, optional
        1 - minor / major. By default it is uniform from 0 to 0.3.
    arc_deg : float, default 150
        The visible arc.
    tube_share : float, default 1
        The fraction of the line on the tube. The rest is a slotted table with clamps.
    noise_mm, drift_mm : float
        The independent and the spatially correlated height error.
    outlier_fraction : float, default 0.1
        The fraction of tube points that are outliers.
    outlier_mm : (low, high), default (0.1, 2)
        The log-uniform range of the outliers' offsets.
    max_run_length : int, default 30
        The maximum number of consecutive outliers.
    """
    rng = np.random.default_rng(seed)
    flattening = rng.uniform(0, 0.3) if ellipticity is None else ellipticity
    major = diameter_mm / (1 - flattening / 2)
    centre_x, centre_z = rng.uniform(-1, 1, 2) * diameter_mm
    ellipse = Ellipse(centre_x, centre_z, major, major * (1 - flattening), rng.uniform(-15, 15))
    fine_x = centre_x + np.linspace(-major, major, 4001) / 2
    left, right = fine_x[np.isfinite(compute_upper_surface(ellipse, fine_x, arc_deg))][[0, -1]]
    background_width = (right - left) * (1 / tube_share - 1)
    start = left - rng.uniform(0.2, 0.8) * background_width
    x = np.linspace(start, start + background_width + right - left, points + 2)[1:-1]
    z = compute_upper_surface(ellipse, x, arc_deg)
    on_tube = np.isfinite(z)
    levels = centre_z - diameter_mm * rng.choice([0.5, 0.5, 0.8, 0.2], 64)
    table = levels[((x - start) / (0.6 * diameter_mm)).astype(int) % 64]
    z = np.where(on_tube, z, table + rng.uniform(-0.05, 0.05) * (x - centre_x))
    z += rng.normal(0, noise_mm, points)
    if drift_mm:
        waves = 2 * np.pi * (x[:, None] / diameter_mm * rng.exponential(3, 24) + rng.random(24))
        z += drift_mm * np.sin(waves).sum(axis=1) / np.sqrt(12)
    outlier = add_outlier_runs(z, on_tube, rng, outlier_fraction, outlier_mm, max_run_length)
    return Scan(x, z, ellipse, on_tube & ~outlier, outlier)


def add_outlier_runs(
    z: Floats,
    mask: NDArray[np.bool_],
    rng: np.random.Generator,
    fraction: float,
    sizes_mm: tuple[float, float] = (0.1, 2.0),
    max_run_length: int = 30,
) -> NDArray[np.bool_]:
    """Offset runs of `z` in place until `fraction` of `mask` are outliers; return their mask."""
    outlier = np.zeros(len(z), bool)
    indices = np.flatnonzero(mask)
    while outlier.sum() < fraction * len(indices):
        start_index = rng.integers(len(indices))
        run = indices[start_index : start_index + rng.integers(1, max_run_length + 1)]
        if not outlier[max(run[0] - 1, 0) : run[-1] + 2].any():
            z[run] += rng.choice([-1, 1]) * np.exp(rng.uniform(*np.log(sizes_mm)))
            outlier[run] = True
    return outlier
