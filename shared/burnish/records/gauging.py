"""Creates gauge readings, each linked to the predictions that it checks."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from burnish.config.cell import Cell
from burnish.errors import BurnishError, WarningHandler
from burnish.files.repeats import average_roughness
from burnish.files.rows import log_warning
from burnish.files.table_headers import match_columns
from burnish.inspection.settings import SurfaceLimits
from burnish.kinds import get_kind, list_readings
from burnish.messages.audit import GaugeRead
from burnish.parts.labels import parse_label
from burnish.parts.measurements import NO_LIMITS, Estimate, Fields, Limits, evaluate_limits
from burnish.parts.views import compute_mean_estimate
from burnish.reasons import ReasonCode
from burnish.records.instrument_files import store_instrument_file, validate_gauge_file
from burnish.rounding import format_numbers
from burnish.spray.settings import SprayRecipe
from burnish.storage.images import find_stored_array
from burnish.storage.journal import Journal
from burnish.storage.queries import get_latest_run, parse_results, read_part, require_status
from burnish.topography.file_readings import combine_measurands, measure_file
from burnish.topography.measurand import PARAMETERS, FileReading, Measurand

# Far above the roughest cast or flame-cut surface, so a larger reading is in another unit.
MAX_RA_UM, MAX_RZ_UM = 1000, 5000
_PERCENT = re.compile(r"%|percent|pct", re.IGNORECASE)
# A reading of a whole part retains this many of its images for retraining.
MAX_IMAGES_PER_READING = 8


def get_predictions(result: Fields) -> dict[str, Estimate | None]:
    """Return a result's estimate of each gaugeable quantity, or None where it was refused."""
    estimates = {
        reading.quantity: Estimate(reading.value, reading.low, reading.high)
        for reading in list_readings(result)
    }
    return {
        quantity: estimates.get(quantity)
        for quantity in get_kind(result["kind"]).get_gauge_limits(result)
    }


def gauge_reading(
    cell: Cell,
    part: str,
    value: float | Path | Sequence[float | Path],
    quantity: str | None = None,
    *,
    by: str,
    at_mm: tuple[float, float] | None = None,
    view: str | None = None,
    run: str | None = None,
    settings: Measurand | None = None,
    warn: WarningHandler = log_warning,
    journal: Journal | None = None,
) -> GaugeRead:
    """Return the record of a reading on a part's latest run. Commit it, or `client.record` it.

    The verdict is against the run's limits, or those of `cell` where they are tighter.

    Parameters
    ----------
    cell : Cell
    part : str
        The part id.
    value : float, Path, or a sequence of them
        The reading in the quantity's unit (µm for Ra), or an instrument's file. Repeated readings
        are averaged, but if their mean passes and one of them fails, the worst is recorded.
        A file is evaluated like the model's labels, and is kept with the record.
    quantity : str, optional
        The quantity's name, with or without its unit. Required if the part has several.
    by : str
        The person who took the reading.
    at_mm : (float, float), optional
        Restricts the reading to the results at the recorded position nearest to (x, y).
    view : str, optional
        Restricts the reading to one view. By default it covers the whole part.
    run : str, optional
        The run that the person was shown. The reading is refused if it is not the latest.
    settings : Measurand, optional
        The cut-offs and the standard of a roughness reading. They must agree with the model's.
    warn : callable, optional
        Receives each warning.
    journal : Journal, optional
        The cell's open journal. Opening it takes most of the time of one reading.
    """
    run, results = _read_gaugeable(cell, part, run, journal)
    quantity = _match_quantity(part, results, quantity)
    checked = _select_results(
        [result for result in results if quantity in get_predictions(result)], at_mm, view
    )
    recorded, in_force = _collect_limits(cell, results)
    limits = _combine_limits(recorded[quantity], in_force[quantity])
    estimates = [estimate for result in checked if (estimate := get_predictions(result)[quantity])]
    estimate = compute_mean_estimate(estimates) if estimates else None
    sources = list(value) if isinstance(value, Iterable) else [value]
    measurand = _find_measurand(cell, checked, quantity, settings)
    is_cutoff_stated = bool(measurand and measurand.cutoff_mm is not None)
    readings, files, measurand = _measure_sources(sources, quantity, measurand, warn)
    for path, file in files:
        validate_gauge_file(
            cell.state, path, file, checked[-1]["part"], estimate, is_cutoff_stated=is_cutoff_stated
        )
    for reading in readings:
        _validate_value(quantity, reading, [*limits, estimate.value if estimate else None])
    value = readings[0]
    if len(readings) > 1:
        value = float(f"{(average_roughness if measurand else fmean)(readings):.7g}")
        value = _select_judged_value(cell, checked, value, readings, limits, warn)
    detail: Fields = {"readings": readings, "std": stdev(readings)} if readings[1:] else {}
    if measurand and measurand != Measurand(parameter=measurand.parameter):
        detail["measurand"] = measurand.model_dump(exclude_none=True)
    if files:
        detail["files"] = [store_instrument_file(cell.state, *file) for file in files]
    _retain_gauged_images(cell.state, checked)
    position = ("at_x_mm", "at_y_mm") if at_mm else ()
    last = checked[-1]
    return GaugeRead(
        **{name: last.get(name) for name in ("part", "lot", "job", "recipe", "model", *position)},
        **_compare_with_prediction(value, estimate),
        simulated=last.get("simulated", False),
        verdict=None if limits == NO_LIMITS else evaluate_limits(value, value, limits),
        quantity=quantity,
        value=value,
        detail=detail,
        by=by,
        of=[result["id"] for result in checked],
        run=run,
        view=view,
        minimum=limits[0],
        maximum=limits[1],
        tightened={
            name: tighter
            for name, recorded_limits in recorded.items()
            if (tighter := _combine_limits(recorded_limits, in_force[name])) != recorded_limits
        },
    )


def list_quantities(cell: Cell, part: str, journal: Journal | None = None) -> list[str]:
    """Return the quantities of a part's latest run that a gauge can check."""
    return _collect_quantities(_read_gaugeable(cell, part, journal=journal)[1])


def resolve_quantity(cell: Cell, part: str, requested: str | None) -> str:
    """Return the quantity that matches `requested`, or the part's only one if that is None."""
    return _match_quantity(part, _read_gaugeable(cell, part)[1], requested)


def list_gauge_readings(results: Iterable[Fields]) -> list[GaugeRead]:
    return list(
        parse_results(GaugeRead, (result for result in results if result["kind"] == "gauge"))
    )


def sample_evenly(results: Sequence[Fields]) -> list[Fields]:
    """Return up to `MAX_IMAGES_PER_READING` evenly spaced results."""
    return list(results[:: math.ceil(len(results) / MAX_IMAGES_PER_READING) or 1])


def _read_gaugeable(
    cell: Cell, part: str, run: str | None = None, journal: Journal | None = None
) -> tuple[str, list[Fields]]:
    """Return the id of the part's latest run, and its results that a gauge can check."""
    with nullcontext(journal) if journal else Journal(cell.state) as open_journal:
        record = read_part(open_journal, part)
    history = record.history
    require_status(history, run)
    latest = get_latest_run(history)
    if history.is_reworked_since(latest):
        raise BurnishError(
            f"{part!r} was reworked after its latest run. Inspect it again first.",
            ReasonCode.INVALID_STATE,
        )
    if results := [result for result in record.results[latest.id] if get_predictions(result)]:
        return latest.id, results
    raise BurnishError(f"{part!r} has no prediction for a gauge to check")


def _find_measurand(
    cell: Cell, results: Sequence[Fields], quantity: str, settings: Measurand | None
) -> Measurand | None:
    """Return what a roughness reading must measure, or None for any other quantity."""
    if not (parameter := PARAMETERS.get(quantity)):
        return None
    measurand = Measurand(parameter=parameter)
    for result in results:
        recorded = result.get("detail", {}).get("measurand", {"parameter": parameter})
        measurand = combine_measurands(measurand, Measurand(**recorded), "one view's model")
        limits = SurfaceLimits.from_recipe(cell.recipes.get(result.get("recipe", "")))
        if not measurand.is_compatible(required := limits.get_measurand(parameter)):
            raise BurnishError(
                f"the recipe now limits {required.format_text()}, but the run measured "
                f"{measurand.format_text()}. Inspect the part again first.",
                ReasonCode.MEASURAND_MISMATCH,
            )
        measurand = measurand.merge_settings(required)
    if not settings:
        return measurand
    stated = settings.model_copy(update={"parameter": parameter})
    return combine_measurands(measurand, stated, "the reading")


def _measure_sources(
    sources: Sequence[float | Path],
    quantity: str,
    measurand: Measurand | None,
    warn: WarningHandler,
) -> tuple[list[float], list[tuple[Path, FileReading]], Measurand | None]:
    """Return each source's value, the files among them, and the settings that they share."""
    if not sources:
        raise BurnishError("value: expected at least one reading, but received none")
    files: list[tuple[Path, FileReading]] = []
    readings, requested = [], measurand
    for source in sources:
        if not isinstance(source, Path):
            readings.append(float(source))
        elif requested and measurand:
            file = measure_file(source, requested, warn)
            measurand = combine_measurands(measurand, file.measurand, str(source))
            if any(file.sha256 == other.sha256 for _, other in files):
                raise BurnishError(f"{source} duplicates another file of this reading. Omit one.")
            readings.append(file.value)
            files.append((source, file))
        else:
            raise BurnishError(
                f"{source}: an instrument's file has no {parse_label(quantity).name}. "
                "Enter a number.",
                ReasonCode.MEASURAND_MISMATCH,
            )
    return readings, files, measurand


def _select_judged_value(
    cell: Cell,
    results: Sequence[Fields],
    mean: float,
    readings: Sequence[float],
    limits: Limits,
    warn: WarningHandler,
) -> float:
    """Return `mean`, or the worst reading if a passing mean would hide its failure.

    Only a recipe that limits the mean of several locations lets such a mean pass.
    """
    failing = [value for value in readings if evaluate_limits(value, value, limits) == "fail"]
    if not failing or evaluate_limits(mean, mean, limits) != "pass":
        return mean
    worst = max(failing, key=lambda value: abs(value - mean))
    mean_text, worst_text = format_numbers([mean, worst], limits, 4)
    finding = f"the mean of {mean_text} is within the limits, but the reading {worst_text} is not"
    part, recipe = results[-1].get("part"), cell.recipes.get(results[-1].get("recipe", ""))
    if getattr(recipe, "aggregate", "worst") == "mean" and len(results) > 1:
        warn(f"{part!r}: {finding}. The recipe limits the mean.")
        return mean
    warn(f"{part!r}: {finding}, so that reading is recorded. Withdraw it if it is wrong.")
    return worst


def _collect_limits(
    cell: Cell, results: Sequence[Fields]
) -> tuple[dict[str, Limits], dict[str, Limits]]:
    """Return the tightest limits of each quantity: in the results, and in the cell file."""
    recorded: dict[str, Limits] = {}
    in_force: dict[str, Limits] = {}
    for result in results:
        recipe = cell.recipes.get(result.get("recipe", ""))
        if isinstance(recipe, SprayRecipe):
            configured = recipe.get_bounds()
        else:
            surface = SurfaceLimits.from_recipe(recipe)
            configured = {surface.get_measurand("Ra").quantity: surface.bounds_um}
        gauged = get_kind(result["kind"]).get_gauge_limits(result)
        for quantity, (minimum, maximum) in gauged.items():
            recorded[quantity] = _combine_limits(
                recorded.get(quantity, NO_LIMITS), (minimum, maximum)
            )
            in_force.setdefault(quantity, NO_LIMITS)
        for name, limits in configured.items():
            for quantity in match_columns(list(gauged), name):
                in_force[quantity] = _combine_limits(in_force[quantity], limits)
    return recorded, in_force


def _combine_limits(first: Limits, second: Limits) -> Limits:
    minima, maxima = (
        [end for end in ends if end is not None] for ends in zip(first, second, strict=True)
    )
    return max(minima, default=None), min(maxima, default=None)


def _validate_value(quantity: str, value: float, references: Sequence[float | None]) -> None:
    """A quantity may be negative, or over 100%, only if its limits or its prediction are."""
    known = [reference for reference in references if reference is not None]
    if quantity in PARAMETERS:
        highest_um = MAX_RZ_UM if quantity == "rz_um" else MAX_RA_UM
        is_possible, expected = 0 < value <= highest_um, f"above 0 and at most {highest_um} µm"
    else:
        lowest = -math.inf if min(known, default=0) < 0 else 0
        is_percentage = bool(_PERCENT.search(quantity)) and max(known, default=0) <= 100
        highest = 100 if is_percentage else math.inf
        is_possible = math.isfinite(value) and lowest <= value <= highest
        expected = f"a finite number from {lowest:g} to {highest:g}"
    if not is_possible:
        name = parse_label(quantity).name
        raise BurnishError(f"{value:g} is not a valid reading of {name}: it must be {expected}")


def _collect_quantities(results: Sequence[Fields]) -> list[str]:
    return list(dict.fromkeys(name for result in results for name in get_predictions(result)))


def _match_quantity(part: str, results: Sequence[Fields], requested: str | None) -> str:
    quantity_names = _collect_quantities(results)
    matches = match_columns(quantity_names, requested) if requested else quantity_names
    if len(matches) != 1:
        raise BurnishError(
            f"specify which quantity of {part!r} was gauged: {', '.join(quantity_names)}"
        )
    return matches[0]


def _select_results(
    results: Sequence[Fields], at_mm: tuple[float, float] | None, view: str | None
) -> list[Fields]:
    if view is not None:
        views = dict.fromkeys(result["view"] for result in results if "view" in result)
        if view not in views:
            raise BurnishError(f"Unknown view {view!r}. This run has: {', '.join(views) or 'none'}")
        results = [result for result in results if result.get("view") == view]
    if at_mm is None:
        return list(results)
    located = [result for result in results if "at_x_mm" in result and "at_y_mm" in result]
    if not located:
        raise BurnishError("this part's results have no positions. Omit the position.")
    positions = [(result["at_x_mm"], result["at_y_mm"]) for result in located]
    nearest = min(positions, key=lambda position: math.dist(position, at_mm))
    return [
        result for result, position in zip(located, positions, strict=True) if position == nearest
    ]


def _compare_with_prediction(value: float, estimate: Estimate | None) -> dict[str, Any]:
    if estimate is None:
        return {}
    return {
        "predicted": estimate.value,
        "low": estimate.low,
        "high": estimate.high,
        "inside": estimate.low <= value <= estimate.high,
        "error_percent": 100 * (estimate.value - value) / abs(value) if value else None,
    }


def _retain_gauged_images(state_directory: Path, results: Sequence[Fields]) -> None:
    """Links them where the quota does not prune. Retraining names any that are gone."""
    for result in sample_evenly(results):
        if path := find_stored_array(state_directory, result.get("input_id", "")):
            with suppress(OSError):
                (state_directory / "images" / "gauged").mkdir(exist_ok=True)
                os.link(path, state_directory / "images" / "gauged" / path.name)
