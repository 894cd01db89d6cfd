"""Chart geometry, which the templates render as SVG."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from burnish.parts.labels import parse_label
from burnish.parts.measurements import Fields, get_surface_quantity, parse_measurement
from burnish.report.part_shape import PartShape, build_part_shape
from burnish.rounding import format_numbers

_RUST, _STEEL = (154, 60, 16), (23, 78, 140)


@dataclass(frozen=True)
class Scale:
    """A linear map from data values `low` to `high` onto SVG coordinates `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def from_values(cls, values: Iterable[float], start: float, end: float) -> Self:
        low, *_, high = sorted([*values] * 2)
        margin = 0.1 * (high - low) or 0.1 * abs(high) or 1
        return cls(low - margin, high + margin, start, end)

    def __call__(self, value: float) -> float:
        fraction = (value - self.low) / (self.high - self.low)
        return round(self.start + fraction * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[float]:
        """Three to six round values.

        >>> Scale(0.7, 3.4, 0, 100).ticks
        [1.0, 1.5, 2.0, 2.5, 3.0]
        """
        min_step = (self.high - self.low) / 6
        decade = 10.0 ** math.floor(math.log10(min_step))
        step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= min_step)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [float(f"{count * step:.10g}") for count in steps]


@dataclass(frozen=True)
class Patch:
    """One heatmap cell, centred on `x` (rightwards) and `y` (downwards). `shade` is 0 to 1."""

    x: float
    y: float
    text: str
    shade: float | None
    verdict: str | None = None
    size: tuple[float, float] | None = None  # By default, the heatmap's width and height.


@dataclass(frozen=True)
class Heatmap:
    title: str
    patches: list[Patch]
    width: float
    height: float
    darkest: tuple[int, int, int] = _STEEL
    subtitle: str = ""
    shape: PartShape | None = None

    @property
    def view_box(self) -> str:
        if self.shape:
            return self.shape.view_box
        xs, ys = [patch.x for patch in self.patches], [patch.y for patch in self.patches]
        size = max(xs) - min(xs) + self.width, max(ys) - min(ys) + self.height
        return f"{min(xs) - self.width / 2} {min(ys) - self.height / 2} {size[0]} {size[1]}"

    def get_fill_colour(self, patch: Patch) -> str:
        if patch.shade is None:
            return "#d5d8dc"
        levels = (round(244 + (level - 244) * patch.shade) for level in self.darkest)
        return "#{:02x}{:02x}{:02x}".format(*levels)


def build_image_heatmap(result: Fields) -> Heatmap | None:
    """Return the heatmap of local Ra within one image, if the result has one."""
    if not (rows := result.get("map_um")):
        return None
    values = [value for row in rows for value in row]
    shade = _create_shade_scale(values)
    patches = [
        Patch(4 * x, 3 * y, _format_roughness(value, result), shade(value))
        for y, row in enumerate(rows)
        for x, value in enumerate(row)
    ]
    upper_bounds = [value for row in result.get("map_high_um", ()) for value in row]
    uncertainty = max(
        (upper_bound / value - 1 for upper_bound, value in zip(upper_bounds, values, strict=False)),
        default=0,
    )
    return Heatmap(
        f"{result.get('parameter', 'Ra')} across the image, predicted, µm",
        patches,
        4,
        3,
        subtitle=f"± {uncertainty:.0%}" if uncertainty else "",
    )


def iter_part_heatmaps(run: Sequence[Fields]) -> Iterator[Heatmap]:
    """Yield a cleaning run's heatmaps: rust before and after, laser passes and Ra."""
    shape = build_part_shape(run)
    return (replace(heatmap, shape=shape) for heatmap in _iter_tile_heatmaps(run))


def _iter_tile_heatmaps(run: Sequence[Fields]) -> Iterator[Heatmap]:
    tiles = [result for result in run if result["kind"] == "rust" and "tile" in result]
    if not tiles:
        return
    size = tiles[0]["width_mm"], tiles[0]["height_mm"]
    final_tiles = {tile["tile"]: tile for tile in tiles}.values()
    first_views = {tile["tile"]: tile for tile in reversed(tiles) if not tile["passes"]}
    initial_tiles = [first_views[number] for number in sorted(first_views)]
    for title, selected in (
        ("Rust before", initial_tiles),
        ("Rust after", [t for t in final_tiles if t["passes"]]),
    ):
        if selected:
            shown = selected if selected is initial_tiles else final_tiles
            yield Heatmap(
                title,
                [_create_rust_patch(tile) for tile in shown],
                *size,
                _RUST,
                "grade and area fraction",
            )
    started_passes = {
        result["tile"]: result["passes"] for result in run if result["kind"] == "laser_pass"
    }
    counts = [max(tile["passes"], started_passes.get(tile["tile"], 0)) for tile in final_tiles]
    if max_passes := max(counts):
        passes = [
            _create_patch(tile, str(count), count / (max_passes + 2))
            for tile, count in zip(final_tiles, counts, strict=True)
        ]
        yield Heatmap("Laser passes", passes, *size)
    readings = [result for result in run if result["kind"] == "roughness" and "at_x_mm" in result]
    quantity = get_surface_quantity(readings[-1] if readings else {})
    if measured := [reading[quantity] for reading in readings if quantity in reading]:
        shade = _create_shade_scale(measured)
        patches = [
            _create_patch(
                result,
                _format_roughness(result[quantity], result),
                shade(result[quantity]),
                result.get("verdict"),
            )
            if quantity in result
            else _create_patch(result, "refused", None, "refused")
            for result in readings
        ]
        yield Heatmap(parse_label(quantity).name, patches, *size, subtitle="predicted, µm")


def project_outline(result: Fields) -> dict[str, object] | None:
    """Return the inliers, outliers and fit in a result's `detail` as SVG points, to scale."""
    detail = result.get("detail", {})
    if not detail.get("outline"):
        return None
    xs, zs = zip(*detail["outline"], *detail.get("fit", ()), strict=True)
    side = 1.15 * max(max(xs) - min(xs), max(zs) - min(zs)) or 1
    left, top = (min(xs) + max(xs) - side) / 2, (min(zs) + max(zs) + side) / 2

    def format_points(points: Sequence[Sequence[float]]) -> list[str]:
        return [f"{200 * (x - left) / side:.1f},{200 * (top - z) / side:.1f}" for x, z in points]

    return {name: format_points(detail.get(name, ())) for name in ("outline", "left_out", "fit")}


def _format_roughness(value: float, result: Fields) -> str:
    limits = [limit for pair in parse_measurement(result).limits.values() for limit in pair]
    return format_numbers([value], limits)[0]


def _create_rust_patch(tile: Fields) -> Patch:
    if "fraction" not in tile:
        return _create_patch(tile, "refused", None, "refused")
    limit = tile.get("max_fraction")
    (percent,) = format_numbers([100 * tile["fraction"]], [limit and 100 * limit], 0, "f")
    text = "damaged" if tile.get("damaged") else f"{tile['grade']} {percent}%"
    return _create_patch(tile, text, math.sqrt(tile["fraction"]), tile.get("verdict"))


def _create_patch(
    result: Fields, text: str, shade: float | None, verdict: str | None = None
) -> Patch:
    size = (result["width_mm"], result["height_mm"]) if "width_mm" in result else None
    return Patch(result["at_x_mm"], -result["at_y_mm"], text, shade, verdict, size)


def _create_shade_scale(values: Sequence[float]) -> Callable[[float], float]:
    """The scale spans at least a third of the midrange, so that noise is not exaggerated."""
    middle = (min(values) + max(values)) / 2
    span = max(max(values) - min(values), middle / 3) or 1
    return lambda value: 0.45 + 0.8 * (value - middle) / span
