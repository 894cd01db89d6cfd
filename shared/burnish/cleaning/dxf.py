"""Reads the shapes of a region from the model space of a DXF file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import ezdxf.path
import ezdxf.units
import numpy as np
import shapely
from ezdxf.entities.dxfgfx import DXFGraphic
from ezdxf.entities.hatch import Hatch
from ezdxf.entities.insert import Insert
from ezdxf.entities.lwpolyline import LWPolyline
from ezdxf.entities.polyline import Polyline
from ezdxf.entities.spline import Spline
from ezdxf.enums import InsertUnits
from ezdxf.filemanagement import dxf_file_info, readfile
from ezdxf.lldxf.const import DXF12
from ezdxf.lldxf.validator import is_binary_dxf_file

from burnish.cleaning.region_settings import MAX_COORDINATE_MM, RegionSettings
from burnish.cleaning.shapes import (
    CHORD_TOLERANCE_MM,
    Entity,
    Role,
    create_polygon,
    create_seam,
    format_point,
    grow_geometry,
)
from burnish.dtypes import Floats
from burnish.errors import BurnishError, format_quoted
from burnish.reasons import ReasonCode

MAX_GAP_MM = 0.02
MAX_ENTITY_COUNT = 50_000
_HATCH_LINES_PER_CONTROL_POINT = 100

_ROLES: dict[str, Role] = {
    "CLEAN": "areas",
    "SEAMS": "areas",
    "HOLES": "holes",
    "KEEPOUT": "keep_out",
    "OUTLINE": "outline",
    "FIDUCIALS": "fiducials",
}
_CURVE_TYPES = {"LINE", "ARC", "CIRCLE", "ELLIPSE", "SPLINE", "LWPOLYLINE", "POLYLINE", "HATCH"}
_ANNOTATION_TYPES = {
    *("TEXT", "MTEXT", "ATTDEF", "ATTRIB", "POINT", "XLINE", "RAY", "VIEWPORT", "TOLERANCE"),
    *("DIMENSION", "ARC_DIMENSION", "LEADER", "MLEADER", "MULTILEADER"),
}


class _Curve(NamedTuple):
    label: str
    vertices_mm: Floats
    width_mm: float

    @property
    def is_closed(self) -> bool:
        return bool(np.linalg.norm(self.vertices_mm[0] - self.vertices_mm[-1]) <= MAX_GAP_MM)


def read_dxf(path: Path, settings: RegionSettings) -> list[Entity]:
    """Return the polygons of a drawing, in mm. Raise `BurnishError`, naming the faulty entity.

    Lines, arcs and splines are joined into contours where their ends are within `MAX_GAP_MM`.
    """
    try:
        layers = _read_layers(path, settings)
    except BurnishError:
        raise
    except Exception as error:  # ezdxf raises many built-in types for a corrupt file.
        cause = isinstance(error, OSError) and error.strerror
        raise BurnishError(
            f"{path}: {cause or f'not a valid DXF file ({error!r:.120})'}.",
            ReasonCode.UNREADABLE_FILE,
        ) from error
    if not layers:
        raise _create_error(f"{path}: the model space has no curves.")
    unknown = [name for name in layers if _normalise_layer(name) not in _ROLES]
    if unknown and len(layers) == 1:
        layers = {"CLEAN": layers[unknown[0]]}
    elif unknown:
        # A misspelt keep-out layer must not be skipped.
        raise _create_error(
            f"{path}: {layers[unknown[0]][0].label} is on an unknown layer. Move the curves of "
            f"{format_quoted(unknown)} to CLEAN, SEAMS, HOLES, KEEP_OUT, OUTLINE or FIDUCIALS, "
            "or list the layers in region.dxf_ignored_layers."
        )
    return [
        entity
        for name, curves in layers.items()
        for entity in _convert_layer(_normalise_layer(name), curves, settings)
    ]


def _read_layers(path: Path, settings: RegionSettings) -> dict[str, list[_Curve]]:
    document = readfile(path)
    # ezdxf gives a file without a header the default header of R12, whose unit is the metre.
    is_declared = document.dxfversion > DXF12 or (
        not is_binary_dxf_file(str(path)) and dxf_file_info(path).insert_units
    )
    if not (is_declared and document.units):
        raise _create_error(
            f"{path} has no units: $INSUNITS is missing or 0. Set the drawing's units, "
            "and save it as DXF R2000 or later."
        )
    scale = ezdxf.units.conversion_factor(InsertUnits(document.units), InsertUnits.Millimeters)
    ignored = {name.casefold() for name in settings.dxf_ignored_layers}
    layers = defaultdict(list)
    for count, (entity, layer, source) in enumerate(_iter_entities(document.modelspace()), 1):
        if count > MAX_ENTITY_COUNT:
            raise _create_error(f"{path} has more than {MAX_ENTITY_COUNT:,} entities.")
        if layer.casefold() not in ignored and entity.dxftype() not in _ANNOTATION_TYPES:
            label = f"{path.name}: {source} on layer {layer!r:.60}"
            for curve in _flatten_entity(entity, label, scale):
                layers[layer].append(curve)
    return layers


def _iter_entities(
    entities: Iterable[DXFGraphic], block_layer: str = "0", block_source: str | None = None
) -> Iterator[tuple[DXFGraphic, str, str]]:
    """Yield each entity with its layer and a description, expanding block references."""

    def refuse_skipped(entity: DXFGraphic, reason: str) -> None:
        raise _create_error(f"{entity.dxftype()} in {source} cannot be placed: {reason}.")

    for entity in entities:
        layer = block_layer if entity.dxf.layer == "0" else entity.dxf.layer
        source = entity.dxftype() + (
            f" in {block_source}" if block_source else f" #{entity.dxf.handle}"
        )
        if entity.dxf.invisible:  # The inactive states of a dynamic block.
            continue
        if isinstance(entity, Insert) and not _is_external_reference(entity):
            for insert in entity.multi_insert() if entity.mcount > 1 else [entity]:
                children = insert.virtual_entities(skipped_entity_callback=refuse_skipped)
                yield from _iter_entities(children, layer, source)
        else:
            yield entity, layer, source


def _is_external_reference(insert: Insert) -> bool:
    block = insert.block()
    return block is not None and block.block_record.is_xref


def _get_width(entity: DXFGraphic) -> float:
    """Return the largest width of a polyline in drawing units, or 0 for another entity."""
    if isinstance(entity, LWPolyline):
        return float(np.max(entity.get_points("se"), initial=entity.dxf.const_width))
    if isinstance(entity, Polyline):
        widths = [(vertex.dxf.start_width, vertex.dxf.end_width) for vertex in entity.vertices]
        return float(
            np.max([*widths, (entity.dxf.default_start_width, entity.dxf.default_end_width)])
        )
    return 0.0


def _flatten_entity(entity: DXFGraphic, label: str, scale: float) -> Iterator[_Curve]:
    if isinstance(entity, Insert):
        raise _create_error(f"{label} is an external reference. Bind it into the drawing.")
    if entity.dxftype() not in _CURVE_TYPES:
        raise _create_error(f"{label} is not supported. Convert it to polylines.")
    # A path approximates a rational or non-cubic spline with no error bound, so sample the spline.
    if isinstance(entity, Hatch):
        entity.paths.spline_edges_to_line_edges(_HATCH_LINES_PER_CONTROL_POINT)
    for curve in ezdxf.path.make_path(entity).sub_paths():
        if not np.all(np.abs(np.array(curve.control_vertices())) * scale <= MAX_COORDINATE_MM):
            raise _create_error(f"{label} has a coordinate beyond {MAX_COORDINATE_MM:,} mm.")
        source = entity if isinstance(entity, Spline) else curve
        vertices_mm = np.array(list(source.flattening(CHORD_TOLERANCE_MM / scale, 8))) * scale
        if len(vertices_mm) and np.ptp(vertices_mm[:, 2]) > MAX_GAP_MM:
            raise _create_error(f"{label} is not parallel to the xy plane.")
        if len(vertices_mm) and np.ptp(vertices_mm, axis=0).max() > MAX_GAP_MM:
            yield _Curve(label, vertices_mm[:, :2], scale * _get_width(entity))


def _convert_layer(layer: str, curves: list[_Curve], settings: RegionSettings) -> list[Entity]:
    if layer == "SEAMS":
        return [_convert_seam(curve, settings.dxf_seam_width_mm) for curve in curves]
    role = _ROLES[layer]
    entities = []
    for contour in _join_curves(curves):
        polygon = create_polygon(contour.vertices_mm[:-1], contour.label)
        # The drawn width of a keep-out zone's border is part of the zone.
        margin_mm = contour.width_mm / 2 if role == "keep_out" else 0
        entities.append(Entity(role, contour.label, grow_geometry(polygon, margin_mm)))
    return _classify_nested(entities) if role in ("areas", "outline") else entities


def _convert_seam(curve: _Curve, default_width_mm: float | None) -> Entity:
    if not (width_mm := curve.width_mm or default_width_mm):
        raise _create_error(f"{curve.label} has no width. Set region.dxf_seam_width_mm.")
    return Entity("areas", curve.label, create_seam(curve.vertices_mm, width_mm, curve.label), True)


def _classify_nested(entities: list[Entity]) -> list[Entity]:
    """Make a hole of each contour inside another. A contour that is drawn twice counts once."""
    polygons = np.array([entity.geometry for entity in entities])
    grown = shapely.buffer(polygons, 2 * MAX_GAP_MM)
    pairs = set(map(tuple, shapely.STRtree(polygons).query(grown, "contains").T.tolist()))
    nested = {inner for outer, inner in pairs if (inner, outer) not in pairs}
    return [
        entity._replace(role="holes") if index in nested else entity
        for index, entity in enumerate(entities)
    ]


def _join_curves(curves: list[_Curve]) -> list[_Curve]:
    """Return closed contours. Raise if an end of an open curve does not meet exactly one other."""
    contours = [curve for curve in curves if curve.is_closed]
    pieces = list({_get_key(curve): curve for curve in curves if not curve.is_closed}.values())
    # Piece i has the ends 2i and 2i + 1.
    ends_mm = np.reshape([piece.vertices_mm[[0, -1]] for piece in pieces], (-1, 2))
    points = np.asarray(shapely.points(ends_mm))
    first, second = shapely.STRtree(points).query(points, "dwithin", MAX_GAP_MM)
    for end, count in enumerate(np.bincount(first, minlength=len(points))):
        if count != 2:
            problem = "is open" if count < 2 else "branches"
            raise _create_error(
                f"{pieces[end // 2].label}: the contour {problem} at {format_point(ends_mm[end])}."
            )
    partners = dict(zip(first[first != second], second[first != second], strict=True))
    visited: set[int] = set()
    for index, piece in enumerate(pieces):
        end, vertices = 2 * index, []
        while end // 2 not in visited:
            visited.add(end // 2)
            vertices.append(pieces[end // 2].vertices_mm[:: -1 if end % 2 else 1][:-1])
            end = partners[end ^ 1]
        if vertices:
            contours.append(piece._replace(vertices_mm=np.vstack([*vertices, vertices[0][:1]])))
    return contours


def _get_key(curve: _Curve) -> frozenset[tuple[float, ...]]:
    """Return a key that is equal for a curve and its duplicate, in either direction."""
    return frozenset(map(tuple, curve.vertices_mm.round(3).tolist()))


def _normalise_layer(name: str) -> str:
    """Ignore case, separators and a plural `S`."""
    stem = re.sub(r"[\s_-]", "", name).upper().removesuffix("S")
    return f"{stem}S" if f"{stem}S" in _ROLES else stem


def _create_error(message: str) -> BurnishError:
    return BurnishError(message, ReasonCode.INVALID_REGION)
