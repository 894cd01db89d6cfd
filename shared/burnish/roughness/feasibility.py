"""The verdicts that a roughness model would give for a pair of limits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, get_args

import numpy as np
from scipy.special import betaincinv

from burnish.verdict import Verdict, evaluate_interval

if TYPE_CHECKING:
    from burnish.roughness.training import Evaluation

# Training warns if more of the images than this would go to the gauge.
MAX_UNDECIDED_PERCENT = 100 / 3
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Feasibility:
    """Out-of-fold verdicts, as percentages of the labelled images.

    `false_accept_percent` is the part of the `nonconforming_count` images that would pass, and
    `false_accept_upper_percent` its 95% upper confidence limit, which counts specimens.
    `nonconforming_in_passed_percent` is the part of the passed images that is outside the limits.
    `false_reject_percent` is the part of the conforming images that would fail. A rate is None if
    its denominator is 0.
    """

    pass_percent: float
    fail_percent: float
    measure_percent: float
    refused_percent: float
    nonconforming_count: int
    false_accept_percent: float | None
    false_accept_upper_percent: float | None
    nonconforming_in_passed_percent: float | None
    false_reject_percent: float | None


def compute_feasibility(
    evaluation: Evaluation, *, minimum_um: float | None = None, maximum_um: float | None = None
) -> Feasibility:
    """Judge each out-of-fold interval of `evaluation` against the limits, in µm.

    The rates hold for parts that are distributed like the labelled ones.
    """

    def evaluate_intervals(lows_um: np.ndarray, highs_um: np.ndarray) -> np.ndarray:
        return np.array(
            [
                evaluate_interval(low, high, minimum=minimum_um, maximum=maximum_um)
                for low, high in zip(lows_um, highs_um, strict=True)
            ]
        )

    predicted_um, ratios = evaluation.predicted_um, evaluation.interval_ratios
    verdicts = np.where(
        evaluation.refused,
        "refused",
        evaluate_intervals(predicted_um / ratios, predicted_um * ratios),
    )
    is_nonconforming = evaluate_intervals(evaluation.ra_um, evaluation.ra_um) == "fail"
    is_passed = verdicts == "pass"
    false_accept_percent = _compute_percent(is_passed[is_nonconforming])
    upper_percent = None
    if false_accept_percent is not None:
        # Images of one specimen are correlated, so Clopper and Pearson's limit counts specimens.
        specimen_count = len(set(evaluation.specimens[is_nonconforming]))
        passed_count = specimen_count * false_accept_percent / 100
        remaining_count = max(specimen_count - passed_count, 1e-9)
        upper_percent = 100 * float(betaincinv(passed_count + 1, remaining_count, _CONFIDENCE))
    return Feasibility(
        **{f"{name}_percent": 100 * float(np.mean(verdicts == name)) for name in get_args(Verdict)},
        nonconforming_count=int(is_nonconforming.sum()),
        false_accept_percent=false_accept_percent,
        false_accept_upper_percent=upper_percent,
        nonconforming_in_passed_percent=_compute_percent(is_nonconforming[is_passed]),
        false_reject_percent=_compute_percent(verdicts[~is_nonconforming] == "fail"),
    )


def list_feasibility_warnings(
    evaluation: Evaluation, *, minimum_um: float | None = None, maximum_um: float | None = None
) -> list[str]:
    """Warn if many parts would go to the gauge. Without limits, the median is the maximum."""
    if has_limits := bool(minimum_um or maximum_um):
        subject, remedy = "With these limits", ""
    else:
        maximum_um = float(np.median(evaluation.ra_um))
        subject = f"With a maximum of {maximum_um:.3g} µm, the labels' median"
        remedy = " Check your own limits with --min-um and --max-um."
    feasibility = compute_feasibility(evaluation, minimum_um=minimum_um, maximum_um=maximum_um)
    undecided_percent = feasibility.measure_percent + feasibility.refused_percent
    warnings = []
    if undecided_percent > MAX_UNDECIDED_PERCENT:
        warnings.append(
            f"{subject}, {undecided_percent:.0f}% of parts like these would need the gauge: only "
            f"an estimate a factor of {np.median(evaluation.interval_ratios):.2f} from a limit "
            "passes or fails. A station calibration, more specimens or better lighting narrows "
            f"the intervals.{remedy}"
        )
    if has_limits and not feasibility.nonconforming_count:
        warnings.append(
            "No label is outside the limits, so the false-accept rate is unknown. "
            "Add nonconforming parts."
        )
    return warnings


def _compute_percent(flags: np.ndarray) -> float | None:
    return 100 * float(flags.mean()) if len(flags) else None
