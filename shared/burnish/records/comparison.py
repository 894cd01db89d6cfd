"""Paired comparison of a candidate model with the active one, on held-out gauged parts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.kinds import get_kind
from burnish.kinds.retraining import LabelledSample
from burnish.learning.model_file import Card, read_model
from burnish.parallel import map_in_threads
from burnish.parts.measurements import Estimate
from burnish.records.labelled_samples import create_held_out_filter, read_samples
from burnish.records.slots import get_slots
from burnish.records.switching import choose_slot, find_model
from burnish.storage.journal import Journal

MIN_PART_COUNT = 5

Finding = Literal["better", "worse", "no clear difference", "too few parts to tell"]


@dataclass(frozen=True)
class Score:
    """One model's metrics for one quantity, over the readings that it did not refuse."""

    model: str
    readings: int
    refused: int
    mae: float | None = None
    mape_percent: float | None = None
    bias: float | None = None
    coverage_percent: float | None = None


@dataclass(frozen=True)
class Comparison:
    """Both models' scores for one quantity, and their paired difference.

    `gain` is the current model's mean absolute error minus the candidate's, in the quantity's
    unit, over the `parts` that both predicted. `gain_low` and `gain_high` bound its 90% Student's t
    confidence interval. All three are None with fewer than `MIN_PART_COUNT` parts.
    """

    quantity: str
    current: Score
    candidate: Score
    parts: int
    finding: Finding
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None


def compare(
    cell: Cell, name: str, slot: str | None = None, *, assume_held_out: bool = False
) -> list[Comparison]:
    """Return a comparison of a candidate with the active model, for each gauged quantity.

    Parameters
    ----------
    cell : Cell
    name : str
        The candidate: a model file, or a prefix of a stored model's hash.
    slot : str, optional
        The active model's key in the cell file. Required if several slots take this kind.
    assume_held_out : bool, default False
        Also use parts that predate a model whose training parts the journal does not list.
    """
    candidate = find_model(cell, name)
    kind = candidate.card.kind
    if not (create_retrainer := get_kind(kind).create_retrainer):
        raise BurnishError(
            f"{name}: a {kind} model cannot be compared on gauge readings. "
            "Use its `evaluate` command."
        )
    slot = choose_slot(cell, slot, kind)
    current = read_model(get_slots(cell)[slot], Card)
    if current.hash == candidate.hash:
        raise BurnishError(f"{slot} is already {candidate.hash}. Specify a different candidate.")
    with Journal(cell.state) as journal:
        gauged_samples = read_samples(cell, journal, slot)
        filters = [
            create_held_out_filter(journal, model, assume_held_out=assume_held_out)
            for model in (current, candidate)
        ]
    test_samples = [
        sample for sample in gauged_samples if all(is_held_out(sample) for is_held_out in filters)
    ]
    current_estimates, candidate_estimates = (
        list(map_in_threads(create_retrainer(model.path).predict, test_samples, "Comparing"))
        for model in (current, candidate)
    )
    rows = defaultdict(list)
    for sample, current_estimate, candidate_estimate in zip(
        test_samples, current_estimates, candidate_estimates, strict=True
    ):
        for quantity in sorted(
            sample.gauged.keys() & current_estimate.keys() & candidate_estimate.keys()
        ):
            rows[quantity].append(
                (sample, current_estimate[quantity], candidate_estimate[quantity])
            )
    if not rows:
        raise BurnishError(
            f"none of the {len(gauged_samples)} gauged parts is known to be new to both models. "
            "Gauge new parts, or pass --unseen if neither model was trained on the older ones."
        )
    return [
        _compare_quantity(name, quantity_rows, current.hash, candidate.hash)
        for name, quantity_rows in rows.items()
    ]


def _compare_quantity(
    quantity: str,
    rows: Sequence[tuple[LabelledSample, Estimate | None, Estimate | None]],
    current: str,
    candidate: str,
) -> Comparison:
    scores = (
        _compute_score(current, [(sample.gauged[quantity], old) for sample, old, _ in rows]),
        _compute_score(candidate, [(sample.gauged[quantity], new) for sample, _, new in rows]),
    )
    by_part = defaultdict(list)
    for sample, old, new in rows:
        if old and new:
            truth = sample.gauged[quantity]
            by_part[sample.part].append(abs(old.value - truth) - abs(new.value - truth))
    gains = np.array([fmean(part_gains) for part_gains in by_part.values()])
    if len(gains) < MIN_PART_COUNT:
        return Comparison(quantity, *scores, len(gains), "too few parts to tell")
    from scipy.special import stdtrit

    gain = float(gains.mean())
    half_width = float(stdtrit(len(gains) - 1, 0.95) * gains.std(ddof=1) / np.sqrt(len(gains)))
    finding: Finding = (
        "better" if gain > half_width else "worse" if gain < -half_width else "no clear difference"
    )
    return Comparison(
        quantity, *scores, len(gains), finding, gain, gain - half_width, gain + half_width
    )


def _compute_score(model: str, pairs: Sequence[tuple[float, Estimate | None]]) -> Score:
    from burnish.learning.validation import compute_coverage_percent, compute_errors

    predicted = [(truth, *interval) for truth, interval in pairs if interval]
    if not predicted:
        return Score(model, len(pairs), len(pairs))
    truth, value, low, high = np.array(predicted).T
    metrics = compute_errors(truth, value)
    return Score(
        model,
        len(pairs),
        len(pairs) - len(predicted),
        metrics.mae,
        metrics.mape_percent,
        float(np.mean(value - truth)),
        compute_coverage_percent(truth, low, high),
    )
