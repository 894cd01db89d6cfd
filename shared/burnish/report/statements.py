"""States a verdict and its cause for a customer.

Recorded messages tell an operator what to do, so these sentences come from reason codes instead.
"""

from collections.abc import Sequence

from burnish.kinds import Reading
from burnish.messages.parts import PartStatus
from burnish.parts.measurements import Fields
from burnish.reasons import ReasonCode
from burnish.rounding import format_limits

_CAUSES: dict[str, str] = {
    ReasonCode.IMAGE_SIZE: "The image had an unsuitable size",
    ReasonCode.UNDEREXPOSED: "The image was too dark",
    ReasonCode.OVEREXPOSED: "The image was too bright",
    ReasonCode.BLANK_IMAGE: "The image was blank",
    ReasonCode.BLURRED: "The image was blurred",
    ReasonCode.SHARPENED: "The image was sharpened",
    ReasonCode.SCALE_MISMATCH: "The magnification differed from the model's",
    ReasonCode.MODEL_UNAVAILABLE: "No usable model was available",
    ReasonCode.SIMULATED_MODEL: "The model was trained on simulated data",
    ReasonCode.OUT_OF_DISTRIBUTION: "The input was unlike the model's training data",
    ReasonCode.OUT_OF_RANGE: "A value was outside the range that the model covers",
    ReasonCode.AMBIGUOUS_CLASS: "The finish could not be identified",
    ReasonCode.NO_SKILL: "The model failed its validation",
    ReasonCode.DRIFT: "A drift warning was active",
    ReasonCode.GOLDEN_SET_FAILED: "The model failed its check against reference parts",
    ReasonCode.PART_MISPLACED: "The part was not where the recipe expects it",
    ReasonCode.NOT_CALIBRATED: "The station was not calibrated",
    ReasonCode.CALIBRATION_MISMATCH: "The station did not match its calibration",
    ReasonCode.STATION_CHECK_FAILED: "The station's last check had failed",
    ReasonCode.STATION_CHECK_EXPIRED: "The station's last check had expired",
    ReasonCode.TOO_RUSTY: "The surface was too rusty to assess",
    ReasonCode.AMBIGUOUS_COLOUR: "The surface's colour could not be told from rust",
    ReasonCode.SURFACE_OCCLUDED: "Some of the surface was hidden",
    ReasonCode.PART_NOT_FOUND: "The part's presence was not confirmed",
    ReasonCode.HEAT_TINT: "The surface showed heat tint",
    ReasonCode.NO_FEASIBLE_SETTINGS: "No process settings met the requirements",
    ReasonCode.NOT_CONVERGED: "The alignment did not converge",
    ReasonCode.NO_STRIPE: "No laser line was found in the image",
    ReasonCode.NO_ARC: "No tube was found in the profile",
    ReasonCode.POOR_FIT: "The profile did not fit the expected shape",
    ReasonCode.DISCARDED_POINTS: "Missing or discarded points could hide a defect",
    ReasonCode.MEASURAND_MISMATCH: "The model predicts another quantity than the one specified",
    ReasonCode.UNIDENTIFIED_PART: "The part's identity was not established",
    ReasonCode.MISSING_VIEW: "A required view was not recorded",
    ReasonCode.INPUT_LOST: "Some inputs were lost",
    ReasonCode.JOB_UNFINISHED: "The job has not ended, or its result was not recorded",
    ReasonCode.JOB_ABORTED: "The job was stopped before its end",
    ReasonCode.JOB_INTERRUPTED: "The job was interrupted",
    ReasonCode.CONFIGURATION_CHANGED: "The configuration changed during the run",
}
_OPENINGS = {
    "pass": "The run met its specification.",
    "fail": "The run did not meet its specification.",
    "measure": "The run was inconclusive.",
    "refused": "The run gave no usable evidence of conformity.",
}


def describe_cause(code: str | None, message: str | None = None) -> str:
    """Return one sentence, or none. A record without a `code` gives its message's first one."""
    if code:
        return f"{_CAUSES.get(code) or 'Cause: ' + code.replace('_', ' ')}."
    return get_first_sentence(message or "")


def describe_result_cause(result: Fields) -> str:
    """Return why a result was refused or could not pass, or an empty string."""
    message = result.get("refused") or result.get("pass_blocked")
    return describe_cause(result.get("reason_code"), message) if message else ""


def get_first_sentence(message: str) -> str:
    """Return a message's finding, without the remedy that follows it."""
    sentence = message.partition(". ")[0].removesuffix(".")
    return f"{sentence[:1].upper()}{sentence[1:]}." if sentence else ""


def describe_run(
    verdict: str, code: str | None, worst_readings: Sequence[Reading], results: Sequence[Fields]
) -> str:
    """Return a run's `verdict`, with the readings, finishes, damage and cause that explain it."""
    if verdict == "pass":
        is_predicted = any(
            reading.is_predicted and reading.verdict != "none" for reading in worst_readings
        )
        return (
            "The run is predicted to meet its specification."
            if is_predicted
            else _OPENINGS[verdict]
        )
    relation = "is outside" if verdict == "fail" else "straddles"
    sentences = [_OPENINGS[verdict]]
    sentences += [
        f"{reading.title}: {reading.format_estimate()} {relation} the specification, "
        + format_limits(reading.minimum, reading.maximum, reading.unit).removeprefix("limits ")
        + "."
        for reading in worst_readings
        if reading.verdict == verdict
    ]
    for result in results:
        if result.get("unexpected_finish"):
            finish, expected = result.get("finish"), result.get("expected_finish")
            sentences.append(f"The finish was classified as {finish}, not {expected}.")
        if result.get("damaged") is True:
            sentences.append("The surface shows laser damage.")
    sentences.append(describe_cause(code))
    return " ".join(filter(None, dict.fromkeys(sentences)))


def describe_status(status: PartStatus, run_statement: str) -> str:
    """Return the basis of a part's status. `run_statement` describes its latest run."""
    if status.decided_by == "gauge" and status.status == "fail":
        return "A reference gauge reading is outside the limits."
    if status.decided_by != "run":
        return status.summary
    if status.status != status.verdict:
        return "An earlier run failed, and no rework is recorded."
    return run_statement
