"""Reference results and scoring, shared by the profile tests and benchmark."""

from dataclasses import dataclass

import numpy as np

from burnish.profile.cleaning import clean_profile
from burnish.profile.conic import CIRCLE, ELLIPSE, fit_geometric
from burnish.profile.lowess import smooth_lowess
from burnish.profile.section import Ellipse
from burnish.profile.settings import TubeSettings
from burnish.sim.tube import Scan, add_outlier_runs

# Each reference column's fraction of the points, robust iterations and delta.
CLEVELAND = {"cleveland_netlib": [(0.25, 0, 0), (0.25, 0, 3), (0.25, 2, 0)]}
R = {
    "test_lowess_simple": [(2 / 3, 3, 0)],
    "test_lowess_iter": [(2 / 3, 0, 0), (2 / 3, 3, 0)],
    "test_lowess_frac": [(2 / 3, 3, 0), (1 / 5, 3, 0)],
    "test_lowess_delta": [(0.1, 3, 0), (0.1, 3, 0.552), (0.1, 3, 1 + 1e-10)],
}
GANDER = Ellipse(2.6996, 3.8160, 2 * 6.5187, 2 * 3.0319, np.degrees(0.3596))


def read_columns(path, header=1):
    return np.loadtxt(path, delimiter=",", skiprows=header).T.copy()


def compute_lowess_error(data, references):
    errors = []
    for name, runs in references.items():
        x, y, *expected = read_columns(data / "profile" / "lowess" / f"{name}.csv")
        for reference, (fraction, iterations, delta) in zip(expected, runs, strict=True):
            smoothed = smooth_lowess(x, y, int(fraction * len(x) + 1e-7), iterations, delta)
            errors.append(np.abs(smoothed - reference).max())
    return max(errors)


def compute_nist_errors(data):
    """Return the largest error in centre or diameter for each NIST data set."""
    errors = []
    for path in sorted((data / "profile" / "nist-circles").glob("*.ds")):
        points, fit = np.loadtxt(path, skiprows=1), np.loadtxt(path.with_suffix(".fit"))
        in_plane = np.abs(fit[3:6]) < 0.5
        circle = Ellipse.from_conic(fit_geometric(*points[:, in_plane].T.copy(), CIRCLE))
        errors.append(np.abs(np.subtract(circle[:3], [*fit[:3][in_plane], fit[6]])).max())
    return errors


def compute_gander_error(data):
    """Return the largest error in centre, semi-axes or angle (in radians)."""
    ellipse = Ellipse.from_conic(
        fit_geometric(*read_columns(data / "profile/gander/points.csv"), ELLIPSE)
    )
    return np.abs(np.subtract(ellipse, GANDER) * (1, 1, 0.5, 0.5, np.pi / 180)).max()


@dataclass
class TubeScore:
    outliers_removed: float
    inliers_removed: float
    diameter_error_mm: float
    coverage: np.ndarray  # Of major, minor and ellipticity.
    refused: int


def score_tubes(scans, settings=None):
    outliers, inliers, errors, covered, refused = [], [], [], [], 0
    for scan in scans:
        section = clean_profile(scan.x_mm, scan.z_mm, settings or TubeSettings())
        if not (measurement := section.measurement):
            refused += 1
            continue
        outliers += list(~section.surface_mask[scan.outlier])
        inliers += list(~section.surface_mask[scan.on_tube])
        true = scan.ellipse
        errors += [
            measurement.ellipse.major_mm - true.major_mm,
            measurement.ellipse.minor_mm - true.minor_mm,
        ]
        truths = true.major_mm, true.minor_mm, true.ellipticity
        intervals = measurement.major_mm, measurement.minor_mm, measurement.ellipticity
        covered.append([i.low <= t <= i.high for i, t in zip(intervals, truths, strict=True)])
    means = np.mean(outliers or [1]), np.mean(inliers), np.abs(errors).mean(), np.mean(covered, 0)
    return TubeScore(*means, refused)


@dataclass
class SphereScore:
    label_accuracy: float
    radius_error_mm: float
    failed: int
    round_coverage: float


def score_spheres(paths):
    accuracies, errors, failed, covers_round = [], [], 0, []
    for path in paths:
        x, z, label = read_columns(path, header=0)
        circle = clean_profile(x, z, TubeSettings(shape="circle"))
        labelled = Ellipse.from_conic(fit_geometric(x[label == 1], z[label == 1], CIRCLE))
        accuracies.append(np.mean(circle.surface_mask == (label == 1)))
        errors.append(abs(circle.measurement.ellipse.major_mm - labelled.major_mm) / 2)
        ellipse = clean_profile(x, z, TubeSettings(max_ellipticity=0.08))
        failed += ellipse.verdict == "fail"
        covers_round.append(
            bool(ellipse.measurement) and ellipse.measurement.ellipticity.low <= 0.005
        )
    return SphereScore(np.mean(accuracies), np.mean(errors), failed, np.mean(covers_round))


def generate_contour(seed, arc_deg, points=1280):
    """Return an evenly sampled arc with 8 µm isotropic noise and outlier runs of 0.1 to 2 mm."""
    random = np.random.default_rng(seed)
    major = random.uniform(8, 80)
    ellipse = Ellipse(0, 0, major, major * random.uniform(0.6, 1), random.uniform(-30, 30))
    angle = np.radians(90 + arc_deg * np.linspace(0.5, -0.5, points, endpoint=False))
    position = (ellipse.major_mm * np.cos(angle) + 1j * ellipse.minor_mm * np.sin(angle)) / 2
    normal = ellipse.minor_mm * np.cos(angle) + 1j * ellipse.major_mm * np.sin(angle)
    offset, mask = np.zeros(points), np.ones(points, bool)
    outlier = add_outlier_runs(offset, mask, random, 0.1, max_run_length=min(30, points // 16))
    position = (position + offset * normal / abs(normal)) * np.exp(
        1j * np.radians(ellipse.angle_deg)
    )
    x, z = random.normal([position.real, position.imag], 0.008)
    return Scan(x, z, ellipse, ~outlier, outlier)


def generate_deformed_tube(seed, form, arc_deg):
    """Return x and z of a non-elliptical 20 mm tube whose true ovality is 10% to 20%."""
    random = np.random.default_rng(seed)
    depth, centre, width = random.uniform((2, -0.5, 0.2), (3, 0.5, 0.4))
    angle = np.radians(arc_deg) * np.linspace(-0.5, 0.5, 1000, endpoint=False)
    hump = depth * np.exp(-(((angle - centre) / width) ** 2))
    radius = {
        "dent": 10 - hump,
        "bulge": 10 + hump,
        "flat": 1 / np.maximum(0.1, np.cos(angle - centre) / (10 - depth)),
        "crushed": np.full(len(angle), 9.0),
    }[form]
    sides = depth / 2 * np.tanh(40 * np.sin(angle)) * (form == "crushed")
    return radius * np.sin(angle) + sides, random.normal(radius * np.cos(angle), 0.008)


def count_deformed_passes(seeds):
    """Return the number of deformed tubes that pass an 8% limit, and the number tested."""
    limits = TubeSettings(nominal_mm=20, max_ovality=0.08)
    verdicts = [
        clean_profile(*generate_deformed_tube(seed, form, arc_deg), limits).verdict
        for seed in seeds
        for form in ("dent", "bulge", "flat", "crushed")
        for arc_deg in (150, 360)
    ]
    return verdicts.count("pass"), len(verdicts)


def generate_freeform(seed, points=1280, outlier_fraction=0.1):
    """Return x, z, an outlier mask and a near-step mask for a sine with five steps or corners."""
    random = np.random.default_rng(seed)
    x = np.linspace(0, 40, points)
    z = random.random() * np.sin(x / 3) + random.normal(0, 0.008, points)
    is_near_step = np.zeros(points, bool)
    for position in random.choice(np.arange(3, 38, 4), 5, replace=False):
        if random.random() < 0.6:
            z += (x > position) * random.uniform(0.5, 3) * random.choice([-1, 1])
            is_near_step |= np.abs(x - position) < 1
        else:
            z += np.maximum(x - position, 0) * random.uniform(-1, 1)
    return x, z, add_outlier_runs(z, np.ones(points, bool), random, outlier_fraction), is_near_step
