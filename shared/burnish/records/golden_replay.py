"""Judges the golden set's stored inputs with a given set of models and calibrations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from burnish.config.cell import Cell
from burnish.errors import BurnishError, get_reason
from burnish.files.images import Image
from burnish.inspection.settings import SurfaceLimits
from burnish.kinds import get_kind
from burnish.kinds.replay import ReplayInputs
from burnish.learning.store import ModelStore
from burnish.parts.measurements import NO_LIMITS, Fields, evaluate_limits, parse_measurement
from burnish.parts.views import compute_mean_estimate
from burnish.records.control_charts import read_model_hashes
from burnish.records.golden_set import GoldenPart, get_image_path
from burnish.records.series import get_recipe_limits
from burnish.records.slots import get_slots
from burnish.runtime.arrays import hash_array
from burnish.storage.images import read_stored_array
from burnish.verdict import Verdict, select_worst_verdict

_FINISH_SLOT_PREFIX = "roughness.models_by_finish."
_STATE_FIELDS = ("refused", "pass_blocked", "reason_code")


@dataclass(frozen=True)
class Candidate:
    """Model hashes by cell-file key, and station calibration ids by camera."""

    models: Mapping[str, str]
    calibrations: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class GoldenOutcome:
    """The most favourable `verdict` that a golden part can get, or the `error` of its replay.

    `is_bad` says that a reading is outside the recipe's current limits, or that a person rejected
    the part.
    """

    part: str
    recipe: str | None
    is_bad: bool
    gauged: dict[str, float]
    verdict: Verdict | None
    error: str | None = None

    @property
    def is_false_accept(self) -> bool:
        return self.is_bad and self.verdict == "pass"


def read_active_candidate(cell: Cell) -> Candidate:
    """Return the models and calibrations that are in use."""
    return Candidate(read_model_hashes(cell), read_active_calibrations(cell))


def read_active_calibrations(cell: Cell) -> dict[str, str]:
    ids = {name: cell.open_station(name).get_status().calibration_id for name in cell.cameras}
    return {name: id for name, id in ids.items() if id}


def is_bad_part(cell: Cell, part: GoldenPart) -> bool:
    recipe = cell.recipes.get(part.recipe or "")
    for reading in part.readings:
        limits = reading.minimum, reading.maximum
        if recipe:
            limits = get_recipe_limits(recipe.model_dump(), reading.quantity)
        if evaluate_limits(reading.value, reading.value, limits) == "fail":
            return True
    return part.is_rejected


def replay_golden_parts(
    cell: Cell, parts: Sequence[GoldenPart], candidate: Candidate
) -> list[GoldenOutcome]:
    """Judge `parts` with `candidate`, under the limits in the cell file."""
    store = ModelStore(cell.state)
    for slot, path in get_slots(cell).items():
        if slot in candidate.models and not store.get_path(candidate.models[slot]).exists():
            store.add_model(path)
    inputs = _GoldenInputs(cell, {id: name for part in parts for id, name in part.files.items()})
    outcomes = []
    for part in parts:
        gauged = {reading.quantity: reading.value for reading in part.readings}
        identity = part.part, part.recipe, is_bad_part(cell, part), gauged
        try:
            outcomes.append(GoldenOutcome(*identity, _evaluate_part(inputs, part, candidate)))
        except Exception as error:  # Any fault must refuse the change, and not stop the recorder.
            outcomes.append(GoldenOutcome(*identity, None, get_reason(error).message))
    return outcomes


class _GoldenInputs(ReplayInputs):
    def __init__(self, cell: Cell, file_names: Mapping[str, str]) -> None:
        super().__init__(cell)
        self._file_names = file_names

    def read_image(self, result: Fields) -> Image:
        path = get_image_path(self.cell, self._file_names[result["input_id"]])
        image = read_stored_array(path)
        if hash_array(image) != result["array"]["hash"]:
            raise BurnishError(f"{path} does not match the recorded hash")
        return image


def _evaluate_part(inputs: ReplayInputs, part: GoldenPart, candidate: Candidate) -> Verdict:
    """A valid station check selects other intervals than an expired one, so both are tried."""
    is_calibrated = any(result.get("source") in candidate.calibrations for result in part.results)
    recipe = inputs.cell.recipes.get(part.recipe or "")
    verdicts = []
    for is_verified in (True, False) if is_calibrated else (False,):
        results = []
        for recorded in part.results:
            request = _create_request(inputs.cell, recorded, candidate, is_verified)
            recompute = get_kind(recorded["kind"]).recompute
            assert recompute
            results.append(request | to_jsonable_python(recompute(inputs, request)))
        verdicts.append(_combine_results(results, getattr(recipe, "aggregate", "") == "mean"))
    return "pass" if "pass" in verdicts else verdicts[0]


def _create_request(cell: Cell, result: Fields, candidate: Candidate, is_verified: bool) -> Fields:
    """Return `result` as if the candidate and the current recipe had produced it."""
    models, recipe = candidate.models, cell.recipes.get(result.get("recipe", ""))
    calibration = candidate.calibrations.get(result.get("source", ""))
    request: dict[str, Any] = {
        name: value for name, value in result.items() if name not in _STATE_FIELDS
    }
    detail = request["detail"] = dict(result.get("detail", {}))
    request["station_calibration"] = calibration
    match result["kind"]:
        case "roughness":
            request["interval_mode"] = "verified" if calibration and is_verified else "unverified"
            detail["models"] = {
                "model": models.get("roughness.model"),
                "finish_model": models.get("roughness.finish_model"),
                "models_by_finish": {
                    slot.removeprefix(_FINISH_SLOT_PREFIX): model_hash
                    for slot, model_hash in models.items()
                    if slot.startswith(_FINISH_SLOT_PREFIX)
                },
            }
            if recipe:
                detail["settings"] = SurfaceLimits.from_recipe(recipe).model_dump()
                request |= detail["settings"]
        case "rust":
            from burnish.cleaning.looks import METHOD_VERSION

            request["model"] = models.get("cleaning.rust_model")
            detail["method_version"] = METHOD_VERSION
        case "spray":
            request["model"] = models.get("spray.model")
            if recipe:  # A recipe may name a target without its unit.
                names = {**result.get("predicted", {}), **result["limits"]}
                limits = {name: get_recipe_limits(recipe.model_dump(), name) for name in names}
                request["limits"] = {k: v for k, v in limits.items() if v != NO_LIMITS}
    return request


def _combine_results(results: Sequence[Fields], judges_mean: bool) -> Verdict:
    """Return a run's verdict. A cleaned plate passes on rust alone if its Ra has no limit."""
    judged = [
        result
        for result in results
        if result["kind"] != "roughness"
        or {*parse_measurement(result).limits.values()} != {NO_LIMITS}
    ]
    verdicts: list[Verdict] = [
        "refused" if result.get("refused") else result["verdict"] for result in judged or results
    ]
    if not judges_mean or any(
        result.get(name) for result in results for name in (*_STATE_FIELDS, "unexpected_finish")
    ):
        worst = select_worst_verdict(verdicts)
        is_blocked = any(result.get("pass_blocked") for result in judged)
        return "measure" if worst == "pass" and is_blocked else worst
    measurements = [parse_measurement(result) for result in results]
    [quantity] = measurements[0].estimates
    mean = compute_mean_estimate(measurement.estimates[quantity] for measurement in measurements)
    return evaluate_limits(mean.low, mean.high, measurements[0].limits[quantity])
