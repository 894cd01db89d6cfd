"""A station's qualification for one recipe. Every criterion needs positive evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from burnish.config.cell import Cell
from burnish.config.version import read_configuration
from burnish.errors import BurnishError
from burnish.files.table_headers import match_columns
from burnish.messages.quality import StudyPlanned
from burnish.parts.labels import format_quantity, parse_label
from burnish.parts.measurements import NO_LIMITS, evaluate_limits
from burnish.quality import GaugeRR
from burnish.quality.bias import MIN_CAPABLE_INDEX, RECOMMENDED_TYPE1_COUNT
from burnish.quality.gauge_rr import MIN_CATEGORY_COUNT, RECOMMENDED_PART_COUNT
from burnish.records.control_charts import read_baselines, read_model_hashes
from burnish.records.gauge_agreement import Agreement, read_agreements
from burnish.records.golden_replay import read_active_candidate, replay_golden_parts
from burnish.records.golden_set import read_golden_set
from burnish.records.series import collect_series, find_limits, get_recipe_limits, is_gauge_quantity
from burnish.records.studies import (
    StudyProgress,
    list_study_recipes,
    read_progress,
    validate_tolerance,
)
from burnish.report.quality_sections import (
    Section,
    create_agreement_section,
    create_series_section,
    create_study_section,
    format_index,
    format_percent,
    render_sections,
)
from burnish.report.templates import format_time
from burnish.settings import Recipe
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import Selection
from burnish.storage.queries import read_latest

MIN_GAUGED_PART_COUNT = 20

_NOMINAL_COVERAGE = 0.9
_COVERAGE_ALPHA = 0.05


class Criterion(NamedTuple):
    """`missing` means that the evidence is absent or insufficient."""

    name: str
    result: Literal["pass", "fail", "missing"]
    requirement: str
    evidence: str


@dataclass(frozen=True)
class Qualification:
    """The `criteria`, their `verdict`, and a self-contained `html` page with the evidence."""

    criteria: list[Criterion]
    verdict: str
    html: str

    @property
    def is_qualified(self) -> bool:
        return all(criterion.result == "pass" for criterion in self.criteria)


_Finding = tuple[Criterion | None, Section | None]


def evaluate_station(cell: Cell, recipe_name: str, selection: Selection) -> Qualification:
    """Assess the cell's models and cameras for a recipe.

    `selection` restricts the gauge readings and the production parts. Studies count only if they
    were made with the models that are in use.
    """
    recipe, models = cell.get_recipe(recipe_name, Recipe), read_model_hashes(cell)
    with Journal(cell.state) as journal:
        findings = [*_check_cameras(cell, recipe)]
        if recipe_name in list_study_recipes(cell):
            findings += _check_studies(cell, journal, recipe_name, models)
        if models:
            findings += _check_agreements(
                read_agreements(cell, journal, selection, recipe_name), recipe
            )
            findings.append(_check_golden_set(cell, recipe_name))
        findings += _describe_production(cell, journal, selection, recipe_name)
    criteria = [criterion for criterion, _ in findings if criterion]
    if not criteria:
        raise BurnishError(f"Recipe {recipe_name!r} has no model or study to qualify.")
    results = {criterion.result for criterion in criteria}
    verdict, tone = ("incomplete", "measure") if "missing" in results else ("qualified", "pass")
    if "fail" in results:
        verdict, tone = "not qualified", "fail"
    summary = Section(
        "Criteria", columns=("Criterion", "Result", "Requirement", "Evidence"), rows=criteria
    )
    html = render_sections(
        cell,
        "Station qualification",
        f"{cell.name}, recipe {recipe_name}",
        {
            "Configuration": read_configuration(cell).version,
            **{parse_label(slot.replace(".", "_")).name: model for slot, model in models.items()},
            "Lot": selection.lot,
            "Readings from": selection.since and format_time(selection.since),
            "Readings until": selection.until and format_time(selection.until),
        },
        [summary, *(section for _, section in findings if section)],
        verdict=verdict,
        tone=tone,
    )
    return Qualification(criteria, verdict, html)


def _check_cameras(cell: Cell, recipe: Recipe) -> Iterator[_Finding]:
    for camera in recipe.list_cameras() if recipe.kind in ("inspection", "cleaning") else ():
        station = cell.open_station(camera)
        status, name = station.get_status(), f"Camera {camera}"
        requirement = "Calibrated, with a valid station check"
        if status.reason:
            result = _to_result(status.check != "failed", is_sufficient=False)
            yield Criterion(name, result, requirement, status.reason.message), None
            continue
        evidence = f"Checked by {status.checked_by} at {format_time(status.checked_at or '')}"
        values = station.get_calibration().get_values()
        figures = {str(parse_label(key)): f"{round(value, 8):.4g}" for key, value in values.items()}
        section = Section(name, f"calibration {status.calibration_id}", figures)
        yield Criterion(name, "pass", requirement, evidence), section


def _check_studies(
    cell: Cell, journal: Journal, recipe: str, models: dict[str, str]
) -> Iterator[_Finding]:
    """The latest complete study of each type counts, even if an earlier one was better."""
    requirements = {
        "Type-1 study": f"Cgk of {MIN_CAPABLE_INDEX} or more, "
        f"on {RECOMMENDED_TYPE1_COUNT} readings",
        "Gauge R&R": f"%GRR of 30 or less, and ndc of {MIN_CATEGORY_COUNT} or more, on "
        f"{RECOMMENDED_PART_COUNT} parts",
    }
    plans = [
        plan
        for plan in reversed(read_latest(journal, StudyPlanned))
        if (plan.recipe, plan.models) == (recipe, models)
    ]
    for (name, requirement), is_type1 in zip(requirements.items(), (True, False), strict=True):
        studies = (
            read_progress(journal, p) for p in plans if (p.reference is not None) == is_type1
        )
        if progress := next((study for study in studies if not study.next_step), None):
            yield _evaluate_study(cell, progress, name, requirement), create_study_section(progress)
        else:
            evidence = (
                "No complete study with the models in use. Run one on the console's Studies page."
            )
            yield Criterion(name, "missing", requirement, evidence), None


def _evaluate_study(cell: Cell, progress: StudyProgress, name: str, requirement: str) -> Criterion:
    plan = progress.plan
    try:
        validate_tolerance(cell, plan.recipe, plan.quantity, plan.tolerance)
        result = progress.compute_result()
    except BurnishError as error:
        return Criterion(name, "missing", requirement, str(error))
    if isinstance(result, GaugeRR):
        percent = result.grr_tolerance_percent or result.grr_percent
        basis = "tolerance" if result.grr_tolerance_percent else "variation"
        evidence = f"{format_percent(percent)}% of {basis} ({result.rating}), ndc {result.ndc}"
        evidence += f", {result.part_count} parts"
        is_met = result.rating != "unacceptable" and result.ndc >= MIN_CATEGORY_COUNT
        is_sufficient = result.part_count >= RECOMMENDED_PART_COUNT
    else:
        evidence = (
            f"Cg {result.cg:.2f}, Cgk {format_index(result.cgk)}, {result.reading_count} readings"
        )
        is_met, is_sufficient = result.capable, result.reading_count >= RECOMMENDED_TYPE1_COUNT
    if progress.configuration_count > 1:
        return Criterion(name, "missing", requirement, "The configuration changed during the study")
    return Criterion(name, _to_result(is_met, is_sufficient), requirement, evidence)


def _to_result(is_met: bool, is_sufficient: bool) -> Literal["pass", "fail", "missing"]:
    return "fail" if not is_met else "pass" if is_sufficient else "missing"


def _check_agreements(agreements: dict[str, Agreement], recipe: Recipe) -> Iterator[_Finding]:
    from scipy.special import bdtr

    requirement = (
        f"On {MIN_GAUGED_PART_COUNT} gauged parts: no false accept, and interval coverage not "
        "significantly below its level"
    )
    settings = recipe.model_dump()
    unread = [name for name in settings.get("limits", ()) if not match_columns([*agreements], name)]
    for name in [parse_label(key).name for key in unread] or ["the gauge"] * (not agreements):
        evidence = "No gauge reading. Record readings with `burnish gauge`."
        yield Criterion(f"Agreement: {name}", "missing", requirement, evidence), None
    level = settings.get("confidence_level") or _NOMINAL_COVERAGE
    for quantity, agreement in agreements.items():
        limits = get_recipe_limits(settings, quantity)
        readings = list({reading.part: reading for reading in agreement.readings}.values())
        inside_count = sum(bool(reading.inside) for reading in readings)
        false_accepts = {
            reading.part
            for reading in agreement.readings
            if reading.low is not None
            and reading.high is not None
            and evaluate_limits(reading.low, reading.high, limits) == "pass"
            and evaluate_limits(reading.value, reading.value, limits) == "fail"
        }
        is_met = not false_accepts and bdtr(inside_count, len(readings), level) >= _COVERAGE_ALPHA
        evidence = (
            f"{len(false_accepts)} false accepts; {inside_count} of {len(readings)} parts inside "
            f"their {level:.0%} intervals; {agreement.refused_count} refused"
        )
        result = _to_result(is_met, len(readings) >= MIN_GAUGED_PART_COUNT)
        if result == "missing":
            evidence += f". Gauge {MIN_GAUGED_PART_COUNT - len(readings)} more."
        elif result == "fail":
            evidence += (
                ". Check the gauge. Then train on more parts with `burnish model retrain`, switch "
                "to that model, and gauge new parts."
            )
        criterion = Criterion(
            f"Agreement: {parse_label(quantity).name}", result, requirement, evidence
        )
        yield criterion, create_agreement_section(agreement)


def _check_golden_set(cell: Cell, recipe: str) -> _Finding:
    parts = [part for part in read_golden_set(cell) if part.recipe == recipe]
    outcomes = replay_golden_parts(cell, parts, read_active_candidate(cell))
    bad, good = ([o for o in outcomes if o.is_bad == is_bad] for is_bad in (True, False))
    bad_passes, good_passes = (sum(o.verdict == "pass" for o in group) for group in (bad, good))
    result = _to_result(
        not bad_passes and not any(outcome.error for outcome in outcomes), bool(bad and good_passes)
    )
    requirement = "Has bad parts, of which none passes, and a good part that passes"
    evidence = (
        f"{bad_passes} of {len(bad)} bad parts and {good_passes} of {len(good)} good parts pass"
    )
    if result == "missing":
        evidence += ". Add gauged parts with `burnish quality golden add`."
    criterion = Criterion("Golden set", result, requirement, evidence)
    rows: Sequence[Sequence[object]] = [
        [
            outcome.part,
            "bad" if outcome.is_bad else "good",
            ", ".join(
                format_quantity(name, f"{value:.4g}") for name, value in outcome.gauged.items()
            ),
            outcome.verdict or outcome.error,
        ]
        for outcome in outcomes
    ]
    columns = "Part", "Known as", "Gauge", "Result"
    section = Section("Golden set", "replayed with the models in use", columns=columns, rows=rows)
    return criterion, section if rows else None


def _describe_production(
    cell: Cell, journal: Journal, selection: Selection, recipe: str
) -> Iterator[_Finding]:
    """Capability describes the process and not the station, so it is no criterion."""
    baselines = read_baselines(journal)
    for key, series in collect_series(journal, selection).series.items():
        if series.recipe != recipe or is_gauge_quantity(series.quantity):
            continue
        if (limits := find_limits(cell, journal, series)) != NO_LIMITS:
            section = create_series_section(cell, series, limits, baselines.get(key))
            section.subtitle = "the process, for information"
            yield None, section
