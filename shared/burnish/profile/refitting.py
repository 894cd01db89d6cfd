"""Replaces a searched tube whose fit does not represent its surface."""

import math

import numpy as np

from burnish.dtypes import Floats
from burnish.profile.conic import fit_geometric, is_ellipse, project_points
from burnish.profile.form import MAX_DISCARDED_FRACTION
from burnish.profile.gaps import MAX_BULGE
from burnish.profile.rough_contour import fit_rough_contour
from burnish.profile.tube_search import Fit, Tube, search_fit, summarise_normals, trace_tube

_MAX_REFITS = 12
_ROUGH_DEPTH = 0.05  # As a fraction of the radius.
_MIN_SPAN_FRACTION, _MAX_PARTIAL_FRACTION = 0.85, 0.75


def refit_tube(
    x: Floats, z: Floats, tube: Tube, parameter_count: int, radii: tuple[float, float]
) -> Tube:
    """Return `tube`, or a better fit if it is partial or extrapolated. `x` is ascending."""
    fit = tube.fit
    is_representative = _is_representative(x, z, tube)
    is_unreliable = (
        not is_representative
        or tube.form.discarded_fraction > MAX_DISCARDED_FRACTION
        or tube.form.depth_bound_mm > _ROUGH_DEPTH * math.sqrt(fit.conic[4])
    )
    if (
        is_unreliable
        and tube.form.is_open
        and (rough := _find_rough_tube(x, z, fit, parameter_count))
    ):
        return rough
    if is_representative:
        return tube
    # The fit may be that of a bulge, with the tube itself traced as its form.
    form = tube.form.mask
    candidate = search_fit(x[form], z[form], parameter_count, radii)
    if is_ellipse(candidate.conic):
        inliers = np.zeros(len(x), bool)
        inliers[form] = candidate.inliers
        residual = project_points(x, z, candidate.conic)[0]
        candidate = candidate._replace(inliers=inliers, residual=residual)
        alternative = trace_tube(x, z, candidate, parameter_count)
        if alternative.form.mask[fit.inliers].mean() > 0.5 and _is_representative(
            x, z, alternative
        ):
            return alternative
    return _fit_whole_surface(x, z, tube, parameter_count)


def _find_rough_tube(x: Floats, z: Floats, partial: Fit, parameter_count: int) -> Tube | None:
    """Return the closed section that `partial` fits a part of, if there is one."""
    # The other side of a closed section would share the x range of an arc that does not overhang.
    indices = np.flatnonzero(partial.inliers)
    point_count = len(x) if partial.is_overhanging else indices[-1] + 1 - indices[0]
    if len(indices) > _MAX_PARTIAL_FRACTION * point_count:
        return None
    if not (contour := fit_rough_contour(x, z, parameter_count)):
        return None
    conic, inliers = contour
    residual = project_points(x, z, conic)[0]
    fit = partial._replace(conic=conic, inliers=inliers, residual=residual, is_overhanging=True)
    tube = trace_tube(x, z, fit, parameter_count)
    # The inliers' scatter may be form or outliers, so it can block a pass but not fail a section.
    depth_bound = max(tube.form.depth_bound_mm, float(np.ptp(residual[inliers])))
    return tube._replace(form=tube.form._replace(depth_bound_mm=depth_bound))


def _is_representative(x: Floats, z: Floats, tube: Tube) -> bool:
    """Return whether the inliers span most of the surface, so that the fit is not extrapolated."""
    fit, form = tube.fit, tube.form.mask
    if not tube.has_form:
        return True
    if fit.residual[form].max() > MAX_BULGE * math.sqrt(fit.conic[4]):
        return False
    if not tube.form.is_open:
        return True
    angle = np.arctan2(z - fit.conic[1], x - fit.conic[0])
    inlier_span, surface_span = (_measure_span(angle[m]) for m in (fit.inliers, tube.surface))
    return inlier_span >= _MIN_SPAN_FRACTION * surface_span


def _measure_span(angle: Floats) -> float:
    """Return a whole turn less the widest gap between the angles, in radians."""
    angle = np.sort(angle)
    return math.tau - float(np.diff(angle, append=angle[0] + math.tau).max())


def _fit_whole_surface(x: Floats, z: Floats, tube: Tube, parameter_count: int) -> Tube:
    """Fit the inliers and the form together, repeating while more surface joins them."""
    for _ in range(_MAX_REFITS):
        surface = tube.surface
        conic = fit_geometric(x[surface], z[surface], parameter_count)
        if not is_ellipse(conic):
            break
        offsets = project_points(x, z, conic)
        _, is_overhanging = summarise_normals(offsets[2], surface)
        fit = tube.fit._replace(
            conic=conic, inliers=surface, residual=offsets[0], is_overhanging=is_overhanging
        )
        tube = trace_tube(x, z, fit, parameter_count)
        if not tube.has_form:
            break
    return tube._replace(form=tube.form._replace(mask=tube.surface), has_form=True)
