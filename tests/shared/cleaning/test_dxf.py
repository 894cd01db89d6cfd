import math

import ezdxf
import pytest
import shapely

from burnish.cleaning.region_settings import RegionSettings
from burnish.cleaning.regions import build_region
from burnish.errors import BurnishError

SQUARE = [(0, 0), (40, 0), (40, 40), (0, 40)]
KEEP_OUT = {"layer": "Keep-Out"}


@pytest.fixture
def document():
    document = ezdxf.new(units=ezdxf.units.MM)
    document.modelspace().add_lwpolyline(SQUARE, close=True, dxfattribs={"layer": "CLEAN"})
    return document


@pytest.fixture
def read_region(tmp_path):
    def read(document, file_format="asc", **keys):
        document.saveas(tmp_path / "part.dxf", fmt=file_format)
        return build_region(RegionSettings(dxf=tmp_path / "part.dxf", **keys), (0, 0))

    return read


@pytest.mark.parametrize("file_format", ["asc", "bin"])
def test_single_layer_in_inches_joins_lines_and_arcs_and_nests_holes(read_region, file_format):
    document = ezdxf.new(units=ezdxf.units.IN)
    space = document.modelspace()
    space.add_line((0, 1), (2, 1))
    space.add_arc((0, 0), 1, 90, 270)
    for _ in range(2):  # Exporters often write an entity twice.
        space.add_line((0, -1), (2, -1))
        space.add_circle((1, 0), 0.25)
    space.add_arc((2, 0), 1, -90, 90)
    space.add_text("PN-100")
    region = read_region(document, file_format)
    assert region.area.area == pytest.approx((4 + math.pi) * 25.4**2, rel=1e-3)
    assert region.holes.area == pytest.approx(math.pi * 6.35**2, rel=3e-3)


def test_layers_blocks_hatches_and_seams(document, read_region):
    space = document.modelspace()
    document.blocks.new("BOLT").add_circle((0, 0), 1)
    space.add_blockref("BOLT", (10, 10), {"layer": "hole", "xscale": 2, "yscale": -2}).grid(
        (1, 2), (0, 10)
    )
    hatch = space.add_hatch(dxfattribs=KEEP_OUT)
    hatch.paths.add_polyline_path([(30, 30), (35, 30), (35, 35), (30, 35)])
    space.add_line((50, 0), (50, 30), {"layer": "SEAMS"})
    space.add_line((0, -9), (9, -9), {"layer": "Notes"})
    region = read_region(document, dxf_ignored_layers=["NOTES"], dxf_seam_width_mm=4)
    assert region.holes.bounds == pytest.approx((8, 8, 22, 12), abs=0.01)
    assert region.keep_out.bounds == (30, 30, 35, 35)
    assert region.area.area == pytest.approx(1600 + 120 + 4 * math.pi, abs=0.1)


@pytest.mark.parametrize(
    ("add_entity", "message"),
    [
        (
            lambda space: space.add_lwpolyline([(1, 1), (5, 1), (5, 5)], dxfattribs=KEEP_OUT),
            r"is open at \(1, 1\)",
        ),
        (
            lambda space: space.add_lwpolyline(
                [(0, 0), (8, 8), (8, 0), (0, 8)], close=True, dxfattribs=KEEP_OUT
            ),
            r"intersects itself at \(4, 4\)",
        ),
        (lambda space: space.add_circle((5, 5), 2, {"layer": "KEPOUT"}), "unknown layer"),
        (lambda space: space.add_line((1, 1), (5, 5), {"layer": "SEAMS"}), "has no width"),
        (lambda space: space.add_region(KEEP_OUT), "is not supported"),
        (lambda space: space.add_line((1, 1, 0), (5, 5, 3), KEEP_OUT), "not parallel"),
        (lambda space: space.add_circle((5, 5), 1e9, KEEP_OUT), "coordinate beyond"),
    ],
)
def test_invalid_entity_is_named(document, read_region, add_entity, message):
    entity = add_entity(document.modelspace())
    if entity.dxftype() == "REGION":
        entity.sab = b"solid"  # ezdxf does not save an empty one.
    with pytest.raises(BurnishError, match=message) as raised:
        read_region(document)
    assert f"part.dxf: {entity.dxftype()} #{entity.dxf.handle} on layer" in str(raised.value)
    assert raised.value.code == "invalid_region"


def test_missing_units_are_refused(document, read_region, tmp_path):
    document.units = 0
    with pytest.raises(BurnishError, match="has no units"):
        read_region(document)
    path = tmp_path / "bare.dxf"
    path.write_text("0\nSECTION\n2\nENTITIES\n0\nCIRCLE\n10\n5\n20\n5\n40\n3\n0\nENDSEC\n0\nEOF\n")
    with pytest.raises(BurnishError, match="has no units"):
        build_region(RegionSettings(dxf=path), (0, 0))


@pytest.mark.parametrize(
    "content", [None, b"", b"%PDF-1.7\n", b"0\nSECTION\n2\nENTITIES\n0\nLINE\n"]
)
def test_unreadable_file_is_named(tmp_path, content):
    path = tmp_path / "part.dxf"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(BurnishError, match=r"part\.dxf") as raised:
        build_region(RegionSettings(dxf=path), (0, 0))
    assert raised.value.code == "unreadable_file"


def test_mirrored_extrusion_bulges_and_dimensions(document, read_region):
    space = document.modelspace()
    mirrored = KEEP_OUT | {"extrusion": (0, 0, -1)}
    space.add_lwpolyline([(-10, 10, 1), (-20, 10, 0)], "xyb", close=True, dxfattribs=mirrored)
    space.add_linear_dim((0, -5), (0, 0), (40, 0)).render()
    document.layers.add("Keep-Out").freeze()
    assert read_region(document).keep_out.bounds == pytest.approx((10, 10, 20, 15), abs=0.02)


@pytest.mark.parametrize("degree", [2, 3, 5])
def test_spline_is_within_chord_tolerance(document, read_region, degree):
    points = [(5, 5), (35, 5), (35, 6), (35, 35), (34, 35), (20, 15), (5, 35), (5, 34), (5, 5)]
    spline = document.modelspace().add_rational_spline(
        points, [1, 9, 1, 9, 1, 1, 9, 1, 1], degree, dxfattribs=KEEP_OUT
    )
    exact = shapely.points([point.vec2 for point in spline.construction_tool().approximate(300)])
    assert shapely.distance(read_region(document).keep_out.boundary, exact).max() < 0.02


def test_invisible_entity_is_not_cleaned(document, read_region):
    block = document.blocks.new("VARIANTS")  # A dynamic block hides its other states this way.
    block.add_circle((60, 20), 5, {"invisible": 1})
    document.modelspace().add_blockref("VARIANTS", (0, 0), {"layer": "CLEAN"})
    assert read_region(document).area.area == pytest.approx(1600)


def test_external_reference_is_refused(document, read_region):
    document.add_xref_def("zones.dwg", "ZONES")
    document.modelspace().add_blockref("ZONES", (0, 0), KEEP_OUT)
    with pytest.raises(BurnishError, match=r"INSERT #\w+ .* external reference"):
        read_region(document)
    assert read_region(document, dxf_ignored_layers=["Keep-Out"]).keep_out.is_empty


def test_width_of_legacy_polyline_is_part_of_keep_out_zone(document, read_region):
    attributes = KEEP_OUT | {"default_start_width": 4, "default_end_width": 4}
    points = [(10, 10), (20, 10), (20, 20), (10, 20)]
    document.modelspace().add_polyline2d(points, close=True, dxfattribs=attributes)
    assert read_region(document).keep_out.bounds == pytest.approx((8, 8, 22, 22), abs=0.02)


def test_hatch_follows_its_spline_edge(document, read_region):
    points, weights = [(5, 5), (35, 5), (35, 35), (5, 35), (5, 5)], [1, 3, 1, 3, 1]
    spline = ezdxf.math.BSpline(points, order=3, weights=weights)
    hatch = document.modelspace().add_hatch(dxfattribs=KEEP_OUT)
    hatch.paths.add_edge_path().add_spline(
        control_points=points, knot_values=spline.knots(), weights=weights, degree=2
    )
    exact = shapely.points([point.vec2 for point in spline.approximate(300)])
    assert shapely.distance(read_region(document).keep_out.boundary, exact).max() < 0.02
