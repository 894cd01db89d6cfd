"""A run's measured and predicted values, paired with their gauge readings."""

from collections.abc import Sequence
from dataclasses import replace

from burnish.kinds import Reading, get_kind, list_readings
from burnish.parts.measurements import Fields
from burnish.records.gauging import list_gauge_readings
from burnish.verdict import select_worst_verdict


def group_readings(run: Sequence[Fields]) -> list[list[Reading]]:
    """Return a run's readings as one series per name and unit. Series with limits come first."""
    gauged = {
        (reading.of[0], reading.quantity): reading.value
        for reading in list_gauge_readings(run)
        if len(reading.of) == 1
    }
    judged_tile_count = len(
        {result.get("tile") for result in run if result["kind"] == "rust" and "verdict" in result}
    )
    series: dict[tuple[str, str], list[Reading]] = {}
    for result in run:
        tile_count = result.get("tiles") if result["kind"] == "rust" else None
        for reading in list_readings(result):
            annotated = replace(
                reading,
                gauged=gauged.get((result["id"], reading.quantity or "")),
                # Only a model's predictions are checked against a gauge.
                is_predicted=get_kind(result["kind"]).is_gauged,
                coverage=(judged_tile_count, tile_count) if isinstance(tile_count, int) else None,
            )
            series.setdefault((reading.name, reading.unit), []).append(annotated)
    return sorted(series.values(), key=lambda readings: readings[-1].verdict == "none")


def select_worst_reading(readings: Sequence[Reading]) -> Reading:
    """Return the reading with the worst verdict and least margin, or the highest if unlimited."""
    verdict = select_worst_verdict(
        reading.verdict for reading in readings if reading.verdict != "none"
    )
    candidates = [reading for reading in readings if reading.verdict == verdict]
    if not candidates:
        return max(readings, key=lambda reading: reading.value)
    return min(candidates, key=_compute_margin)


def _compute_margin(reading: Reading) -> float:
    margins = [] if reading.minimum is None else [reading.low - reading.minimum]
    return min(margins + ([] if reading.maximum is None else [reading.maximum - reading.high]))
