"""Centre errors from alternative scenes that would give nearly the same image."""

import math

import cv2
import numpy as np

from burnish.spot.ellipse import Ellipse
from burnish.spot.fitting import Fit
from burnish.spot.hypotheses import fit_edge, get_edge_images
from burnish.spot.model import BEAM, EDGE, GHOST, LOG_BLUR, NORMAL, OFFSET, X, Y

# Below the first radius an edge is hard to prove, and below the second it may leave no trace.
_SMALL_RADIUS_PX, _TINY_RADIUS_PX = 10, 4.5
_PLAUSIBLE_ADVANTAGE = 6  # In log-likelihood
_EDGE_SHIFT_RADII = 0.3
# One lobe of a TEM01 mode is 1.5 times as long as wide. Its node is about a radius from its centre.
_LOBE_ASPECTS, _MIN_LOBE_SKEW, _NODE_RADII = (1.18, 1.9), 0.045, 1.2
_MAX_NODE_LEVEL = 0.2


def estimate_edge_shift_px(fit: Fit, outline: Ellipse) -> float:
    """Return how far an edge that the fit has not detected may have moved a small beam."""
    if fit.has_edge or outline.radius_px >= _SMALL_RADIUS_PX:
        return 0
    is_plausible = (outline.radius_px < _TINY_RADIUS_PX and not fit.rigid) or any(
        fit_edge(fit, image, is_deep).compute_log_likelihood_ratio(fit) > _PLAUSIBLE_ADVANTAGE
        for image, is_deep in zip(get_edge_images(fit), (False, True), strict=True)
    )
    return _EDGE_SHIFT_RADII * outline.radius_px * is_plausible


def estimate_node_distance_px(fit: Fit, outline: Ellipse) -> float:
    """Return the distance to the mode's centre if the spot is shaped like one of two lobes, else 0.

    Such a lobe falls more steeply towards the node than away from it.
    """
    major_px, minor_px, angle_deg = outline.compute_axes()
    if fit.sample.template.size or not _LOBE_ASPECTS[0] < major_px / minor_px < _LOBE_ASPECTS[1]:
        return 0
    angle = math.radians(angle_deg)
    if fit.has_edge and _is_node_flank(fit, angle, minor_px / 2):
        return _NODE_RADII * minor_px / 2
    normal = np.array([-math.sin(angle), math.cos(angle)]) * fit.sample.units.length_px
    sigmas = (normal @ fit.sample.points - normal @ fit.parameters[BEAM + X : BEAM + Y + 1]) / (
        minor_px / 4
    )
    linear = fit.visible_beam.ravel() * sigmas
    cubic = linear * sigmas**2
    cubic -= linear * (cubic @ linear) / (linear @ linear + 1e-30)  # What a shift cannot explain
    skew = cubic @ fit.residuals.ravel() / (cubic @ cubic + 1e-30)
    return _NODE_RADII * minor_px / 2 if abs(skew) > _MIN_LOBE_SKEW else 0


def _is_node_flank(fit: Fit, major_angle: float, minor_radius_px: float) -> bool:
    """Return whether the fitted edge is as soft, and lies where, a lobe's steep side would."""
    edge, centre = fit.parameters[EDGE:], fit.parameters[BEAM + X : BEAM + Y + 1]
    radius = minor_radius_px / fit.sample.units.length_px
    distance = edge[OFFSET] - centre @ (math.cos(edge[NORMAL]), math.sin(edge[NORMAL]))
    is_parallel = abs(math.cos(edge[NORMAL] - major_angle)) < 0.25
    is_soft = math.exp(edge[LOG_BLUR]) > 0.1 * radius
    return bool(is_parallel and is_soft and 0.3 < distance / radius < 0.9)


def estimate_twin_distance_px(fit: Fit) -> float:
    """Return a radius that reaches both lobes if they may be separate beams, else 0.

    The lobes of one mode have a dark node between them, whereas two beams add up.
    """
    centres = [fit.parameters[lobe + X : lobe + Y + 1] for lobe in (BEAM, GHOST)]
    points = (np.linspace(centres[0], centres[1], 15) - fit.sample.points[:, 0]) / fit.sample.pitch
    intensity = np.asarray(fit.beam + fit.ghost + fit.residuals, np.float32)
    columns, rows = points.T[:, None].astype(np.float32)
    section = cv2.remap(intensity, columns, rows, cv2.INTER_LINEAR)
    if section.min() < _MAX_NODE_LEVEL * section.max():
        return 0
    return 0.55 * math.dist(*centres) * fit.sample.units.length_px
