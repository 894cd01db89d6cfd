"""Judges a recorded run's intervals against other limits, without measuring again."""

from collections.abc import Sequence
from typing import NamedTuple

from burnish.config.cell import Cell
from burnish.config.cleaning import CleaningRecipe
from burnish.errors import BurnishError
from burnish.inspection.settings import SurfaceLimits
from burnish.parts.measurements import (
    Fields,
    Limits,
    evaluate_limits,
    get_surface_quantity,
    parse_measurement,
)
from burnish.parts.run import Run
from burnish.profile.conformity import evaluate_section
from burnish.profile.settings import TubeRecipe
from burnish.settings import Recipe
from burnish.spot.settings import AlignmentRecipe
from burnish.spray.settings import SprayRecipe
from burnish.spray.target_names import resolve_target
from burnish.verdict import Verdict, evaluate_interval, select_worst_verdict


class _RecordedSection(NamedTuple):
    ovality_interval: tuple[float, float]
    ellipticity: tuple[float, float]
    max_diameter_mm: tuple[float, float]
    min_diameter_mm: tuple[float, float]
    min_spread_mm: float
    dent_mm: float
    bulge_mm: float


def rejudge_run(cell: Cell, recipe: Recipe, run: Run, results: Sequence[Fields]) -> Verdict | None:
    """Return the verdict of `run` under the limits of `recipe`.

    Refusals, blocked passes, gaps and missing views keep their effect. The verdict is None if
    `results`, which are those of the run, lack a value that a limit needs.
    """
    settings = recipe.model_dump(mode="json")
    try:
        rejudged = {
            result["id"]: new_result
            for result in _select_judged(recipe, results)
            if (new_result := _rejudge_result(cell, recipe, result))
        }
    except KeyError, BurnishError:
        return None
    evidence, replayed = Run("", "group", first_row=0), Run(run.id, run.origin, first_row=0)
    for result in rejudged.values():
        evidence.add_result(0, 0, result, settings)
    for row, result in enumerate(results):
        if result["kind"] == "part" and rejudged and result.get("ending") == "finished":
            verdicts = [evidence.compute_conclusion().verdict]
            has_cause = result.get("pass_blocked") or result.get("reason_code")
            verdicts += ["measure"] if has_cause and result.get("verdict") != "pass" else []
            verdicts += ["refused"] if result.get("verdict") == "refused" else []
            replayed.add_result(row, 0, result | {"verdict": select_worst_verdict(verdicts)}, None)
        elif result["kind"] != "gauge" and not _is_unlimited(recipe, result):
            replayed.add_result(row, 0, rejudged.get(result["id"], result), settings)
    return replayed.compute_conclusion().verdict


def get_quantity_limits(recipe: Recipe, quantities: Sequence[str]) -> dict[str, Limits]:
    """Return the limits of `recipe` by the names in `quantities`, as results record them."""
    if not isinstance(recipe, SprayRecipe):
        surface = SurfaceLimits.from_recipe(recipe)
        return {surface.get_measurand("Ra").quantity: surface.bounds_um}
    return {resolve_target(quantities, name): pair for name, pair in recipe.get_bounds().items()}


def _is_unlimited(recipe: Recipe, result: Fields) -> bool:
    """A cleaning job measures Ra even if its recipe does not judge it."""
    is_cleaning = isinstance(recipe, CleaningRecipe) and not recipe.has_surface_limits
    return is_cleaning and result["kind"] == "roughness"


def _select_judged(recipe: Recipe, results: Sequence[Fields]) -> list[Fields]:
    """Of a tile's images, only the last is judged."""
    last_images = {result.get("tile"): result for result in results if result["kind"] == "rust"}
    others = [result for result in results if result["kind"] != "rust"]
    return [*last_images.values(), *(item for item in others if not _is_unlimited(recipe, item))]


def _rejudge_result(cell: Cell, recipe: Recipe, result: Fields) -> Fields | None:
    """Return `result` with the new limits and verdict, or None if it does not decide the run."""
    fields: Fields = {}
    match result["kind"], recipe:
        case "roughness" | "rust" | "section" | "spray" | "refusal", _ if result.get("refused"):
            return result | {"verdict": "refused"}
        case "roughness", SurfaceLimits() as limits:
            quantity, (minimum, maximum) = get_surface_quantity(result), limits.bounds_um
            if limits.parameter not in (None, result.get("parameter") or "Ra"):
                return result | {"verdict": "refused"}
            fields = {f"min_{quantity}": minimum, f"max_{quantity}": maximum}
            verdict = _judge_roughness(result, limits)
        case "rust", CleaningRecipe(grade=grade):
            maximum = getattr(cell.need("cleaning", cell.cleaning).grades, grade.lower())
            verdict = evaluate_interval(result["low"], result["high"], maximum=maximum)
            verdict = "fail" if result.get("damaged") else verdict
        case "section", TubeRecipe() as tube:
            verdict = _judge_section(result, tube)
        case "spray", SprayRecipe():
            predicted = result["predicted"]
            fields = {"limits": get_quantity_limits(recipe, [*predicted])}
            verdict = select_worst_verdict(
                evaluate_limits(predicted[name]["low"], predicted[name]["high"], bounds)
                for name, bounds in fields["limits"].items()
            )
        case "alignment", AlignmentRecipe(refine=refine, search=search):
            error, uncertainty = result["error_px"], result["uncertainty_px"]
            maximum = (refine or search).tolerance_px
            verdict = evaluate_interval(error - uncertainty, error + uncertainty, maximum=maximum)
        case _:
            return None
    is_blocked = result.get("pass_blocked") or result.get("station_check") == "failed"
    return result | fields | {"verdict": "measure" if is_blocked and verdict == "pass" else verdict}


def _judge_roughness(result: Fields, limits: SurfaceLimits) -> Verdict:
    estimates, recorded_limits = parse_measurement(result)
    _, low, high = estimates[quantity := get_surface_quantity(result)]
    verdict = evaluate_limits(low, high, limits.bounds_um)
    if not result.get("unexpected_finish"):
        return verdict
    is_limit_failure = evaluate_limits(low, high, recorded_limits[quantity]) == "fail"
    return select_worst_verdict([verdict, "measure" if is_limit_failure else result["verdict"]])


def _judge_section(result: Fields, recipe: TubeRecipe) -> Verdict:
    if recipe.shape == "none":
        return "measure"
    mean_mm = (result["major_mm"] + result["minor_mm"]) / 2
    min_radius_mm, max_radius_mm = recipe.radius_range_mm
    if not min_radius_mm <= mean_mm / 2 <= max_radius_mm:
        return "refused"
    # Ovality is relative to the nominal diameter, which may be among the changed limits.
    recorded_mm, nominal_mm = result.get("nominal_mm") or mean_mm, recipe.nominal_mm or mean_mm
    low_mm, high_mm = (result[f"ovality_{end}"] * recorded_mm for end in ("low", "high"))
    dent_mm, bulge_mm = result.get("dent_mm", 0), result.get("bulge_mm", 0)
    section = _RecordedSection(
        ovality_interval=(low_mm / nominal_mm, high_mm / nominal_mm),
        ellipticity=(result["ellipticity_low"], result["ellipticity_high"]),
        max_diameter_mm=(result["max_diameter_low_mm"], result["max_diameter_high_mm"]),
        min_diameter_mm=(result["min_diameter_low_mm"], result["min_diameter_high_mm"]),
        min_spread_mm=low_mm if dent_mm or bulge_mm else 0,
        dent_mm=dent_mm,
        bulge_mm=bulge_mm,
    )
    return evaluate_section(section, recipe)
