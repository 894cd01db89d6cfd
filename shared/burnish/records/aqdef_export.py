"""Exports the journal's parts as AQDEF: a part type per recipe, and a reading per part."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import BinaryIO

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.quality.aqdef import AqdefReading, Characteristic, PartType, write_aqdef
from burnish.reasons import ReasonCode
from burnish.records.series import (
    GAUGE_ERROR_PREFIX,
    Series,
    collect_series,
    find_limits,
    get_label,
)
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import Selection, read_lots

_Times = Mapping[str, int]


def export_aqdef(cell: Cell, selection: Selection, file: BinaryIO) -> int:
    """Write the selected parts to `file`, and return their number.

    All characteristics of a recipe list the same parts in the same order, because readers align
    them by position. A part without a value has an empty reading. Times are local.
    """
    with Journal(cell.state) as journal:
        collector, lots = collect_series(journal, selection), read_lots(journal)
        by_recipe: dict[str | None, list[Series]] = {}
        for series in collector.series.values():
            if not series.quantity.startswith(GAUGE_ERROR_PREFIX):
                by_recipe.setdefault(series.recipe, []).append(series)
        part_types, part_count = [], 0
        for recipe, all_series in by_recipe.items():
            positions = dict(collector.refused_parts[recipe])
            for series in reversed(all_series):
                positions |= zip(
                    series.parts, zip(series.rows, series.times_ms, strict=True), strict=True
                )
            # Journal rows give the production order, whereas times can be equal or step back.
            times = {
                part: positions[part][1] for part in sorted(positions, key=positions.__getitem__)
            }
            part_count += len(times)
            characteristics = [
                Characteristic(
                    str(number),
                    get_label(series.quantity).name + " (predicted)" * series.predicted,
                    get_label(series.quantity).unit,
                    *find_limits(cell, journal, series),
                    _iter_readings(series, times, lots),
                    " ".join(series.list_change_caveats()),
                )
                for number, series in enumerate(all_series, 1)
            ]
            name = f"{cell.name} {recipe or ''}".strip() + " (simulated)" * cell.simulated
            part_types.append(PartType(recipe or cell.name, name, characteristics))
    if not part_types:
        raise BurnishError("No selected part has a value to export.", ReasonCode.TOO_FEW_POINTS)
    write_aqdef(file, part_types)
    return part_count


def _iter_readings(
    series: Series, times: _Times, lots: Mapping[str, str]
) -> Iterator[AqdefReading]:
    for part, time_ms in times.items():
        value = None if (index := series.indices.get(part)) is None else series.values[index]
        time = datetime.fromtimestamp(time_ms / 1000, UTC).astimezone()
        yield AqdefReading(value, time, part, lots.get(part))
