import numpy as np
import pytest
import shapely
from shapely import affinity

from burnish.cleaning.landmarks import find_mismatch, plan_views
from burnish.cleaning.locating import locate_part
from burnish.cleaning.region_settings import RegionSettings
from burnish.cleaning.regions import build_region
from burnish.errors import BurnishError
from tools.testbed.regions import (
    compute_placement_error,
    create_placement,
    create_plate_region,
    create_strip,
    photograph_part,
    photograph_table,
)

FIELD_MM = 10, 7.5
SIZE_MM = 60, 40
DARK_TABLE = photograph_table(FIELD_MM)
FIDUCIALS = [{"centre_mm": centre_mm, "diameter_mm": 2.5} for centre_mm in [(5, 5), (55, 35)]]
DISC = {"centre_mm": (20, 20), "diameter_mm": 40}


@pytest.mark.parametrize(
    ("keys", "field_mm", "table"),
    [
        ({}, FIELD_MM, "dark"),
        ({}, (40, 30), "bright"),
        ({"fiducials": FIDUCIALS, "orientation_keyed": True}, FIELD_MM, "dark"),
    ],
)
def test_placement_is_within_stated_uncertainty(keys, field_mm, table):
    region = create_plate_region(SIZE_MM, **keys)
    truth = create_placement(region, (1.2, -0.7), 0.8)
    placed = region.apply_placement(truth)
    views = photograph_part(region, placed.material - placed.fiducials, field_mm, table=table)
    placement = locate_part(region, views, field_mm, photograph_table(field_mm, table=table))
    assert compute_placement_error(region, placement, truth) < placement.uncertainty_mm < 0.6


@pytest.mark.parametrize(
    ("change_part", "code"),
    [
        (lambda part: shapely.Polygon(), "part_not_found"),
        (lambda part: affinity.translate(part, 2.5, 0), "part_misplaced"),
        (lambda part: affinity.rotate(part, 1.4), "part_misplaced"),
        (lambda part: affinity.translate(part, 0, 8), "part_not_found"),
        (lambda part: affinity.rotate(part, 180), "part_not_found"),
        (lambda part: affinity.scale(part, 1, -1), "part_not_found"),
        (lambda part: part & shapely.box(0, 0, 158, 999), "part_not_found"),
    ],
    ids=["missing", "shifted", "rotated", "far", "reversed", "flipped", "short"],
)
def test_missing_or_misplaced_part_is_refused(change_part, code):
    region = create_plate_region(SIZE_MM)
    views = photograph_part(region, change_part(region.material), FIELD_MM, (60, 80))
    with pytest.raises(BurnishError) as raised:
        locate_part(region, views, FIELD_MM, DARK_TABLE)
    assert raised.value.code == code


def test_plain_disc_is_located_without_rotation():
    region = build_region(RegionSettings(areas=[DISC]), (100, 100))
    views = photograph_part(region, affinity.translate(region.material, 1, -1), FIELD_MM)
    assert locate_part(region, views, FIELD_MM, DARK_TABLE).offset_mm == pytest.approx(
        (1, -1), abs=0.05
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"keep_out": [{"centre_mm": (30, 20), "diameter_mm": 5}]}, "cannot be determined"),
        ({"fiducials": FIDUCIALS[:1]}, "cannot be determined"),
        ({"fiducials": [DISC]}, "fiducials.0 is 40.0 x 40.0 mm"),
        ({"locate": "fiducials"}, "there are none"),
        ({"areas": [{"seam_mm": [(0, 0), (30, 0)], "width_mm": 4}]}, "areas.0 is a seam"),
    ],
)
def test_part_that_cannot_be_located_is_refused_in_advance(keys, message):
    region = build_region(RegionSettings(**{"areas": [DISC]} | keys), (100, 100))
    with pytest.raises(BurnishError, match=message):
        plan_views(region, FIELD_MM)


def test_fixture_needs_no_images_and_has_its_tolerance():
    region = create_plate_region(locate="fixture", fixture_tolerance_mm=0.7)
    assert plan_views(region, FIELD_MM) == []
    assert locate_part(region, [], FIELD_MM, None).uncertainty_mm == 0.7


LABEL = {"name": "label", "corner_mm": (8, 8), "size_mm": (10, 6)}
PLATE = {"areas": [{"corner_mm": (0, 0), "size_mm": SIZE_MM}], "keep_out": [LABEL]}
NOTCHED = [(0, 0), (40, 0), (40, 1.5), (42, 1.5), (42, 0), (60, 0), (60, 40), (0, 40)]
OFF_CENTRE = {"centre_mm": (45, 12), "diameter_mm": 3}
BOLT_HOLES = [
    {"centre_mm": affinity.rotate(shapely.Point(35, 20), angle, (20, 20)).coords[0]}
    | {"diameter_mm": 5}
    for angle in range(10, 360, 72)
]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"holes": [{"centre_mm": (45, 20), "diameter_mm": 6}]},
        {"holes": [{"centre_mm": (12, 11), "diameter_mm": 3}]},
        {"areas": [{"polygon_mm": NOTCHED}]},
        {"fiducials": FIDUCIALS, "holes": [OFF_CENTRE]},
        {"areas": [DISC], "holes": BOLT_HOLES, "keep_out": [LABEL | {"corner_mm": (20, 20)}]},
        {"outline": PLATE["areas"], "areas": [LABEL], "keep_out": []},
    ],
    ids=["plain", "flipped", "hidden hole", "small notch", "fiducials", "flange", "partial area"],
)
def test_undetectable_reversal_needs_keyed_fixture(keys):
    region = build_region(RegionSettings(**PLATE | keys), (100, 100))
    with pytest.raises(BurnishError, match="orientation_keyed") as raised:
        plan_views(region, FIELD_MM)
    assert raised.value.code == "invalid_region"
    keyed = build_region(RegionSettings(**PLATE | keys, orientation_keyed=True), (100, 100))
    assert plan_views(keyed, FIELD_MM)


@pytest.mark.parametrize(
    "keys",
    [
        {"keep_out": []},
        {"keep_out": [LABEL | {"corner_mm": (25, 17)}]},
        {"holes": [OFF_CENTRE]},
        {"fiducials": [*FIDUCIALS, OFF_CENTRE]},
        {"areas": [{"polygon_mm": [(0, 0), (60, 0), (45, 40), (0, 40)]}]},
    ],
    ids=["no zone", "central zone", "hole", "fiducial", "outline"],
)
def test_harmless_or_detectable_reversal_is_accepted(keys):
    assert plan_views(build_region(RegionSettings(**PLATE | keys), (100, 100)), FIELD_MM)


def test_rust_does_not_replace_missing_small_hole():
    centres_mm = (39.08914518, 11.39331380), (23.35129349, 32.31605318)
    holes = [{"centre_mm": centre_mm, "diameter_mm": 2.25589221} for centre_mm in centres_mm]
    region = build_region(RegionSettings(**PLATE, holes=holes), (100, 100))
    views = photograph_part(region, affinity.rotate(region.material, 180), FIELD_MM)
    with pytest.raises(BurnishError, match="not found by its outline"):
        locate_part(region, views, FIELD_MM, DARK_TABLE)


def test_missing_segment_is_tolerated_on_outline_but_not_on_small_hole():
    centres_mm = np.array([*((3 * step, 0) for step in range(12)), (5, 5), (6, 5), (6, 6), (5, 6)])
    rings = np.repeat([0, 1], [12, 4])
    assert find_mismatch(centres_mm, rings, np.arange(16) != 3, FIELD_MM) is None
    assert find_mismatch(centres_mm, rings, np.arange(16) != 14, FIELD_MM) == (6, 6)


BRACKET = {
    "areas": [{"corner_mm": (0, 0), "size_mm": (40, 20)}],
    "keep_out": [{"corner_mm": (30, -1), "size_mm": (11, 22)}],
    "holes": [{"centre_mm": (35, 10), "diameter_mm": 4}],
    "orientation_keyed": True,
}


def locate_with_strip(keys, kind, shift_mm, table="dark", clamp=None):
    region = build_region(RegionSettings(**keys), (100, 100))
    material = shapely.union_all([region.material - region.fiducials, clamp])
    strip = create_strip(material, kind, shift_mm)
    views = photograph_part(region, material, FIELD_MM, table=table, strip=strip)
    placement = locate_part(region, views, FIELD_MM, photograph_table(FIELD_MM, table=table))
    return compute_placement_error(region, placement, create_placement(region, (0, 0), 0))


@pytest.mark.parametrize(
    ("kind", "shift_mm", "table"),
    [
        ("rust", (0.8, 0), "dark"),
        ("rust", (1.5, -1.5), "dark"),
        ("black dirt", (0.8, 0.8), "bright"),
        ("shadow", (-1.5, 0), "dark"),
    ],
)
def test_visible_strip_along_edges_and_rims_does_not_shift_placement(kind, shift_mm, table):
    assert locate_with_strip(BRACKET, kind, shift_mm, table) < 0.15


@pytest.mark.parametrize(
    ("keys", "shift_mm"),
    [
        (BRACKET, (0.7, 0)),
        (BRACKET, (1, 0)),
        (BRACKET, (2, 0)),
        (BRACKET, (0, 0.8)),
        ({"areas": [DISC]}, (0.6, 0.6)),
        (PLATE | {"fiducials": FIDUCIALS, "orientation_keyed": True}, (0, 1.2)),
    ],
)
def test_strip_that_equals_table_is_refused(keys, shift_mm):
    with pytest.raises(BurnishError) as raised:
        locate_with_strip(keys, "table-coloured dirt", shift_mm)
    assert raised.value.code == "part_not_found"


def test_clamp_must_leave_opposite_edge_visible():
    keys = BRACKET | {"holes": []}
    assert locate_with_strip(keys, "rust", (0.8, 0), clamp=shapely.box(135, 90, 150, 112)) < 0.15
    with pytest.raises(BurnishError, match="one side only"):
        locate_with_strip(keys, "rust", (0.8, 0), clamp=shapely.box(135, 90, 150, 130))


def test_edge_needs_table_beside_it():
    region = create_plate_region(SIZE_MM)
    views = photograph_part(region, region.material, FIELD_MM, table="bright")
    with pytest.raises(BurnishError, match="empty_table_mm"):
        locate_part(region, views, FIELD_MM, DARK_TABLE)
