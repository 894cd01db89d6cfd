from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from burnish.cleaning.cycle_time import CycleTime, estimate_imaging, estimate_strokes
from burnish.cleaning.placement import Placement
from burnish.cleaning.region_settings import RegionSettings
from burnish.cleaning.regions import build_region, rasterize_geometry
from burnish.cleaning.strokes import Head, StrokePlanner
from burnish.cleaning.tiles import Rectangle
from burnish.devices.paths import check_lines
from burnish.errors import BurnishError
from burnish.sim.plate import Plate
from tools.testbed.regions import GANTRY, create_placement, create_plate_region, simulate_strokes

FEED_MM_S = 100


def create_polygon(centre_mm, radii_mm):
    angles = np.linspace(0, 2 * np.pi, len(radii_mm), endpoint=False)
    vertices = np.column_stack([np.cos(angles), np.sin(angles)]) * np.c_[radii_mm] + centre_mm
    return {"polygon_mm": vertices.tolist()}


def generate_shapes(max_size_mm):
    point = st.tuples(st.floats(0, 50), st.floats(0, 50))
    size = st.floats(max_size_mm / 8, max_size_mm)
    return st.one_of(
        st.fixed_dictionaries({"corner_mm": point, "size_mm": st.tuples(size, size)}),
        st.fixed_dictionaries({"centre_mm": point, "diameter_mm": size}),
        st.builds(
            create_polygon, point, st.lists(size.map(lambda mm: mm / 2), min_size=3, max_size=9)
        ),
        st.fixed_dictionaries(
            {
                "seam_mm": st.lists(point, min_size=2, max_size=4),
                "width_mm": size.map(lambda mm: mm / 4),
            }
        ),
    )


@st.composite
def generate_planners(draw):
    region_settings = RegionSettings(
        areas=draw(st.lists(generate_shapes(70), min_size=1, max_size=3)),
        holes=draw(st.lists(generate_shapes(10), max_size=3)),
        keep_out=draw(st.lists(generate_shapes(16), min_size=1, max_size=3)),
        overspray_mm=draw(st.sampled_from([0, 0, 3, 30])),
    )
    try:
        region = build_region(region_settings, (100, 100))
    except BurnishError:
        assume(False)
    offset_mm = draw(st.tuples(st.floats(-2, 2), st.floats(-2, 2)))
    placement = create_placement(region, offset_mm, draw(st.floats(-5, 5)))
    region = region.apply_placement(replace(placement, uncertainty_mm=draw(st.floats(0, 0.6))))
    head = Head(
        draw(st.sampled_from([0.3, 1, 2])),
        draw(st.sampled_from([0, 0, 4, 12.5, 20])),
        draw(st.sampled_from("xy")),
    )
    return StrokePlanner(region, head, GANTRY, FEED_MM_S)


def sweep_lines(lines, head):
    """Return the shapes that the centre of the spot passes over, one for each line."""
    half_swath = np.array([head.sweep_axis == "x", head.sweep_axis == "y"]) * head.swath_mm / 2
    ends = np.reshape(lines, (-1, 2, 2))
    return shapely.convex_hull(
        shapely.multipoints(np.hstack([ends - half_swath, ends + half_swath]))
    )


def find_reachable(planner, points_mm, margin_mm):
    """Search all positions of the swath over each point, for one with `margin_mm` to spare."""
    region, head = planner.region, planner.head
    axis = np.array([head.sweep_axis == "x", head.sweep_axis == "y"])
    inside = region.area.buffer(region.settings.overspray_mm + head.spot_mm / 2 - margin_mm)
    allowed = inside - region.obstacles.buffer(planner.clearance_mm + margin_mm)
    shapely.prepare(allowed)
    is_reachable = np.zeros(len(points_mm), bool)
    for shift_mm in np.unique(np.linspace(-0.5, 0.5, 15) * head.swath_mm):
        centres = points_mm + shift_mm * axis
        is_reachable |= shapely.contains(allowed, sweep_lines(np.stack([centres] * 2, 1), head))
    return is_reachable


@settings(derandomize=True, max_examples=25, deadline=None)
@given(generate_planners(), st.floats(0.3, 1), st.integers(0, 3))
def test_strokes_avoid_obstacles_and_cover_reachable_area(planner, spacing_ratio, pass_index):
    region, head = planner.region, planner.head
    tiles = region.split_tiles((10, 7.5))
    lines = planner.plan_strokes(tiles, spacing_ratio * head.spot_mm, pass_index)
    check_lines(lines, FEED_MM_S, GANTRY)
    swept = sweep_lines(lines, head)

    error_mm = region.uncertainty_mm + region.settings.beam_tolerance_mm
    assert np.all(shapely.distance(swept, region.obstacles) >= 0.75 * head.spot_mm + error_mm)
    overspray_mm = head.spot_mm / 2 + error_mm + region.settings.overspray_mm
    assert np.all(shapely.within(swept, region.area.buffer(1.85 * overspray_mm)))

    left, bottom, right, top = region.required.bounds
    points_mm = np.random.default_rng(0).uniform((left, bottom), (right, top), (600, 2))
    points_mm = points_mm[shapely.contains_xy(region.required, *points_mm.T)]
    points = shapely.points(points_mm)
    hits, _ = shapely.STRtree(swept).query(points, "dwithin", head.spot_mm / 2 + head.step_mm / 2)
    uncovered_mm = np.delete(points_mm, hits, axis=0)
    assert not find_reachable(planner, uncovered_mm, 1.5 * head.step_mm).any()
    if not pass_index:
        assert shapely.dwithin(planner.unreachable, shapely.points(uncovered_mm), 0.01).all()
    reported_mm = points_mm[shapely.contains(planner.unreachable, points)]
    far_mm = reported_mm[find_reachable(planner, reported_mm, 1.5 * head.step_mm)]
    assert not shapely.contains_xy(planner.unreachable.buffer(-head.step_mm), *far_mm.T).any()


@pytest.mark.parametrize("pass_index", [0, 1])
def test_simulated_dose_avoids_obstacles_at_worst_placement_error(pass_index):
    region = create_plate_region((30, 20), beam_tolerance_mm=0)
    estimated = region.apply_placement(Placement(uncertainty_mm=0.3))
    plate = Plate(1, (95, 95), (40, 30))
    plate.rust_um[:] = 5
    for line in StrokePlanner(estimated, Head(1), GANTRY, 100).plan_strokes(None, 0.5, pass_index):
        plate.expose_segment(*line, 50, 10, 20, 100)
    for error_mm in (0.3, 0), (-0.21, 0.21), (0, -0.3):
        actual = region.apply_placement(Placement(error_mm))
        is_obstacle = rasterize_geometry(actual.obstacles, plate.area, plate.rust_um.shape)
        assert is_obstacle.any() and np.all(plate.rust_um[is_obstacle] == 5)
    reached = region.target - region.obstacles.buffer(1.5)
    assert np.all(plate.rust_um[rasterize_geometry(reached, plate.area, plate.rust_um.shape)] == 0)


def test_adjacent_tiles_are_joined_into_serpentine():
    region = build_region(None, (100, 100), (60, 30))
    tiles = [Rectangle(110 + 10 * column, 110, 10, 4) for column in range(3)]
    lines = StrokePlanner(region, Head(1), GANTRY, 100).plan_strokes(tiles, 1)
    ends = [(110, 140), (140, 110)] * 2
    expected = [((x0, 110.5 + row), (x1, 110.5 + row)) for row, (x0, x1) in enumerate(ends)]
    assert np.allclose(lines, expected, atol=1e-3)


def plan_repeat_passes(head):
    planner = StrokePlanner(build_region(None, (100, 100), (60, 50)), head, GANTRY, 100)
    return [planner.plan_strokes([Rectangle(110, 110, 30, 30)], 1, index) for index in range(4)]


def test_point_beam_retraces_no_line_on_repeat_passes():
    passes = plan_repeat_passes(Head(1))
    keys = [{tuple(np.sort(line, axis=0).round(2).flat) for line in lines} for lines in passes]
    assert len(set.union(*keys)) == sum(map(len, keys))


def test_second_pass_centres_swaths_on_joints_of_first():
    first, second, *_ = plan_repeat_passes(Head(1, 10))
    assert {round(y) for (_, y), _ in first} == {115, 125, 135}
    assert {round(y) for (_, y), _ in second} >= {120, 130}


def test_swaths_abut_and_low_patch_gets_one():
    planner = StrokePlanner(build_region(None, (100, 100), (60, 99)), Head(1, 20), GANTRY, 10)
    assert np.allclose(
        np.diff([line[0][1] for line in planner.plan_strokes(None, 1)]), [20] * 4, atol=0.01
    )
    assert planner.unreachable.is_empty
    assert len(planner.plan_strokes([Rectangle(110, 130, 30, 15)], 1)) == 1


@pytest.mark.parametrize("overspray_mm", [0, 0.3, 0.6, 5])
def test_slanted_edges_are_followed_with_long_strokes(overspray_mm):
    region = build_region(RegionSettings(overspray_mm=overspray_mm), (100, 100), (200, 100))
    region = region.apply_placement(create_placement(region, (0, 0), 0.6))
    assert len(StrokePlanner(region, Head(1, 21), GANTRY, 10).plan_strokes(None, 1)) < 25


def test_seam_narrower_than_swath_needs_overspray():
    def create_planner(overspray_mm):
        seam = {"seam_mm": [(0, 0), (80, 0)], "width_mm": 6}
        region = build_region(RegionSettings(areas=[seam], overspray_mm=overspray_mm), (100, 100))
        return StrokePlanner(region, Head(1, 20), GANTRY, 10)

    planner = create_planner(0)
    assert planner.plan_strokes(None, 1) == []
    assert planner.unreachable.area == pytest.approx(planner.region.required.area)
    assert create_planner(10).unreachable.is_empty


def test_diagonal_seam_is_hatched_along_its_length():
    seam = {"seam_mm": [(0, 0), (80, 80)], "width_mm": 4}
    region = build_region(RegionSettings(areas=[seam]), (100, 100))
    assert len(StrokePlanner(region, Head(1), GANTRY, 100).plan_strokes(None, 1)) < 12


def test_strip_too_short_for_run_in_is_unreachable():
    planner = StrokePlanner(build_region(None, (0, 100), (40, 10)), Head(1), GANTRY, 200, (1, 0))
    check_lines(planner.plan_strokes(None, 1), 200, GANTRY)
    assert planner.unreachable.bounds == pytest.approx((0, 100, 6.53, 110), abs=0.01)


def test_spacing_wider_than_spot_is_refused():
    with pytest.raises(BurnishError, match=r"spacing_mm is 1\.2.*stripes"):
        StrokePlanner(create_plate_region(), Head(1), GANTRY, 100).plan_strokes(None, 1.2)


def test_dark_travel_is_small_part_of_path():
    lines = np.array(
        StrokePlanner(create_plate_region(), Head(1), GANTRY, 100).plan_strokes(None, 1)
    )
    lit_mm = np.hypot(*(lines[:, 1] - lines[:, 0]).T).sum()
    assert np.hypot(*(lines[1:, 0] - lines[:-1, 1]).T).sum() < 0.05 * lit_mm


@pytest.mark.parametrize(("head", "feed_mm_s"), [(Head(1), 200), (Head(1, 8), 20)])
def test_estimate_matches_controller(head, feed_mm_s):
    region = create_plate_region((50, 30))
    lines = StrokePlanner(region, head, GANTRY, feed_mm_s).plan_strokes(None, 1)
    estimate = estimate_strokes(lines, feed_mm_s, GANTRY, (0, 0))
    total_s, lit_s = simulate_strokes(lines, feed_mm_s, GANTRY)
    assert estimate.total_s == pytest.approx(total_s, rel=0.1)
    assert estimate.beam_s == pytest.approx(lit_s, rel=0.02)


def test_imaging_estimate_separates_moves_from_captures():
    estimate = estimate_imaging([(0, 0), (100, 0)], GANTRY, 0.25) * 2 + CycleTime(beam_s=1)
    assert (estimate.beam_s, estimate.imaging_s) == (1, 1)
    assert estimate.travel_s == pytest.approx(2 * (100 / 200 + 200 / 3000))
