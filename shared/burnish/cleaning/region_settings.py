"""The `region` table of a cleaning recipe. Every service reads it, so it imports no geometry."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from burnish.settings import CellPath, ConfigModel

MAX_COORDINATE_MM = 100_000
MIN_LENGTH_MM = 0.05

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_MM, le=MAX_COORDINATE_MM)]
Length = Annotated[float, Field(ge=MIN_LENGTH_MM, le=MAX_COORDINATE_MM)]
Vertex = tuple[Coordinate, Coordinate]

_KEY_SETS = (
    ("corner_mm", "size_mm"),
    ("centre_mm", "diameter_mm"),
    ("polygon_mm",),
    ("seam_mm", "width_mm"),
)


class ShapeSettings(ConfigModel):
    """A rectangle, circle, polygon or seam, in mm from the recipe's `origin_mm`."""

    name: str | None = Field(None, min_length=1, max_length=60)
    """Identifies the shape in error messages."""
    corner_mm: Vertex | None = None
    """A rectangle's corner of minimum x and y."""
    size_mm: tuple[Length, Length] | None = None
    """A rectangle's width and height."""
    centre_mm: Vertex | None = None
    """A circle's centre."""
    diameter_mm: Length | None = None
    """A circle's diameter."""
    polygon_mm: tuple[Vertex, ...] | None = Field(None, min_length=3)
    """A polygon's vertices, in order. The last is joined to the first."""
    seam_mm: tuple[Vertex, ...] | None = Field(None, min_length=2)
    """The vertices of a seam's centre line, in order."""
    width_mm: Length | None = None
    """A seam's full width."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        given = tuple(key for keys in _KEY_SETS for key in keys if getattr(self, key) is not None)
        if given not in _KEY_SETS:
            expected = ", or ".join(" and ".join(keys) for keys in _KEY_SETS)
            raise ValueError(f"a shape needs {expected}; got {' and '.join(given) or 'none'}")
        return self


class RegionSettings(ConfigModel):
    """The shape to clean, what the beam must avoid, and how the part is located."""

    areas: tuple[ShapeSettings, ...] = ()
    """The shapes to clean, in addition to the recipe's `size_mm`."""
    holes: tuple[ShapeSettings, ...] = ()
    """Openings in the part. The beam stays out of them, and the camera checks their position."""
    keep_out: tuple[ShapeSettings, ...] = ()
    """Zones that the beam must not touch, such as a label, a thread or a clamp."""
    outline: tuple[ShapeSettings, ...] = ()
    """The part's outer edge. By default, it is the edge of the areas."""
    fiducials: tuple[ShapeSettings, ...] = ()
    """Two or more circular marks or holes, each at most half as wide as the camera's field."""
    dxf: CellPath | None = None
    """A DXF file with more shapes, on layers CLEAN, SEAMS, HOLES, KEEP_OUT, OUTLINE, FIDUCIALS.

    In a drawing with one layer of another name, outer contours are areas and inner ones holes.
    """
    dxf_ignored_layers: tuple[str, ...] = ()
    """DXF layers to skip. A curve on any other unknown layer is an error."""
    dxf_seam_width_mm: Length | None = None
    """The width, in mm, of each curve on layer SEAMS that has no polyline width of its own."""
    locate: Literal["auto", "fiducials", "outline", "fixture"] = "auto"
    """How the part is located: `auto` uses the fiducials if there are any, else the outline.

    With `fixture`, the camera does not check the part's position.
    """
    orientation_keyed: bool = False
    """Declares that the fixture accepts the part in one orientation only.

    Otherwise a recipe is refused if the camera cannot detect a turned or flipped part, and the
    beam would then hit a keep-out zone, a hole or a surface outside the areas.
    """
    max_offset_mm: float = Field(2.0, gt=0, le=100)
    """A part whose centre is further than this from its nominal position is refused, in mm."""
    max_rotation_deg: float = Field(1.0, gt=0, le=10)
    """A part that is rotated by more than this is refused, in degrees."""
    shape_tolerance_mm: float = Field(0.5, gt=0, le=2)
    """A part with an edge further than this from the recipe's shape is refused, in mm."""
    fixture_tolerance_mm: float = Field(0.5, ge=0, le=20)
    """With `locate = "fixture"`, the maximum position error of any point of the part, in mm."""
    beam_tolerance_mm: float = Field(0.25, ge=0, le=20)
    """The maximum error of the beam's position relative to the camera's, in mm.

    It is added to the clearance from holes and keep-out zones.
    """
    overspray_mm: float = Field(0.0, ge=0, le=200)
    """How much further than one spot the beam may pass outside the areas, in mm.

    A scan head needs it for an area that is narrower than its swath.
    """
    edge_margin_mm: float = Field(0.0, ge=0, le=50)
    """The width of the band around holes and keep-out zones that need not be clean, in mm."""
