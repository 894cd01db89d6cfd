import math

import numpy as np
import pytest
import shapely
from pydantic import ValidationError

from burnish.cleaning.placement import Placement
from burnish.cleaning.region_settings import RegionSettings, ShapeSettings
from burnish.cleaning.regions import build_region, list_rings, rasterize_geometry
from burnish.cleaning.tiles import Rectangle, split_area
from burnish.errors import BurnishError
from tools.testbed.regions import GANTRY, create_plate_region

SQUARE = {"corner_mm": (0, 0), "size_mm": (40, 40)}


def test_target_excludes_obstacles_and_required_excludes_margin():
    region = create_plate_region(edge_margin_mm=1)
    assert region.target.area == pytest.approx(20_000 - 2 * math.pi * 36 - 600, abs=1)
    assert region.required.distance(region.obstacles) == pytest.approx(1, abs=0.01)
    assert region.material.area == pytest.approx(region.target.area + 600)
    assert len(list_rings(region.target)) == 4


def test_placement_rotates_from_x_towards_y_about_pivot():
    region = build_region(None, (10, 10), (4, 2)).apply_placement(
        Placement((1, 0), 90, (10, 10), 0.2)
    )
    assert region.bounds == (9, 10, 2, 4) and region.uncertainty_mm == 0.2


def test_tiles_skip_keep_out_and_match_plain_rectangle():
    keep_out = {"corner_mm": (10, 10), "size_mm": (20, 10)}
    region = build_region(RegionSettings(areas=[SQUARE], keep_out=[keep_out]), (0, 0))
    assert len(region.split_tiles((10, 10))) == 14
    expected = split_area(Rectangle(100, 100, 18, 14), (10, 7.5))
    assert build_region(None, (100, 100), (18, 14)).split_tiles((10, 7.5)) == expected


def test_raster_matches_point_in_polygon():
    target, view = create_plate_region().target, Rectangle(90, 130, 120, 90)
    x, y = np.meshgrid(90 + (np.arange(160) + 0.5) * 0.75, 130 + (np.arange(120) + 0.5) * 0.75)
    assert np.array_equal(
        rasterize_geometry(target, view, (120, 160)), shapely.contains_xy(target, x, y)
    )
    assert not rasterize_geometry(target, Rectangle(0, 0, 5, 5), (4, 4)).any()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"keep_out": [{"name": "tag", "polygon_mm": [(0, 0), (8, 8), (8, 0), (0, 8)]}]},
            r"region.keep_out.0 \('tag'\) intersects itself at \(4, 4\) mm",
        ),
        ({"holes": [{"polygon_mm": [(0, 0), (1, 1), (2, 2)]}]}, "holes.0 encloses no area"),
        ({"areas": [{"seam_mm": [(1, 1), (1, 1)], "width_mm": 2}]}, "areas.0 is a seam of zero"),
        ({"areas": []}, "nothing to clean"),
        ({"keep_out": [SQUARE]}, "cover all of the areas"),
        ({"outline": [SQUARE | {"corner_mm": (90, 0)}]}, "areas.0 is 50.0 mm outside"),
        ({"keep_out": [SQUARE | {"corner_mm": (110, 10)}]}, "keep_out.0 is 70.0 mm outside"),
    ],
)
def test_invalid_region_names_entity(keys, message):
    with pytest.raises(BurnishError, match=message) as raised:
        build_region(RegionSettings(**{"areas": [SQUARE]} | keys), (100, 100))
    assert raised.value.code == "invalid_region"


def test_area_outside_travel_names_entity():
    circle = {"name": "boss", "centre_mm": (590, 0), "diameter_mm": 30}
    region = build_region(RegionSettings(areas=[SQUARE, circle]), (100, 100))
    with pytest.raises(BurnishError, match=r"areas.1 \('boss'\) has x = 705 mm, outside gantry"):
        region.check_travel(GANTRY)


@pytest.mark.parametrize("keys", [{}, {"centre_mm": (0, 0)}, SQUARE | {"diameter_mm": 3}])
def test_shape_needs_keys_of_exactly_one_type(keys):
    with pytest.raises(ValidationError, match="a shape needs corner_mm and size_mm, or"):
        ShapeSettings(**keys)
