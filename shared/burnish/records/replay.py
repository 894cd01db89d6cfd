"""Recomputes a part's results from their stored inputs, settings and models."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.kinds import get_kind
from burnish.kinds.replay import ReplayInputs, find_differences
from burnish.parallel import map_in_threads
from burnish.parts.measurements import Fields
from burnish.reasons import ReasonCode
from burnish.records.switching import find_model
from burnish.storage.journal import Journal
from burnish.storage.queries import read_latest_run


@dataclass(frozen=True)
class ReplayResult:
    """The outcome of recomputing the recorded result `id`.

    `differences` maps each changed field to its (recorded, recomputed) values. `reason` and
    `reason_code` say why the outcome is "not replayed".
    """

    id: str
    kind: str
    step: str | None
    outcome: Literal["same", "different", "not replayed"]
    differences: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    reason: str | None = None
    reason_code: ReasonCode | None = None


def replay(cell: Cell, part: str, model: str | None = None) -> list[ReplayResult]:
    """Recompute each measurement of the latest run of `part`, and compare it with its record.

    `model`, a file or a prefix of a stored model's hash, replaces the recorded model of its kind.
    """
    with Journal(cell.state) as journal:
        run_results = read_latest_run(journal, part)
    recompute_by_kind = {
        result["kind"]: recompute
        for result in run_results
        if (recompute := get_kind(result["kind"]).recompute)
    }
    results = [result for result in run_results if result["kind"] in recompute_by_kind]
    if not results:
        raise BurnishError(f"{part!r} has no measurement to recompute")
    substitute = find_model(cell, model) if model else None
    if substitute and substitute.card.kind not in recompute_by_kind:
        raise BurnishError(f"{model}: no result of {part!r} used a {substitute.card.kind} model")
    inputs = ReplayInputs(cell, substitute)

    def replay_result(result: Fields) -> ReplayResult:
        identity = result["id"], result["kind"], result.get("step")
        try:
            fields = to_jsonable_python(recompute_by_kind[result["kind"]](inputs, result))
        except BurnishError as error:
            return ReplayResult(
                *identity, "not replayed", reason=str(error), reason_code=error.code
            )
        fields.pop("detail", None)
        fields |= {"verdict": "refused"} if fields.get("refused") else {"refused": None}
        differences = find_differences(result, fields)
        return ReplayResult(*identity, "different" if differences else "same", differences)

    return list(map_in_threads(replay_result, results, "Replaying"))
