"""Guided gauge studies. Each trial is a dry run, so it changes no part's status and no yield."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from burnish.config.cell import Cell
from burnish.errors import BurnishError, format_quoted
from burnish.messages.jobs import StartJob
from burnish.messages.quality import StudyPlanned
from burnish.parts.measurements import NO_LIMITS, Fields
from burnish.quality import GaugeRR, Type1Study, compute_gauge_rr, compute_type1_study
from burnish.quality.bias import MIN_TYPE1_COUNT
from burnish.quality.gauge_rr import MIN_PART_COUNT
from burnish.reasons import ReasonCode
from burnish.records.control_charts import read_model_hashes
from burnish.records.series import PREDICTED_QUANTITIES, get_label, get_recipe_limits
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import SCALAR_QUANTITIES
from burnish.storage.queries import read_latest

# A part that is refused this often in one trial leaves the study.
MAX_REFUSALS = 3

# A dry run of any other kind of recipe does not measure the part.
_STUDY_RECIPE_KINDS = ("inspection", "tube")


class StudyStep(NamedTuple):
    """One trial. `number` counts all the study's steps from 1, and `trial` its rounds."""

    number: int
    trial: int
    operator: str | None
    part: str


@dataclass(frozen=True)
class StudyProgress:
    """The `values` by step number, and the `steps` of the parts that are still in the study.

    `attempt_count` includes refused and aborted runs. `last_failure` is the summary of the last
    run of `next_step`, if it gave no value.
    """

    plan: StudyPlanned
    steps: list[StudyStep]
    values: dict[int, float]
    excluded_parts: list[str]
    attempt_count: int
    refused_count: int
    last_failure: str | None
    configuration_count: int

    @property
    def next_step(self) -> StudyStep | None:
        return next((step for step in self.steps if step.number not in self.values), None)

    @property
    def is_predicted(self) -> bool:
        return self.plan.quantity in PREDICTED_QUANTITIES

    def list_caveats(self) -> list[str]:
        """Return the statements that must accompany the study's figures."""
        findings = {
            "Simulated: no real part was measured.": self.plan.simulated,
            "The values are predicted by a model. Repeatability does not show its error from part "
            "to part: see the bias against the reference gauge.": self.is_predicted,
            f"Refused trials: {self.refused_count}.": self.refused_count,
            f"These parts were refused {MAX_REFUSALS} times in one trial, and are left out: "
            f"{format_quoted(self.excluded_parts)}.": self.excluded_parts,
            "The cell's configuration changed during the study.": self.configuration_count > 1,
        }
        return [note for note, applies in findings.items() if applies]

    def get_columns(self) -> tuple[list[float], list[str], list[str | None]]:
        """Return the value, part and operator of each trial. Raises if the study is incomplete."""
        if step := self.next_step:
            raise BurnishError(
                f"Study {self.plan.id} is incomplete: trial {step.trial} of part {step.part!r} is "
                "next. Continue it in the console.",
                ReasonCode.UNBALANCED_STUDY,
            )
        values = [self.values[step.number] for step in self.steps]
        return values, [step.part for step in self.steps], [step.operator for step in self.steps]

    def compute_result(self) -> GaugeRR | Type1Study:
        """Return the analysis with default options, or raise `BurnishError` with the cause."""
        (values, parts, operators), plan = self.get_columns(), self.plan
        if plan.reference is not None and plan.tolerance:
            return compute_type1_study(values, plan.reference, plan.tolerance)
        return compute_gauge_rr(values, parts, operators, tolerance=plan.tolerance)


def list_study_recipes(cell: Cell) -> list[str]:
    """Return the names of the recipes that a study can use."""
    return [
        name
        for name, recipe in cell.recipes.items()
        if recipe.kind in _STUDY_RECIPE_KINDS and recipe.list_cameras()
    ]


def plan_study(
    cell: Cell,
    recipe: str,
    parts: Sequence[str],
    trial_count: int,
    *,
    by: str,
    operators: Sequence[str] = (),
    reference: float | None = None,
    tolerance: float | None = None,
) -> StudyPlanned:
    """Return the record of a new study: type-1 for one part with its `reference`, or else R&R.

    `tolerance` defaults to the span of the recipe's limits, if it has two.
    """
    if recipe not in (recipes := list_study_recipes(cell)):
        raise BurnishError(
            f"A study cannot use recipe {recipe!r}. Choose from: {', '.join(recipes) or 'none'}.",
            ReasonCode.UNKNOWN_RECIPE,
        )
    for noun, names in ("part", parts), ("operator", operators):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise BurnishError(f"List each {noun} once. Repeated: {format_quoted(repeated)}.")
    settings = cell.recipes[recipe].model_dump()
    quantity = next(
        (name for name in SCALAR_QUANTITIES if get_recipe_limits(settings, name) != NO_LIMITS),
        "ovality" if settings["kind"] == "tube" else "ra_um",
    )
    minimum, maximum = get_recipe_limits(settings, quantity)
    if tolerance is None and minimum is not None and maximum is not None:
        tolerance = maximum - minimum
    validate_tolerance(cell, recipe, quantity, tolerance)
    if len(parts) == 1:
        suggestion = "" if maximum is None else f" (with no minimum, up to {maximum:g})"
        requirements = {
            "its reference value": reference is None,
            f"a tolerance{suggestion}": tolerance is None,
            f"at least {MIN_TYPE1_COUNT} trials": trial_count < MIN_TYPE1_COUNT,
            "an empty list of operators": bool(operators),
        }
        if unmet := [text for text, is_unmet in requirements.items() if is_unmet]:
            raise BurnishError(
                f"A type-1 study of one part needs {', and '.join(unmet)}.",
                ReasonCode.MISSING_SETTING,
            )
    elif len(parts) < MIN_PART_COUNT:
        raise BurnishError(
            f"List 1 part for a type-1 study or at least {MIN_PART_COUNT} for gauge R&R, "
            f"not {len(parts)}.",
            ReasonCode.TOO_FEW_POINTS,
        )
    elif reference is not None:
        raise BurnishError("A reference value applies only to a type-1 study of one part.")
    return StudyPlanned(
        recipe=recipe,
        quantity=quantity,
        parts=list(parts),
        operators=list(operators),
        trial_count=trial_count,
        reference=reference,
        tolerance=tolerance,
        models=read_model_hashes(cell),
        by=by,
        simulated=cell.simulated,
    )


def validate_tolerance(cell: Cell, recipe: str, quantity: str, tolerance: float | None) -> None:
    """Raise if `tolerance` exceeds the span of the recipe's limits. No minimum counts as 0."""
    minimum, maximum = get_recipe_limits(cell.recipes[recipe].model_dump(), quantity)
    if tolerance and maximum is not None and tolerance > (span := maximum - (minimum or 0)) + 1e-9:
        raise BurnishError(
            f"The study's tolerance is {tolerance:g}, but the limits of "
            f"{get_label(quantity).name} in recipe {recipe!r} span only {span:g}.",
            ReasonCode.OUT_OF_RANGE,
        )


def list_steps(plan: StudyPlanned) -> list[StudyStep]:
    """Return the trials in order. Each round is shuffled, and never repeats the previous part."""
    generator = random.Random(plan.id)
    steps: list[StudyStep] = []
    operators: Sequence[str | None] = plan.operators or [None]
    for trial in range(1, plan.trial_count + 1):
        for operator in operators:
            # Only `random()` is reproducible across Python versions, unlike `shuffle()`.
            parts = sorted(plan.parts, key=lambda _: generator.random())
            if steps and parts[0] == steps[-1].part:
                parts.reverse()
            for part in parts:
                steps.append(StudyStep(len(steps) + 1, trial, operator, part))
    return steps


def create_trial_command(plan: StudyPlanned, step: StudyStep, by: str) -> StartJob:
    """Return the command that measures `step`."""
    lot = _format_lot(plan, step)
    return StartJob(recipe=plan.recipe, part=step.part, lot=lot, dry_run=True, by=by)


def find_study(
    journal: Journal, study_id: str | None, *, is_type1: bool | None = None
) -> StudyPlanned:
    """Return the study whose id begins with `study_id`, by default the latest of the given type."""
    for plan in reversed(read_latest(journal, StudyPlanned)):
        if plan.id.startswith(study_id or "") and is_type1 in (None, plan.reference is not None):
            return plan
    noun = {None: "study", True: "type-1 study", False: "gauge R&R study"}[is_type1]
    name = f" {study_id[:60]!r}" if study_id else ""
    raise BurnishError(f"No {noun}{name} is recorded. Run one on the console's Studies page.")


def read_progress(journal: Journal, plan: StudyPlanned) -> StudyProgress:
    """Return the state of a study, from its dry runs. Views are combined as in production."""
    steps = list_steps(plan)
    steps_by_lot = {_format_lot(plan, step): step for step in steps}
    plan_entry = journal.find_entry(plan.id)
    values: dict[int, float] = {}
    failures: dict[int, str] = {}
    refusals: Counter[StudyStep] = Counter()
    configurations, attempt_count = set(), 0
    for part in plan.parts:
        results_by_job: defaultdict[str | None, list[Fields]] = defaultdict(list)
        for entry in journal.iter_entries(part=part, after_row=plan_entry and plan_entry.row):
            result = entry.fields
            if not (step := steps_by_lot.get(result.get("lot", ""))) or step.number in values:
                continue
            results = results_by_job[result.get("job")]
            results.append(result)
            if result["kind"] != "part":
                continue
            attempt_count += 1
            measurements = [item for item in results if item["kind"] in ("roughness", "section")]
            readings = [item[plan.quantity] for item in measurements if plan.quantity in item]
            if refusal := next(filter(None, (item.get("refused") for item in measurements)), None):
                refusals[step] += 1
            if refusal or not readings or result.get("ending") != "dry run":
                failures[step.number] = refusal or result.get("summary", "")
                continue
            # A job's first record is its start, which holds the recipe.
            judges_mean = results[0].get("detail", {}).get("aggregate") == "mean"
            values[step.number] = fmean(readings) if judges_mean else max(readings)
            configurations.add(result.get("configuration"))
    excluded = {step.part: None for step, count in refusals.items() if count >= MAX_REFUSALS}
    steps = [step for step in steps if step.part not in excluded]
    next_number = next((step.number for step in steps if step.number not in values), 0)
    return StudyProgress(
        plan,
        steps,
        values,
        list(excluded),
        attempt_count,
        refusals.total(),
        failures.get(next_number),
        len(configurations),
    )


def _format_lot(plan: StudyPlanned, step: StudyStep) -> str:
    return f"study {plan.id}/{step.number}"
