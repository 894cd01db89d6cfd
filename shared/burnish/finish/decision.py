"""From class probabilities to a label, a label that cannot pass, or a refusal."""

from dataclasses import dataclass, replace

from burnish.dtypes import Floats
from burnish.reasons import Reason, ReasonCode

_MIN_ODDS = 1.2
_MIN_PASS_PROBABILITY = 0.5
_MAX_NOVELTY = 1.3


@dataclass(frozen=True)
class Finish:
    """The most probable label or, in `refused`, the reason for giving none and the remedy.

    With `pass_blocked`, the label cannot support a `pass`. `reason_code` belongs to whichever of
    the two is set.
    """

    label: str | None = None
    probability: float | None = None
    probabilities: dict[str, float] | None = None
    refused: str | None = None
    reason_code: ReasonCode | None = None
    pass_blocked: str | None = None


def select_label(labels: list[str], probabilities: Floats) -> Finish:
    """Return the most probable label, or a refusal if the second is nearly as probable."""
    by_label = dict(zip(labels, probabilities.tolist(), strict=True))
    best, second = sorted(labels, key=by_label.__getitem__, reverse=True)[:2]
    if by_label[best] < _MIN_ODDS * by_label[second]:
        return Finish(
            refused=f"The finish is ambiguous between {best} ({by_label[best]:.0%}) and {second} "
            f"({by_label[second]:.0%}): a label needs odds of {_MIN_ODDS:g} to 1. Inspect "
            "the part, and add it to the training set.",
            reason_code=ReasonCode.AMBIGUOUS_CLASS,
        )
    return Finish(best, by_label[best], by_label)


def restrict_pass(finish: Finish, novelty: float, *, has_skill: bool = True) -> Finish:
    """Refuse `finish`, or block its pass, unless there is positive evidence for its label.

    `novelty` is the distance to the training images, where 1 is the 95th percentile for trained
    finishes. `has_skill` is the result of the model's validation.
    """
    distance = Reason(
        ReasonCode.OUT_OF_DISTRIBUTION,
        f"The surface is unlike the training images (novelty {novelty:.2f}, limit 1), so it may "
        "have an untrained finish. Inspect the part, and add it to the training set.",
    )
    if not novelty <= _MAX_NOVELTY:
        return Finish(**distance.to_fields())
    if not (finish.label and finish.probabilities):
        return finish
    if novelty > 1:
        # The classifier is not calibrated this far out, so mix its output with a uniform prior.
        uniform = 1 / len(finish.probabilities)
        mixed = {label: (value + uniform) / 2 for label, value in finish.probabilities.items()}
        return Finish(finish.label, mixed[finish.label], mixed, **distance.to_blocked_fields())
    if not has_skill:
        reason = Reason(
            ReasonCode.NO_SKILL,
            "The finish model has no skill: in validation it was not clearly better than always "
            "predicting the most frequent class. Check the labels, add specimens and retrain.",
        )
    elif (probability := finish.probabilities[finish.label]) < _MIN_PASS_PROBABILITY:
        reason = Reason(
            ReasonCode.AMBIGUOUS_CLASS,
            f"The probability of {finish.label} is {probability:.0%}, and a pass needs "
            f"{_MIN_PASS_PROBABILITY:.0%}. Inspect the part, and add it to the training set.",
        )
    else:
        return finish
    return replace(finish, **reason.to_blocked_fields())
