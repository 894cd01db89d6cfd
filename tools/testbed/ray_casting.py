"""Tubes that are ray-cast from a polygon, with shadows, repeated points and several sizes."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from burnish.profile.cleaning import clean_profile
from burnish.profile.settings import TubeSettings

VIEWS = ("parallel", "fan", "rotary", "heads")
_ANGLES = np.linspace(0, 2 * np.pi, 7200, endpoint=False)
# Each shape is 1 at 0, and 0 from 1 outwards.
_SHAPES = {
    "mollifier": lambda t: np.exp(1 - 1 / np.maximum(1 - t * t, 1e-9)),
    "quartic": lambda t: (1 - t * t) ** 2,
    "parabola": lambda t: 1 - t * t,
    "plateau": lambda t: (s := np.minimum(2 * (1 - t), 1)) ** 2 * (3 - 2 * s),
}


class ScannedTube(NamedTuple):
    x_mm: np.ndarray
    z_mm: np.ndarray
    settings: TubeSettings
    parameters: dict


def compute_limit_ratio(radius, limit, fraction):
    """Return the ratio of the measured value to its limit, for a nominal radius of 1."""
    diameters = radius[:3600] + radius[3600:]
    if limit == "tolerance":
        return np.abs(diameters - 2).max() / fraction
    return np.ptp(diameters) / (2 if limit == "ovality" else diameters.max()) / fraction


def cast_rays(contour, direction, ray_count, distance, half_arc):
    """Return the nearest hit of each ray, as a fractional index into `contour`."""
    local = contour * np.exp(1j * (np.pi / 2 - direction))
    position = local.real / (1 - local.imag / distance)
    rays = np.linspace(-1, 1, ray_count) * np.sin(half_arc) * 1.0001
    following = np.roll(position, -1)
    first = np.searchsorted(rays, np.minimum(position, following))
    counts = np.searchsorted(rays, np.maximum(position, following)) - first
    edges = np.repeat(np.arange(len(contour)), counts)
    ray = first[edges] + np.arange(len(edges)) - np.repeat(np.cumsum(counts) - counts, counts)
    hits = edges + (rays[ray] - position[edges]) / (following - position)[edges]
    order = np.lexsort((-local.imag[edges], ray))
    return hits[order][np.unique(ray[order], return_index=True)[1]]


def scan_tube(seed, severity=(1.05, 2.5), **overrides):
    """Return a scan whose defect takes the tube to `severity` times its limit; (0, 0) has none."""
    random = np.random.default_rng([seed, 77])
    parameters = {
        "view": str(random.choice(VIEWS)),
        "limit": str(random.choice(["ovality", "ellipticity", "tolerance"])),
        "fraction": random.choice([0.03, 0.05, 0.08, 0.1]),
        "diameter_mm": random.choice([6, 12, 25.4, 60, 168.3]),
        "point_count": int(random.choice([200, 320, 640, 1024, 1280, 2048])),
        "noise": np.exp(random.uniform(np.log(2e-4), np.log(3e-3))),
        "shape": str(random.choice(list(_SHAPES))),
        "width_deg": np.exp(random.uniform(np.log(5), np.log(100))),
        "sign": random.choice([-1, 1]),
        "arc_deg": random.uniform(130, 170),
        "location": random.uniform(-1, 1),
        "outlier_fraction": random.choice([0, 0, 0.01, 0.05]),
        "dropout_fraction": random.choice([0, 0, 0.02, 0.1]),
        "has_table": random.random() < 0.5,
        "has_shadow": random.random() < 0.3,
        "repeat_count": random.choice([1, 1, 1, 1, 2, 3]),
        "repeat_noise": random.choice([0, 1]),
        "is_quantised": random.random() < 0.25,
        "severity": random.uniform(*severity),
    }
    parameters |= overrides
    is_closed = parameters["view"] in ("rotary", "heads")
    half_arc = np.radians(parameters["arc_deg"]) / 2
    base = 1 + random.uniform(0, 0.25) * parameters["fraction"] * np.cos(
        2 * _ANGLES + random.uniform(0, 7)
    )
    # The peak is inside the scanned arc, and may be at its end.
    peak = np.pi / 2 + parameters["location"] * (np.pi if is_closed else half_arc - np.radians(6))
    offset = np.abs(np.angle(np.exp(1j * (_ANGLES - peak)))) / np.radians(
        parameters["width_deg"] / 2
    )
    defect = parameters["sign"] * _SHAPES[parameters["shape"]](np.minimum(offset, 1))
    low, high = 0.0, 0.9 * bool(parameters["severity"])
    for _ in range(16):
        depth = (low + high) / 2
        is_over = (
            compute_limit_ratio(base + depth * defect, parameters["limit"], parameters["fraction"])
            > parameters["severity"]
        )
        low, high = (low, depth) if is_over else (depth, high)
    radius = base + high * defect
    contour = radius * np.exp(1j * _ANGLES)
    count = parameters["point_count"]
    if parameters["view"] == "rotary":
        hits = (np.arange(count) + random.random()) * 7200 / count
        axis = np.exp(2j * np.pi * hits / 7200)
    else:
        directions = np.pi / 2 + np.arange(4 if is_closed else 1) * np.pi / 2
        distance = 12 if parameters["view"] == "fan" else np.inf
        views = [
            cast_rays(contour, direction, count // len(directions), distance, half_arc)
            for direction in directions
        ]
        hits = np.concatenate(views)
        axis = np.exp(1j * np.repeat(directions, [len(view) for view in views]))
    points = np.interp(hits, np.arange(7201), np.r_[contour, contour[0]])
    is_visible = random.random(len(points)) >= parameters["dropout_fraction"]
    if parameters["has_shadow"] and parameters["view"] != "rotary":
        # A surface at over 80° to the ray returns no light.
        normal = (-1j * (np.roll(contour, -1) - contour))[hits.astype(int) % 7200]
        is_visible &= np.abs(np.angle(normal / axis)) < np.radians(80)
    # The ratio that the scanned points show, which is less if the peak is occluded.
    visible_depth = high * np.abs(defect)[hits[is_visible].astype(int) % 7200].max()
    parameters["seen_ratio"] = compute_limit_ratio(
        base + visible_depth * defect, parameters["limit"], parameters["fraction"]
    )
    # A defect is enclosed if undeformed surface was scanned on both sides of it.
    intact = hits[is_visible][defect[hits[is_visible].astype(int) % 7200] == 0] * np.pi / 3600
    sides = np.angle(np.exp(1j * (intact - np.pi / 2))) > peak - np.pi / 2
    parameters["is_enclosed"] = bool(is_closed or 0 < sides.sum() < len(sides))
    parameters["seen_depth"] = visible_depth
    error = np.zeros(len(points))
    while np.count_nonzero(error) < parameters["outlier_fraction"] * len(points):
        start = random.integers(len(points))
        error[start : start + random.geometric(0.4)] = random.normal(0, 0.15)
    points = points + axis * error
    points, axis = points[is_visible], axis[is_visible]
    if parameters["has_table"] and not is_closed:
        table = np.arange(1.03, 2.5, 2 / count)
        points, axis = np.r_[points, table - 1j, -table - 1j], np.r_[axis, [1j] * 2 * len(table)]
    noise = random.normal(0, parameters["noise"], (parameters["repeat_count"], len(points)))
    points = (
        points + axis * (noise if parameters["repeat_noise"] else noise[[0] * len(noise)])
    ).ravel()
    points = (points + complex(*random.uniform(-5, 5, 2))) * parameters["diameter_mm"] / 2
    points = random.permutation(points) if random.random() < 0.5 else points
    x, z = points.real * random.choice([-1, 1]), points.imag * random.choice([-1, 1])
    if parameters["is_quantised"]:
        step = parameters["noise"] * parameters["diameter_mm"]
        z = np.round(z / step) * step
    limit = {f"max_{parameters['limit']}": parameters["fraction"]}
    if parameters["limit"] == "tolerance":
        limit = {"tolerance_mm": parameters["fraction"] * parameters["diameter_mm"] / 2}
    if parameters["limit"] == "tolerance" or random.random() < 0.6:
        limit["nominal_mm"] = parameters["diameter_mm"]
    return ScannedTube(x, z, TubeSettings(**limit), parameters)


def scan_narrow_defect(seed):
    """Return a scan whose defect is 5° to 12° wide. For an odd `seed`, it is on a flank."""
    random = np.random.default_rng([seed, 78])
    overrides = {"width_deg": random.uniform(5, 12)}
    if seed % 2:
        overrides["view"] = str(random.choice(VIEWS[:2]))
        overrides["location"] = random.choice([-1, 1]) * random.uniform(0.6, 1)
    return scan_tube(seed, **overrides)


def count_verdicts(tubes):
    """Return how many of the scanned `tubes` get each verdict."""
    return Counter(clean_profile(tube.x_mm, tube.z_mm, tube.settings).verdict for tube in tubes)
