"""Locates a part by matching its known edges to camera images.

`pose_search` gives a coarse pose, which is refined by least squares on measured edges.

Rust, dirt or a shadow along an edge adds a false edge beside the true one. An edge of the outline
therefore counts only if the table shows just outside it, and opposite edges must confirm the
part's size, which exposes a strip that looks exactly like the table.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from burnish.cleaning.edge_measurement import (
    EdgeSegment,
    measure_view,
    prepare_view,
    resample_image,
)
from burnish.cleaning.landmarks import (
    compute_error_gain,
    compute_max_displacement,
    count_pose_parameters,
    find_mismatch,
    get_pivot,
    get_segment_length,
    has_opposed_edges,
    list_extreme_motions,
    sample_landmarks,
)
from burnish.cleaning.placement import Placement, rotate_points
from burnish.cleaning.pose_search import move_placement, search_pose
from burnish.cleaning.regions import Region
from burnish.cleaning.shapes import format_point
from burnish.cleaning.table_appearance import TableAppearance
from burnish.devices.gantry import Point
from burnish.dtypes import Floats, Mask
from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.reasons import ReasonCode

# Blur spreads a part's texture over a smooth table, which moves a measured edge outwards.
_BLUR_BIAS_PX = 0.5


def locate_part(
    region: Region,
    views: Sequence[tuple[Point, Image]],
    field_mm: Point,
    table_image: Image | None,
) -> Placement:
    """Return the part's placement, with a bound on its error.

    Parameters
    ----------
    region : Region
        The part at its nominal position.
    views : sequence of ((x, y), image)
        The images whose centres `plan_views` returned. Columns run along +x and rows along +y.
    field_mm : (width, height)
        The size of each image on the part.
    table_image : image or None
        The empty table, from the same camera. Only `locate = "outline"` reads it.

    Raises
    ------
    BurnishError
        With `part_not_found` if an edge is missing or the size differs, or `part_misplaced` if
        the part is beyond `max_offset_mm` or `max_rotation_deg`.
    """
    settings, pivot_mm = region.settings, get_pivot(region)
    if region.method == "fixture":
        return Placement(pivot_mm=pivot_mm, uncertainty_mm=settings.fixture_tolerance_mm)
    landmarks = sample_landmarks(region, field_mm)
    table = None
    if region.method == "outline":
        if table_image is None:
            raise ValueError('table_image is required with locate = "outline"')
        levels, pixel_mm = resample_image(table_image, field_mm)
        table = TableAppearance.from_levels(levels, round(get_segment_length(field_mm) / pixel_mm))
    prepared = [prepare_view(*view, field_mm, landmarks, table) for view in views]
    prepared = [view for view in prepared if len(view.landmarks.points_mm)]
    if not prepared:
        raise BurnishError("no image shows an edge of the part.", ReasonCode.PART_NOT_FOUND)
    parameter_count = count_pose_parameters(region)
    placement = search_pose(region, prepared, parameter_count)
    pixel_mm = prepared[0].pixel_mm
    search_mm = 2 * settings.shape_tolerance_mm + pixel_mm
    limit_mm = search_mm
    for _ in range(3):
        segments = [item for view in prepared for item in measure_view(view, placement, search_mm)]
        offsets_mm = np.array([item.offset_mm for item in segments])
        is_found = np.abs(offsets_mm) <= limit_mm
        jacobian = np.array([item.jacobian for item in segments])[is_found, :parameter_count]
        step = np.linalg.lstsq(jacobian, offsets_mm[is_found], rcond=1e-6)[0]
        placement, limit_mm = move_placement(placement, *step), settings.shape_tolerance_mm
    _check_segments(region, segments, is_found, field_mm)
    residuals_mm = offsets_mm[is_found] - jacobian @ step
    one_sided_error_mm = _bound_one_sided_error(region, jacobian, residuals_mm, pixel_mm)
    _check_placement(region, placement)
    edge_error_mm = max(pixel_mm / 2, float(np.sqrt(np.mean(residuals_mm**2))))
    uncertainty_mm = max(
        compute_error_gain(region, jacobian) * edge_error_mm,
        float(np.abs(residuals_mm).max()),
        one_sided_error_mm,
    )
    if uncertainty_mm > settings.max_offset_mm + settings.shape_tolerance_mm:
        raise BurnishError(
            "The visible edges do not determine the part's position. Add fiducials.",
            ReasonCode.PART_NOT_FOUND,
        )
    gain_mm = _compute_camera_gain(region, list(compress(segments, is_found)), jacobian)
    return replace(placement, uncertainty_mm=uncertainty_mm, camera_gain_mm=gain_mm)


def _compute_camera_gain(region: Region, segments: list[EdgeSegment], jacobian: Floats) -> float:
    """Return the fit's largest displacement per unit error of the camera's rotation and scale."""
    radii_mm = np.array([item.point_mm - item.view_mm for item in segments])
    edge_motions_mm = [
        np.sum(jacobian[:, :2] * motions_mm, axis=1)
        for motions_mm in (radii_mm, rotate_points(radii_mm, 90))
    ]
    motions = np.linalg.lstsq(jacobian, np.transpose(edge_motions_mm), rcond=1e-6)[0].T
    return math.hypot(*(compute_max_displacement(region, motion[None]) for motion in motions))


def _check_segments(
    region: Region, segments: list[EdgeSegment], is_found: Mask, field_mm: Point
) -> None:
    # An optional edge may be hidden, but one that shows in the wrong position counts as missing.
    is_hidden = np.array([item.is_optional and math.isnan(item.offset_mm) for item in segments])
    if not is_hidden.all():
        segments, is_found = list(compress(segments, ~is_hidden)), is_found[~is_hidden]
    centres_mm, settings = np.array([item.point_mm for item in segments]), region.settings
    rings = np.array([item.ring for item in segments])
    if mismatch_mm := find_mismatch(centres_mm, rings, is_found, field_mm):
        raise BurnishError(
            f"The part was not found by its {region.method}: {np.sum(~is_found)} of "
            f"{len(segments)} edge segments are not within {settings.shape_tolerance_mm:g} mm of "
            f"the recipe's shape, such as near {format_point(mismatch_mm)}. Check "
            f"that the correct part is loaded face up, within {settings.max_offset_mm:g} mm and "
            f"{settings.max_rotation_deg:g}° of its position, on a table that contrasts with it "
            "and looks as it does at cleaning.empty_table_mm.",
            ReasonCode.PART_NOT_FOUND,
        )


def _bound_one_sided_error(
    region: Region, jacobian: Floats, residuals_mm: Floats, pixel_mm: float
) -> float:
    """Return the position error, in mm, if edges were seen too far inside, or too far outside.

    A least-squares fit shares such an error between opposite edges, but all of it may belong to
    one. Raise if that edge would then be beyond `shape_tolerance_mm`.
    """
    if not has_opposed_edges(region, jacobian):
        raise BurnishError(
            "The part's edges were found on one side only, so dirt or a shadow along them would "
            "shift its position undetected. Uncover some of the opposite edge, add fiducials, or "
            'set region.locate = "fixture".',
            ReasonCode.PART_NOT_FOUND,
        )

    def measure_extremes(outward_mm: Floats) -> Floats:
        """Return the largest error of the position and of an edge, if edges only appear inside."""
        motions = list_extreme_motions(jacobian, np.maximum(-outward_mm, 0) + pixel_mm / 2)
        assert motions is not None  # Opposed edges bound the motion for any slack.
        edge_errors_mm = jacobian @ motions.T - outward_mm[:, None]
        return np.array([compute_max_displacement(region, motions), edge_errors_mm.max()])

    bias_mm = _BLUR_BIAS_PX * pixel_mm * (region.method == "outline")
    noise_extremes_mm = measure_extremes(np.zeros(len(jacobian)))
    error_mm, tolerance_mm = 0.0, region.settings.shape_tolerance_mm
    for sign, comparison in (1, "smaller"), (-1, "larger"):
        extremes_mm = measure_extremes(sign * (residuals_mm - bias_mm))
        displacement_mm, difference_mm = extremes_mm - noise_extremes_mm
        if difference_mm > tolerance_mm:
            raise BurnishError(
                f"By its {region.method}, the part appears {difference_mm:.2f} mm {comparison} "
                f"than the recipe's shape; region.shape_tolerance_mm is {tolerance_mm:g}. Check "
                "its size, and that no dirt or shadow lies along an edge.",
                ReasonCode.PART_NOT_FOUND,
            )
        error_mm = max(error_mm, float(displacement_mm) + pixel_mm)
    return error_mm


def _check_placement(region: Region, placement: Placement) -> None:
    settings = region.settings
    if (
        math.hypot(*placement.offset_mm) > settings.max_offset_mm
        or abs(placement.rotation_deg) > settings.max_rotation_deg
    ):
        raise BurnishError(
            f"The part is offset by {format_point(placement.offset_mm)} and rotated by "
            f"{placement.rotation_deg:.2f}°; region.max_offset_mm is {settings.max_offset_mm:g} "
            f"and region.max_rotation_deg is {settings.max_rotation_deg:g}. Reposition the part.",
            ReasonCode.PART_MISPLACED,
        )
