import numpy as np
import pytest
import shapely

from burnish.cleaning.layout import create_tiles, group_by_view
from burnish.cleaning.loop import group_by_patch
from burnish.cleaning.region_settings import RegionSettings
from burnish.cleaning.regions import build_region
from burnish.cleaning.strokes import Head, StrokePlanner
from burnish.cleaning.tracks import plan_track_edges
from tools.testbed.regions import GANTRY, create_placement, create_plate_region


def create_planner(sweep_axis="y", size_mm=(200, 100), label_y_mm=44):
    """A plate with a label of 24 x 12 mm. With `sweep_axis` x, both are transposed."""
    order = slice(None, None, 1 if sweep_axis == "y" else -1)
    label = {"corner_mm": (88, label_y_mm)[order], "size_mm": (24, 12)[order]}
    settings = RegionSettings(keep_out=[label], edge_margin_mm=2, overspray_mm=2)
    region = build_region(settings, (100, 100), size_mm[order])
    return StrokePlanner(region, Head(1, 22, sweep_axis), GANTRY, 10)


def plan_tracks(planner, tiles):
    tracks = {}
    for tile in tiles:
        tracks.setdefault(tile.patch[0], []).append(tile.area)
    return [line for areas in tracks.values() for line in planner.plan_strokes(areas, 0.1)]


@pytest.mark.parametrize("sweep_axis", "xy")
def test_no_swath_is_added_beside_an_obstacle(sweep_axis):
    planner = create_planner(sweep_axis)
    lines = plan_tracks(planner, create_tiles(planner, (10, 7.5)))
    # Five tracks, less the label's width. Equal tracks need two more swaths along the label.
    assert np.abs(np.diff(lines, axis=1)).sum() < 5 * 202 - 20
    assert (planner.region.required - planner.compute_footprint(lines)).area < 0.1


@pytest.mark.parametrize(("height_mm", "label_y_mm"), [(22, 5), (43, 0.5), (61, 30), (137, 71)])
def test_tiles_partition_tracks_that_fit_the_swath_and_the_fields(height_mm, label_y_mm):
    planner = create_planner("y", (120, height_mm), label_y_mm)
    widths_mm = np.diff(plan_track_edges(planner))
    assert widths_mm.sum() == pytest.approx(height_mm) and widths_mm.min() > 4
    assert widths_mm.max() <= 22 + 1e-9 and widths_mm[[0, -1]].max() <= 22 - planner.overrun_mm
    tiles = create_tiles(planner, (10, 7.5))
    union = shapely.union_all([tile.box for tile in tiles])
    assert union.area == pytest.approx(sum(tile.box.area for tile in tiles))
    assert (planner.region.required - union).area < 1
    assert np.all(np.array([tile.area.size_mm for tile in tiles]) <= np.add((10, 7.5), 1e-9))
    views = group_by_view(tiles, (36, 27))
    assert sorted(tile.number for _, group in views for tile in group) == [t.number for t in tiles]
    for (x, y), group in views:
        field = shapely.box(x - 18, y - 13.5, x + 18, y + 13.5).buffer(1e-6)
        assert all(field.covers(tile.box) for tile in group)


def test_swath_on_the_outer_edge_ends_at_its_own_tiles():
    planner = create_planner()
    tiles = group_by_patch(create_tiles(planner, (10, 7.5)))[0, 3]
    (((x0, _), (x1, _)),) = planner.plan_strokes([tile.area for tile in tiles], 0.1)
    assert sorted((x0, x1)) == pytest.approx((130, 140), abs=0.01)


@pytest.mark.parametrize("rotation_deg", [-7 / 30, 1 / 30, 4 / 30])
def test_edge_margin_that_touches_outline_gives_valid_tiles(rotation_deg):
    keep_out = [{"corner_mm": corner_mm, "size_mm": (4, 8)} for corner_mm in ((54, 30), (2, 2))]
    region = create_plate_region((60, 40), holes=[], keep_out=keep_out, edge_margin_mm=2)
    region = region.apply_placement(create_placement(region, (0.3, 0.1), rotation_deg))
    tiles = create_tiles(StrokePlanner(region, Head(1, 22), GANTRY, 5), (10, 7.5))
    total_mm2 = sum(tile.graded_mm2 * (1 + tile.edge_band_fraction) for tile in tiles)
    assert total_mm2 == pytest.approx(region.required.area, abs=2)
