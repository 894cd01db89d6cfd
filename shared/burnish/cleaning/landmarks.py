"""Selects the edges by which a part is located, and the camera views that show them."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.placement import Placement
from burnish.cleaning.regions import Region
from burnish.cleaning.scanlines import Indices
from burnish.cleaning.shapes import list_polygons
from burnish.cleaning.symmetry import find_exposed_surface, iter_orientations
from burnish.cleaning.tiles import split_area
from burnish.devices.gantry import Point
from burnish.dtypes import Floats, Mask
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

MAX_VIEW_COUNT = 8
_MAX_CANDIDATE_COUNT = 300
_MIN_SAMPLE_COUNT = 8
# The maximum ratio of the part's position error to the error of one view's edges.
_MAX_ERROR_GAIN = 15
_MIN_FOUND_FRACTION = 0.75
# A longer arc of a displaced hole would still touch its expected position at one end.
_MIN_RING_SEGMENT_COUNT = 8
_MIN_RING_FRACTION = 0.76  # Seven of a small hole's eight segments.
# A contour reveals a reversed part only well below that, since an image can show false edges.
_MAX_REVEALING_FRACTION = 0.2


class Landmarks(NamedTuple):
    """Points on a part's visible edges. `segments` groups them into short runs of one edge.

    `normals` point out of the part or the fiducial. `rings` is the index of each point's closed
    contour. A point in a keep-out zone `is_optional`, since a clamp or a tape may hide it.
    """

    points_mm: Floats
    normals: Floats
    segments: Indices
    rings: Indices
    is_optional: Mask

    def select_where(self, selection: Mask | Indices) -> Landmarks:
        return Landmarks._make(array[selection] for array in self)


def get_pivot(region: Region) -> Point:
    """Return the centre of the part, about which its rotation is measured."""
    left, bottom, right, top = region.outline.bounds
    return (left + right) / 2, (bottom + top) / 2


def get_segment_length(field_mm: Point) -> float:
    """Return the length in mm of the pieces of an edge that are measured separately."""
    return min(0.4 * min(field_mm), 8)


def count_pose_parameters(region: Region) -> int:
    """Return 2 for a disc or ring, whose rotation has no effect, and 3 for any other part."""
    rotated = region.apply_placement(Placement(rotation_deg=37, pivot_mm=get_pivot(region)))
    is_invariant = all(
        abs(first.area - (first & second).area) <= 0.01 * first.length
        for first, second in (
            (getattr(region, name), getattr(rotated, name))
            for name in ("outline", "area", "fiducials", "obstacles")  # The cheapest first.
        )
    )
    return 2 if is_invariant else 3


def compute_jacobian(points_mm: Floats, normals: Floats, pivot_mm: Point) -> Floats:
    """Return each point's motion along its normal per unit of (x, y, rotation in radians)."""
    dx, dy = (points_mm - pivot_mm).T
    return np.column_stack([normals, dx * normals[:, 1] - dy * normals[:, 0]])


def compute_error_gain(region: Region, jacobian: Floats) -> float:
    """Return the largest position error within the areas per unit error in each row."""
    inverse = np.linalg.inv(jacobian.T @ jacobian + 1e-9 * np.eye(jacobian.shape[1])) @ jacobian.T
    if np.linalg.matrix_rank(jacobian, 1e-3) < jacobian.shape[1]:
        return math.inf
    x_gains, y_gains = _compute_corner_jacobians(region, jacobian.shape[1]) @ inverse
    return float(np.hypot(x_gains, y_gains).sum(axis=1).max())


def list_extreme_motions(jacobian: Floats, slack_mm: Floats) -> Floats | None:
    """Return the vertices of the set of motions that move no edge inwards by over its `slack_mm`.

    The rows of the result are (x, y) or (x, y, rotation). It is None if the set is unbounded.
    """
    from scipy.spatial import ConvexHull, QhullError  # It is slow to import.

    # The set is the polar dual of this hull, so each facet gives one vertex.
    try:
        facets = ConvexHull(-jacobian / slack_mm[:, None]).equations
    except QhullError, ValueError:
        return None
    return np.asarray(facets[:, :-1] / -facets[:, -1:]) if facets[:, -1].max() < -1e-9 else None


def compute_max_displacement(region: Region, motions: Floats) -> float:
    """Return the largest distance, in mm, by which a row of `motions` moves the areas."""
    return float(np.hypot(*(_compute_corner_jacobians(region, motions.shape[1]) @ motions.T)).max())


def has_opposed_edges(region: Region, jacobian: Floats) -> bool:
    """Return whether every motion moves some of the edges inwards (form closure).

    Otherwise a strip of the part that looks like the table is indistinguishable from a shift.
    """
    motions = list_extreme_motions(jacobian, np.ones(len(jacobian)))
    return motions is not None and compute_max_displacement(region, motions) <= _MAX_ERROR_GAIN


def _compute_corner_jacobians(region: Region, parameter_count: int) -> Floats:
    """Return the x and y motion of the areas' corners, of shape (2, n_corners, n_parameters)."""
    corners_mm, pivot_mm = shapely.get_coordinates(region.area.convex_hull), get_pivot(region)
    normals = (np.tile(axis, (len(corners_mm), 1)) for axis in np.eye(2))
    jacobians = np.array([compute_jacobian(corners_mm, rows, pivot_mm) for rows in normals])
    return jacobians[..., :parameter_count]


def sample_landmarks(region: Region, field_mm: Point) -> Landmarks:
    """Return points on the fiducials, or on the outline and holes.

    Those in keep-out zones are included only if the other edges are not opposed.
    """
    edges = shapely.orient_polygons(_select_edges(region))
    segment_mm = get_segment_length(field_mm)
    points, normals, segments, first_segment = [], [], [], 0
    for ring in shapely.get_rings(np.array(list_polygons(edges), object)):
        segment_count = max(round(ring.length / segment_mm), _MIN_RING_SEGMENT_COUNT)
        count = 2 * _MIN_SAMPLE_COUNT * segment_count
        vertices = shapely.get_coordinates(ring)
        lengths = np.r_[0, np.hypot(*np.diff(vertices, axis=0).T).cumsum()]
        positions = np.linspace(0, lengths[-1], count, endpoint=False)
        ring_points = np.column_stack([np.interp(positions, lengths, axis) for axis in vertices.T])
        tangents = np.roll(ring_points, -1, axis=0) - np.roll(ring_points, 1, axis=0)
        points.append(ring_points)
        normals.append(tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-12))
        segments.append(first_segment + np.arange(count) * segment_count // count)
        first_segment += segment_count
    rings = np.repeat(np.arange(len(points)), [len(ring_points) for ring_points in points])
    points_mm = np.concatenate(points)
    is_optional = shapely.contains_xy(region.keep_out, *points_mm.T) & (region.method == "outline")
    landmarks = Landmarks(
        points_mm, np.concatenate(normals), np.concatenate(segments), rings, is_optional
    )
    required = landmarks.select_where(~is_optional)
    jacobian = compute_jacobian(required.points_mm, required.normals, get_pivot(region))
    is_sufficient = has_opposed_edges(region, jacobian[:, : count_pose_parameters(region)])
    return required if is_sufficient else landmarks


def find_visible(
    landmarks: Landmarks, centre_mm: Point | Floats, field_mm: Point, margin_mm: float | Floats
) -> Mask:
    """Return which landmarks stay in a view if they move by `margin_mm` along their normals."""
    extent_mm = np.abs(landmarks.normals) * np.reshape(margin_mm, (-1, 1))
    distances_mm = np.abs(landmarks.points_mm - centre_mm) + extent_mm
    return np.asarray(np.all(distances_mm <= np.multiply(field_mm, 0.48), axis=1))


def plan_views(region: Region, field_mm: Point) -> list[Point]:
    """Return the centres of the images that `locate_part` needs, in the beam's coordinates.

    The list is empty for a part in a fixture. Raise `BurnishError` if images of `field_mm`
    cannot determine the part's position and rotation, or cannot detect a turned or flipped part
    on which the beam would hit a protected surface.
    """
    method = region.method
    if method == "fixture":
        return []
    landmarks, pivot_mm = sample_landmarks(region, field_mm), get_pivot(region)
    jacobian = compute_jacobian(landmarks.points_mm, landmarks.normals, pivot_mm)
    if method == "fiducials":
        views = _plan_fiducial_views(region, field_mm)
    else:
        views = _plan_outline_views(region, landmarks, jacobian, field_mm)
    is_visible = np.zeros(len(jacobian), bool)
    for centre_mm in views:
        is_visible |= find_visible(landmarks, centre_mm, field_mm, 0)
    jacobian = jacobian[is_visible, : count_pose_parameters(region)]
    is_required = is_visible & ~landmarks.is_optional
    if not (
        is_required.any()
        and compute_error_gain(region, jacobian) <= _MAX_ERROR_GAIN
        and has_opposed_edges(region, jacobian)
    ):
        raise BurnishError(
            f"the part's position and rotation cannot be determined from its {method} in images "
            f"of {field_mm[0]:g} x {field_mm[1]:g} mm. Add fiducials that are far apart, lower "
            'region.max_offset_mm and region.max_rotation_deg, or set region.locate = "fixture".',
            ReasonCode.INVALID_REGION,
        )
    if not region.settings.orientation_keyed:
        _check_orientations(region, landmarks.select_where(is_required), field_mm)
    return sorted(views, key=lambda view: math.atan2(view[1] - pivot_mm[1], view[0] - pivot_mm[0]))


def find_mismatch(
    centres_mm: Floats,
    rings: Indices,
    is_found: Mask,
    field_mm: Point,
    min_ring_fraction: float = _MIN_RING_FRACTION,
) -> Point | None:
    """Return the centre of a missing edge segment that disproves the part's shape, or None.

    A segment may be missing beside one that is found, as under a burr or a speck. Each contour
    needs `min_ring_fraction` of its segments, because rust can imitate a part of a small hole.
    """
    fractions = np.bincount(rings, is_found)[rings] / np.bincount(rings)[rings]
    missing_mm = centres_mm[~is_found]
    distances_mm = np.linalg.norm(missing_mm[:, None] - centres_mm[is_found], axis=2).min(
        axis=1, initial=math.inf
    )
    is_isolated = distances_mm > 1.2 * get_segment_length(field_mm)
    is_decisive = is_isolated | (fractions[~is_found] < min_ring_fraction)
    if is_found.mean() >= _MIN_FOUND_FRACTION and not is_decisive.any():
        return None
    x_mm, y_mm = missing_mm[np.lexsort([distances_mm, is_decisive])[-1]]
    return x_mm, y_mm


def _check_orientations(region: Region, visible: Landmarks, field_mm: Point) -> None:
    """Raise if the `visible` edges also match the part in an orientation that is harmful."""
    edges, points = _select_edges(region), shapely.points(visible.points_mm)
    _, first_indices, indices, counts = np.unique(
        visible.segments, return_index=True, return_inverse=True, return_counts=True
    )
    rings = visible.rings[first_indices]
    sums_mm = np.column_stack([np.bincount(indices, axis) for axis in visible.points_mm.T])
    for orientation in iter_orientations(region, edges):
        boundary = orientation.transform_geometry(edges.boundary)
        shapely.prepare(boundary)
        is_near = shapely.dwithin(boundary, points, 2 * region.settings.shape_tolerance_mm)
        is_found = np.bincount(indices, is_near) >= counts / 2
        if find_mismatch(
            sums_mm / counts[:, None], rings, is_found, field_mm, _MAX_REVEALING_FRACTION
        ):
            continue
        if label := find_exposed_surface(region, orientation):
            change = (
                "flipped" if orientation.is_flipped else f"turned by {orientation.angle_deg:.0f}°"
            )
            raise BurnishError(
                f"a part that is {change} cannot be detected by its {region.method}, and the beam "
                f"would then hit {label}. Add an off-centre "
                f"{'fiducial' if region.method == 'fiducials' else 'hole, or fiducials'}, or use "
                "a fixture that accepts one orientation and set region.orientation_keyed = true.",
                ReasonCode.INVALID_REGION,
            )


def _select_edges(region: Region) -> BaseGeometry:
    if region.method == "fiducials":
        if not region.list_entities("fiducials"):
            raise BurnishError(
                'region.locate is "fiducials", but there are none.', ReasonCode.INVALID_REGION
            )
        return region.fiducials
    seams = [entity for entity in region.list_entities("areas") if entity.is_seam]
    if seams and not region.list_entities("outline"):
        raise BurnishError(
            f"{seams[0].label} is a seam, whose edge is not the part's. Set region.outline or "
            'region.fiducials, or set region.locate = "fixture".',
            ReasonCode.INVALID_REGION,
        )
    return region.material


def _plan_fiducial_views(region: Region, field_mm: Point) -> list[Point]:
    views = []
    for entity in region.list_entities("fiducials"):
        left, bottom, right, top = entity.geometry.bounds
        if right - left > field_mm[0] / 2 or top - bottom > field_mm[1] / 2:
            raise BurnishError(
                f"{entity.label} is {right - left:.1f} x {top - bottom:.1f} mm, over half of the "
                f"camera's field of {field_mm[0]:g} x {field_mm[1]:g} mm.",
                ReasonCode.INVALID_REGION,
            )
        views.append(((left + right) / 2, (bottom + top) / 2))
    return views


def _plan_outline_views(
    region: Region, landmarks: Landmarks, jacobian: Floats, field_mm: Point
) -> list[Point]:
    """Choose views greedily by the determinant of the information matrix (D-optimality)."""
    settings, points_mm = region.settings, landmarks.points_mm
    margin_mm = settings.max_offset_mm + math.radians(settings.max_rotation_deg) * np.abs(
        jacobian[:, 2]
    )
    # Scale columns select opposite edges too, so that a part of another size is detected.
    relative_mm = points_mm - get_pivot(region)
    radius_mm = float(np.abs(relative_mm).max(initial=1))
    design = np.column_stack([jacobian, relative_mm * landmarks.normals])
    design[:, 2:] /= radius_mm
    is_outer = np.asarray(shapely.dwithin(region.outline.boundary, shapely.points(points_mm), 0.01))
    required_mm, is_required = points_mm[~landmarks.is_optional], ~landmarks.is_optional
    candidates = list(
        required_mm[_find_asymmetric_edges(region, required_mm, is_outer[is_required])]
    )
    required_count = len(candidates)
    for group_mm in points_mm[is_outer], points_mm[~is_outer]:
        candidates += list(group_mm[:: len(group_mm) // (_MAX_CANDIDATE_COUNT // 2) + 1])
    if min(field_mm) > radius_mm / 2:
        tiles = split_area(region.bounds, (0.8 * field_mm[0], 0.8 * field_mm[1]))
        candidates += [np.array(tile.centre_mm) for tile in tiles]
    visible = []
    for centre_mm in candidates:
        nearby = np.flatnonzero(np.abs(points_mm[:, 0] - centre_mm[0]) < field_mm[0] / 2)
        subset = landmarks.select_where(nearby)
        visible.append(nearby[find_visible(subset, centre_mm, field_mm, margin_mm[nearby])])
    information, is_new = 1e-3 * np.eye(5), np.ones(len(points_mm), bool)
    views: list[Point] = []
    for step in range(MAX_VIEW_COUNT + required_count):
        rows = [design[indices[is_new[indices]]] for indices in visible]
        scores = [
            np.linalg.slogdet(information + block.T @ block)[1]
            if len(block) >= max(_MIN_SAMPLE_COUNT, len(indices) / 2)
            else -math.inf
            for block, indices in zip(rows, visible, strict=True)
        ]
        if step >= required_count and max(scores, default=-math.inf) == -math.inf:
            break
        best = step if step < required_count else int(np.argmax(scores))
        if len(rows[best]) or not len(visible[best]):
            information += rows[best].T @ rows[best]
            is_new[visible[best]] = False
            views.append((float(candidates[best][0]), float(candidates[best][1])))
    return list(dict.fromkeys(views))


def _find_asymmetric_edges(region: Region, points_mm: Floats, is_outer: Mask) -> list[int]:
    """Return the landmarks that best reveal a part that is turned or flipped in its fixture."""
    pivot_mm, boundary = get_pivot(region), region.material.boundary
    indices = np.r_[
        np.flatnonzero(is_outer)[:: is_outer.sum() // 200 + 1],
        np.flatnonzero(~is_outer)[:: (~is_outer).sum() // 200 + 1],
    ]
    relative_mm = points_mm[indices] - pivot_mm
    selected: list[int] = []
    for axes in slice(None), slice(None, None, -1):
        for signs in (-1, -1), (-1, 1), (1, -1), (1, 1):
            mirrored = shapely.points(relative_mm[:, axes] * signs + pivot_mm)
            distances_mm = np.asarray(shapely.distance(boundary, mirrored))
            threshold_mm = 2 * region.settings.shape_tolerance_mm
            is_revealing = distances_mm > threshold_mm
            # Where most of the outline moves, any view detects it.
            is_obvious = is_revealing[is_outer[indices]].sum() > 0.7 * is_outer[indices].sum()
            if is_revealing.any() and not (is_obvious or is_revealing[selected].any()):
                selected.append(int(distances_mm.argmax()))
    return [int(indices[index]) for index in selected]
