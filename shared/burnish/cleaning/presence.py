"""Positive evidence that a part, and not the table, lies under every block of every tile.

Rust is evidence, and so is lying between rusty blocks, since the part covers a rectangle. Any
other block must differ from the table, and must resemble the part's own bare metal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from burnish.cleaning.blocks import (
    GRID,
    Blocks,
    compute_texture_scale,
    match_features,
    measure_blocks,
)
from burnish.cleaning.tiles import Rectangle
from burnish.dtypes import Floats, Mask
from burnish.errors import format_list
from burnish.reasons import Reason, ReasonCode
from burnish.rust.frame import Frame
from burnish.rust.grades import DEFAULT_LIMITS
from burnish.rust.grading import Segmenter, measure_rust, segment_by_colour

# Less rust than this, in a tile or in a block, may be debris on the table.
_MIN_TILE_RUST, _MIN_BLOCK_RUST = 0.05, 0.25
_METAL_TOLERANCE = 3.0  # A part's own finish varies more than a table's.
_CLEANED_TOLERANCE = 1.5
_MAX_OUTLIER_COUNT = 3  # Of a tile's 48 blocks. A strip along one side has 6 or 8.
_MAX_REFERENCE_COUNT = 5000
_RUN_LENGTH = 3  # Blocks in a row or a column.
_SCALE_TOLERANCE = 0.15


@dataclass(frozen=True)
class EmptyTable:
    """The block features of the empty table. `is_declared` if the cell file gave its position."""

    features: Floats
    is_declared: bool
    rust_fraction: float


@dataclass(frozen=True)
class TileBlocks:
    """A tile's judged `area`, and its blocks in the first and in the latest image."""

    number: int
    area: Rectangle
    first: Blocks
    latest: Blocks


def measure_table(
    frame: Frame, is_declared: bool, segmenter: Segmenter = segment_by_colour
) -> EmptyTable:
    """Describe a frame of the empty table, cropped as the tiles' frames are."""
    no_pixels = np.zeros(frame.small.shape[:2], bool)
    features = measure_blocks(frame.colours, no_pixels, no_pixels).features
    rust = measure_rust(frame, segmenter, DEFAULT_LIMITS, check_channel_order=False)
    return EmptyTable(features, is_declared, rust.fraction or 0.0)


def check_table_rust(table: EmptyTable) -> Reason | None:
    """Return a reason if the table is graded as rusty, since rust is then no evidence of a part."""
    if table.rust_fraction <= _MIN_TILE_RUST:
        return None
    return Reason(
        ReasonCode.PART_NOT_FOUND,
        f"{table.rust_fraction:.0%} of the empty table is rust-coloured, so the laser could fire "
        "at it. Cover it with a grey or black sheet that withstands the beam, or set "
        "cleaning.empty_table_mm if the image shows something other than the table.",
    )


def check_tile_differs(blocks: Blocks, table: EmptyTable) -> Reason | None:
    """Return a reason if most of a tile that needed no pass looks like the table."""
    if np.mean(match_features(blocks.features, table.features) & blocks.is_visible) <= 0.5:
        return None
    return Reason(
        ReasonCode.PART_NOT_FOUND,
        "The tile looks like the empty table. Load the part, or use a table unlike bare metal.",
    )


def check_table_hidden(tiles: Sequence[TileBlocks], table: EmptyTable) -> Reason | None:
    """Return a reason if the area shows the table, in blocks that are unlike the part's metal."""
    undecided, features, metal = _collect_evidence(tiles)
    is_table = undecided & _match_table(tiles, table)
    if len(metal):
        is_table &= ~match_features(features, metal)
    if numbers := _list_tiles(tiles, is_table):
        return Reason(
            ReasonCode.PART_NOT_FOUND,
            f"The table shows in tiles {numbers}. Load the part so that it covers the recipe's "
            "origin_mm and size_mm, and keep cleaning.empty_table_mm clear.",
        )
    return None


def check_part_present(tiles: Sequence[TileBlocks], table: EmptyTable) -> Reason | None:
    """Return a reason unless there is evidence of a part in every tile."""
    undecided, features, metal = _collect_evidence(tiles)
    if not (len(metal) or table.is_declared):
        return Reason(
            ReasonCode.PART_NOT_FOUND,
            "Too little rust was removed, so nothing shows that a part is there. To pass "
            "parts that are clean already, set cleaning.empty_table_mm.",
        )
    is_unproven = _match_table(tiles, table)
    if len(metal):
        is_unproven |= ~match_features(features, metal, _METAL_TOLERANCE)
    if numbers := _list_tiles(tiles, undecided & is_unproven):
        return Reason(
            ReasonCode.PART_NOT_FOUND,
            f"Nothing shows that the part covers tiles {numbers}: they had no rust at the edge, "
            "and look like the table or unlike the cleaned metal. Check the part's position, "
            "and use a table unlike bare metal.",
        )
    return _check_part_remained(tiles, table)


def _check_part_remained(tiles: Sequence[TileBlocks], table: EmptyTable) -> Reason | None:
    """Return a reason if the latest images show the table where the first ones showed the part.

    Rust proves presence only at the time of its image: a removed part also leaves no rust.
    """
    _, is_interior = _locate_rust(tiles)
    features, is_visible = _stack_blocks([tile.first for tile in tiles])
    metal = features[is_interior & is_visible]
    features, is_visible = _stack_blocks([tile.latest for tile in tiles])
    is_table = is_visible & _match_table(tiles, table)
    if len(metal):  # Cleaning changes the finish a little, hence the wider tolerance.
        is_table[is_table] = ~match_features(features[is_table], metal, _CLEANED_TOLERANCE)
    if numbers := _list_tiles(tiles, is_table):
        return Reason(
            ReasonCode.PART_NOT_FOUND,
            f"Tiles {numbers} look like the empty table after cleaning, so the part may have "
            "moved. Clamp it, use a table unlike bare metal, and run it again.",
        )
    return None


def _match_table(tiles: Sequence[TileBlocks], table: EmptyTable) -> Mask:
    """Return which blocks of the latest images may show the table.

    One block is too small to tell two textures of equal contrast apart. It is cleared if every
    run of visible blocks that contains it has a texture scale outside the table's range.
    """
    features, is_visible = _stack_blocks([tile.latest for tile in tiles])
    scales = np.where(is_visible, compute_texture_scale(features), np.nan).reshape(-1, *GRID[::-1])
    table_scales = compute_texture_scale(table.features).reshape(1, *GRID[::-1])
    is_measured, is_similar = np.zeros((2, *scales.shape), bool)
    for axis in 1, 2:
        means, table_means = (
            sliding_window_view(values, _RUN_LENGTH, axis).mean(axis=-1)
            for values in (scales, table_scales)
        )
        excess = np.maximum(table_means.min() - means, means - table_means.max())
        for offset in range(_RUN_LENGTH):
            members = (slice(None),) * axis + (slice(offset, offset + means.shape[axis]),)
            is_measured[members] |= ~np.isnan(excess)
            is_similar[members] |= excess <= _SCALE_TOLERANCE
    return match_features(features, table.features) & (is_similar | ~is_measured).ravel()


def _collect_evidence(tiles: Sequence[TileBlocks]) -> tuple[Mask, Floats, Floats]:
    """Return the mask of undecided blocks, all features, and those of the part's metal."""
    is_covered, is_interior = _locate_rust(tiles)
    features, is_visible = _stack_blocks([tile.latest for tile in tiles])
    metal = features[is_interior & is_visible]
    return is_visible & ~is_covered, features, metal[:: 1 + len(metal) // _MAX_REFERENCE_COUNT]


def _stack_blocks(blocks: Sequence[Blocks]) -> tuple[Floats, Mask]:
    """Return the features (n_blocks, 5) and the visibility of the blocks of several images."""
    features = np.array([item.features for item in blocks]).reshape(-1, 5)
    return features, np.array([item.is_visible for item in blocks], bool).ravel()


def _locate_rust(tiles: Sequence[TileBlocks]) -> tuple[Mask, Mask]:
    """Return which blocks were rusty or within the rust's hull, and which were well within it."""
    fractions = np.array([tile.first.rust_fractions for tile in tiles]).reshape(-1, np.prod(GRID))
    is_rusty = fractions >= _MIN_BLOCK_RUST
    is_anchor = (is_rusty & (fractions.mean(axis=1, keepdims=True) > _MIN_TILE_RUST)).ravel()
    is_inside = is_interior = np.zeros_like(is_anchor)
    if is_anchor.any():
        centres_mm = np.vstack([compute_block_centres(tile.area) for tile in tiles])
        hull = cv2.convexHull(centres_mm[is_anchor].astype(np.float32))
        distances_mm = [cv2.pointPolygonTest(hull, point, True) for point in centres_mm.tolist()]
        is_inside = np.array(distances_mm) > -1e-3
        # A block on the hull may straddle the part's edge.
        is_interior = np.array(distances_mm) > 0.5 * min(np.divide(tiles[0].area.size_mm, GRID))
    return is_inside | is_rusty.ravel(), is_interior


def compute_block_centres(area: Rectangle) -> Floats:
    """Return the centres of the blocks of `area`, of shape (48, 2), in mm."""
    columns, rows = np.meshgrid(*((np.arange(count) + 0.5) / count for count in GRID))
    return np.asarray(np.column_stack([columns.ravel(), rows.ravel()]) * area.size_mm + area[:2])


def _list_tiles(tiles: Sequence[TileBlocks], selected: Mask) -> str:
    counts = selected.reshape(-1, np.prod(GRID)).sum(axis=1)
    pairs = zip(tiles, counts, strict=True)
    return format_list([str(tile.number) for tile, count in pairs if count > _MAX_OUTLIER_COUNT])
