"""Selects and lays out the charts of the current run, with the report's chart geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from burnish.cleaning.tiles import Rectangle, split_area
from burnish.kinds import Reading
from burnish.parts.measurements import Fields
from burnish.report import charts
from burnish.report.readings import group_readings
from burnish.storage.queries import select_by_severity
from burnish_services.console.section_chart import render_section_chart

MAX_CHARTED_RESULTS = 1000
MAX_SERIES_LENGTH = 120
MAX_TRAIL_LENGTH = 12

_PLATE_MAP_TITLES = ("Rust before", "Rust after", "Laser passes")
_SPATIAL_RESULT_TYPES = ("rust", "section")  # These have no part-to-part trend.
# By result type: a function of the run and the state directory that returns a chart's HTML.
_CUSTOM_CHARTS = {"section": render_section_chart}


@dataclass(frozen=True)
class TargetChart:
    """The latest spot, and the recent offsets in pixels. The chart spans ±`half_width_px`."""

    spot: Fields
    trail: list[tuple[float, float]]
    half_width_px: float

    def scale_length(self, length_px: float) -> float:
        """Convert pixels to SVG units."""
        return round(100 * length_px / self.half_width_px, 2)


def is_chartable(result: Fields) -> bool:
    """Return False if a numeric field holds text, as another program's result may."""
    try:
        group_readings([result])
    except TypeError:
        return False
    return True


def format_readings(result: Fields) -> str:
    series = group_readings([result]) if is_chartable(result) else []
    return "; ".join(f"{reading.name} {reading.format_estimate()}" for reading, *_ in series[:2])


def build_charts(
    run: Sequence[Fields], recent: Sequence[Fields], state_directory: Path
) -> dict[str, Any]:
    """Return the keyword arguments of `render_charts` in panels.html. `recent` feeds the trends."""
    latest_by_type = {result["kind"]: result for result in run}
    maps = _build_plate_maps(run)
    if not maps and "roughness" in latest_by_type:
        maps = list(filter(None, [charts.build_image_heatmap(latest_by_type["roughness"])]))
    series = _build_series(run)
    has_trends = latest_by_type.keys().isdisjoint(_SPATIAL_RESULT_TYPES)
    return {
        "maps": maps,
        "target": _build_target_chart([result for result in run if "offset_x_px" in result]),
        "custom_charts": [
            render(run, state_directory)
            for result_type, render in _CUSTOM_CHARTS.items()
            if result_type in latest_by_type
        ],
        "series": series,
        "interval_mode": latest_by_type.get("roughness", {}).get("interval_mode"),
        "trends": _build_trends(run, series, recent) if has_trends else [],
    }


def _build_series(run: Sequence[Fields]) -> list[list[Reading]]:
    # A job's intermediate spots appear in the target chart instead.
    charted = [result for result in run if result["kind"] != "spot" or "job" not in result]
    # Every judged tile counts towards the coverage, however long the run.
    earlier_tiles = [
        result for result in charted[:-MAX_CHARTED_RESULTS] if result["kind"] == "rust"
    ]
    return [
        select_by_severity(readings, MAX_SERIES_LENGTH, attrgetter("verdict"))
        for readings in group_readings(earlier_tiles + charted[-MAX_CHARTED_RESULTS:])
    ]


def _build_trends(
    run: Sequence[Fields], series: Sequence[Sequence[Reading]], recent: Sequence[Fields]
) -> list[list[Reading]]:
    """Return a part-to-part series for each quantity that the job measures only once."""
    if not run or "job" not in run[0]:
        return []
    single_reading_names = {readings[0].name for readings in series if len(readings) == 1}
    same_recipe = [result for result in recent if result.get("recipe") == run[0].get("recipe")]
    return [
        readings
        for readings in group_readings(same_recipe)
        if readings[0].name in single_reading_names and len(readings) > 1
    ]


def _build_plate_maps(run: Sequence[Fields]) -> list[charts.Heatmap]:
    """Return the four heatmaps, with a blank patch for each tile that has no result yet."""
    maps_by_title = {chart.title: chart for chart in charts.iter_part_heatmaps(run)}
    first_tile = next((result for result in run if result["kind"] == "rust"), None)
    recipe = run[0].get("detail", {}) if run else {}
    origin_mm, size_mm = recipe.get("origin_mm"), recipe.get("size_mm")
    if recipe.get("region") or not (first_tile and origin_mm and size_mm):
        return list(maps_by_title.values())
    tile_mm = first_tile["width_mm"], first_tile["height_mm"]
    tiles = split_area(Rectangle(*origin_mm, *size_mm), tile_mm)
    blanks = [charts.Patch(tile.centre_mm[0], -tile.centre_mm[1], "", None) for tile in tiles]
    roughness_title = next(
        (title for title in maps_by_title if title not in _PLATE_MAP_TITLES), "Ra"
    )
    maps = [
        maps_by_title.get(title) or charts.Heatmap(title, [], *tile_mm)
        for title in (*_PLATE_MAP_TITLES, roughness_title)
    ]
    return [
        replace(chart, patches=[*_select_uncovered(blanks, chart), *chart.patches])
        for chart in maps
    ]


def _select_uncovered(blanks: Sequence[charts.Patch], chart: charts.Heatmap) -> list[charts.Patch]:
    def get_grid_index(patch: charts.Patch) -> tuple[int, int]:
        return (
            round((patch.x - blanks[0].x) / chart.width),
            round((patch.y - blanks[0].y) / chart.height),
        )

    covered = {get_grid_index(patch) for patch in chart.patches}
    return [blank for blank in blanks if get_grid_index(blank) not in covered]


def _build_target_chart(spots: Sequence[Fields]) -> TargetChart | None:
    if not spots:
        return None
    spot = spots[-1]
    same_camera = [result for result in spots if result.get("source") == spot.get("source")]
    trail = [
        (result["offset_x_px"], result["offset_y_px"]) for result in same_camera[-MAX_TRAIL_LENGTH:]
    ]
    max_offset_px = spot["offset_px"] + spot["uncertainty_px"]
    return TargetChart(spot, trail, max(1.4 * max_offset_px, 2.5 * spot.get("tolerance_px", 1)))
