"""Generated tubes with a smooth dent or bulge of known size, for tests and the benchmark."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from burnish.profile.cleaning import clean_profile
from burnish.profile.settings import TubeSettings
from burnish.sim.tube import add_outlier_runs

RADIUS_MM = 10.0
# Each maps the distance from the centre, in half widths, to a fraction of the depth.
SHAPES = {
    "gaussian": lambda t: np.exp(-((2 * t) ** 2)),
    "cosine": lambda t: np.cos(np.pi / 2 * np.minimum(t, 1)) ** 2,
    "v": lambda t: np.maximum(1 - t, 0),
    "flat": lambda t: np.clip(2 - 2 * t, 0, 1),
    "cap": lambda t: np.sqrt(np.maximum(1 - t**2, 0)),
}
_ANGLE = np.radians(np.arange(-180, 180, 0.1))  # From the top, towards +x.
VIEWS = ("scanner", "height", "arc", "closed", "heads")


@dataclass
class DentedTube:
    """Points, limits, and the generator's `parameters`."""

    x_mm: np.ndarray
    z_mm: np.ndarray
    limits: dict
    parameters: dict


def generate_tube(seed, severities=(1.03, 3.0), **overrides):
    """Return a 20 mm tube whose true value is a multiple of its limit, drawn from `severities`.

    A severity of 0 gives no dent. Diameters pass through the centre. The view `scanner` samples
    evenly in x from above, as does `height`, whose dent is vertical and not radial.
    The views `arc` and `closed` sample evenly in angle, and `heads` merges three
    overlapping arcs, shuffled. `overrides` replace drawn parameters.
    """
    random = np.random.default_rng(seed)

    def draw_log_uniform(low, high):
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    parameters = {
        "view": str(random.choice(VIEWS)),
        "shape": str(random.choice(list(SHAPES))),
        "limit": str(random.choice(["ovality", "ellipticity", "tolerance"])),
        "limit_fraction": random.uniform(0.03, 0.1),
        "sign": int(random.choice([-1, 1])),
        "width_deg": draw_log_uniform(5, 100),
        "severity": severities[0] + (severities[1] - severities[0]) * random.random() ** 2,
        "position": random.uniform(-1, 1),
        "arc_deg": random.uniform(140, 165),
        "point_count": int(draw_log_uniform(100, 4000)),
        "noise_mm": draw_log_uniform(0.003, 0.03),
        "outlier_fraction": float(random.choice([0, 0.02, 0.1])),
        "has_background": bool(random.random() < 0.5),
        "ellipticity": random.uniform(0, 0.02),
        "axis_deg": random.uniform(0, 180),
    } | overrides
    if parameters["view"] in ("closed", "heads"):
        parameters["arc_deg"] = 360
    x, z = _sample_contour(_build_contour(parameters), parameters, random)
    fraction = parameters["limit_fraction"]
    limits = {
        "ovality": {"nominal_mm": 2 * RADIUS_MM, "max_ovality": fraction},
        "ellipticity": {"max_ellipticity": fraction},
        "tolerance": {"nominal_mm": 2 * RADIUS_MM, "tolerance_mm": 2 * RADIUS_MM * fraction},
    }[parameters["limit"]]
    return DentedTube(x, z, limits, parameters)


def generate_masked_tube(seed):
    """Return a tube with 10% outliers, and a defect of 5° to 12° at up to 1.3 times the limit."""
    width_deg = np.random.default_rng([seed, 78]).uniform(5, 12)
    return generate_tube(seed, (1.03, 1.3), width_deg=width_deg, outlier_fraction=0.1)


def generate_round_bulge(seed):
    """Return a 20 mm tube from above, with a circular bulge of 8 to 19 mm that casts shadows."""
    random = np.random.default_rng([seed, 79])
    radius, height = random.uniform([0.4, 0.25], [0.95, 0.7]) * RADIUS_MM
    angle = random.uniform(-1, 1) * random.choice([0.2, 0.9])
    centre = (RADIUS_MM + height - radius) * np.exp(1j * angle)
    x = np.linspace(-1.6, 1.6, random.choice([400, 1280, 2048])) * RADIUS_MM
    z = np.full(len(x), random.choice([-RADIUS_MM, -np.inf]))
    is_visible = np.isfinite(z)
    for circle_centre, circle_radius in (0j, RADIUS_MM), (centre, radius):
        sine = np.abs(x - circle_centre.imag) / circle_radius
        top = circle_centre.real + circle_radius * np.sqrt(np.maximum(1 - sine**2, 0))
        is_nearest = (sine < 1) & (top > z)
        z[is_nearest] = top[is_nearest]
        is_visible[is_nearest] = sine[is_nearest] < np.sin(random.uniform(1.1, 1.55))
    z = np.where(is_visible, z, np.nan) + random.normal(0, random.uniform(0.003, 0.02), len(x))
    limits = {"max_ovality": 0.08, "nominal_mm": 2 * RADIUS_MM if seed % 2 else None}
    return DentedTube(x, z, limits, {"radius_mm": radius, "depth_mm": height})


def count_verdicts(tubes, method="auto"):
    """Return how many of `tubes` get each verdict."""
    return Counter(
        clean_profile(tube.x_mm, tube.z_mm, TubeSettings(method=method, **tube.limits)).verdict
        for tube in tubes
    )


def _build_contour(parameters):
    """Return the contour as z + ix at `_ANGLE`, and set the depth that gives the severity.

    A scanner cannot see far into a dent on a flank, so such a dent is moved towards the top until
    its visible part has the severity.
    """
    base = _compute_base_radius(_ANGLE, parameters) * np.exp(1j * _ANGLE)
    parameters["depth_mm"] = 0.0
    target = parameters["severity"] * parameters["limit_fraction"]
    while target:
        centre = np.radians(parameters["position"] * parameters["arc_deg"] / 2)
        distance = np.abs((_ANGLE - centre + np.pi) % (2 * np.pi) - np.pi)
        unit = SHAPES[parameters["shape"]](distance / np.radians(parameters["width_deg"] / 2))
        unit = (
            parameters["sign"] * unit * (1 if parameters["view"] == "height" else base / abs(base))
        )
        low, high = 0.0, 0.7 * RADIUS_MM
        if _compute_true_value(base + high * unit, parameters) >= target:
            for _ in range(11):
                depth = (low + high) / 2
                is_below = _compute_true_value(base + depth * unit, parameters) < target
                low, high = (depth, high) if is_below else (low, depth)
            parameters["depth_mm"] = high
            return base + high * unit
        parameters["position"] *= 0.9
        parameters["severity"] = min(parameters["severity"], 2.5)
        target = parameters["severity"] * parameters["limit_fraction"]
    return base


def _compute_base_radius(angle, parameters):
    axis = np.radians(parameters["axis_deg"])
    return RADIUS_MM * (1 + parameters["ellipticity"] / 2 * np.cos(2 * (angle - axis)))


def _compute_true_value(contour, parameters):
    """Return the limited quantity over the diameters through the visible points."""
    is_visible = np.abs(_ANGLE) <= np.radians(parameters["arc_deg"] / 2)
    points = contour[is_visible]
    if parameters["view"] == "scanner":
        # Each half of the surface occludes what lies no further out than it does.
        top, x = points.real.argmax(), points.imag
        right, left = x[top:], x[top::-1]
        points = np.r_[
            points[top:][right >= np.maximum.accumulate(right)],
            points[top::-1][left <= np.minimum.accumulate(left)],
        ]
    diameters = abs(points) + _compute_base_radius(np.angle(points), parameters)
    unscanned = 2 * _compute_base_radius(_ANGLE[~is_visible][::20], parameters)
    diameters = np.r_[diameters, unscanned]
    return {
        "ovality": np.ptp(diameters) / (2 * RADIUS_MM),
        "ellipticity": np.ptp(diameters) / diameters.max(),
        "tolerance": np.abs(diameters / (2 * RADIUS_MM) - 1).max(),
    }[parameters["limit"]]


def _sample_contour(contour, parameters, random):
    count, view = parameters["point_count"], parameters["view"]
    half_arc = np.radians(parameters["arc_deg"] / 2)
    offset = np.zeros(count)
    add_outlier_runs(
        offset,
        np.ones(count, bool),
        random,
        parameters["outlier_fraction"],
        max_run_length=min(max(count // 43, 1), 30),
    )
    if view in ("scanner", "height"):
        x, z = _sample_from_above(contour[np.abs(_ANGLE) <= half_arc], count)
        z += offset + random.normal(0, parameters["noise_mm"], count)
    else:
        sampled = np.linspace(-half_arc, half_arc, count, endpoint=view == "arc")
        if view == "heads":
            head, index = np.divmod(np.arange(count) * 3 / count, 1)
            sampled = np.radians(120 * head + 140 * index)
        distance = np.interp(sampled, _ANGLE, abs(contour), period=2 * np.pi) + offset
        points = distance * [np.sin(sampled), np.cos(sampled)]
        x, z = random.normal(points, parameters["noise_mm"])
    if parameters["has_background"]:
        side = np.linspace(0.05, 15, count // 2)
        table_x = np.r_[x.min() - side, x.max() + side]
        table_z = -RADIUS_MM * (1.6 if half_arc > 3 else random.uniform(0.4, 1))
        x = np.r_[x, table_x]
        z = np.r_[z, random.normal(table_z, parameters["noise_mm"], len(table_x))]
    order = random.permutation(len(x)) if view == "heads" else slice(None)
    return x[order], z[order]


def _sample_from_above(contour, count):
    """Return the highest point of the contour at each of `count` evenly spaced x."""
    contour_x, contour_z = contour.imag, contour.real
    x = np.linspace(contour_x.min(), contour_x.max(), count + 2)[1:-1]
    z = np.full(count, -np.inf)
    reversals = np.flatnonzero(np.diff(np.diff(contour_x) > 0)) + 1
    for first, last in zip([0, *reversals], [*reversals, len(contour) - 1], strict=True):
        order = first + np.argsort(contour_x[first : last + 1])
        z = np.fmax(z, np.interp(x, contour_x[order], contour_z[order], np.nan, np.nan))
    return x, z
