"""What the status needs from one result: its quantities, and whether a gauge can replace it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter, ValidationError

from burnish.parts.labels import parse_label
from burnish.reasons import ReasonCode
from burnish.rounding import format_estimate
from burnish.topography.measurand import QUANTITIES
from burnish.verdict import Verdict, evaluate_interval

Fields = dict[str, Any]
Limits = tuple[float | None, float | None]

RA = "ra_um"
NO_LIMITS: Limits = (None, None)

# Causes that concern only the estimate. Any other cause may be a defect that no gauge measures.
_ESTIMATE_CODES = frozenset(
    {
        ReasonCode.IMAGE_SIZE,
        ReasonCode.UNDEREXPOSED,
        ReasonCode.OVEREXPOSED,
        ReasonCode.BLURRED,
        ReasonCode.SHARPENED,
        ReasonCode.UNEVEN_ILLUMINATION,
        ReasonCode.SCALE_MISMATCH,
        ReasonCode.GREYSCALE_IMAGE,
        ReasonCode.CHANNEL_ORDER,
        ReasonCode.BIT_DEPTH,
        ReasonCode.MODEL_UNAVAILABLE,
        ReasonCode.SIMULATED_MODEL,
        ReasonCode.OUT_OF_DISTRIBUTION,
        ReasonCode.OUT_OF_RANGE,
        ReasonCode.NO_SKILL,
        ReasonCode.DRIFT,
        ReasonCode.GOLDEN_SET_FAILED,
        # A reading is judged against the tighter of the recorded and the current limits.
        ReasonCode.CONFIGURATION_CHANGED,
        ReasonCode.CONFIGURATION_INVALID,
        ReasonCode.NOT_CALIBRATED,
        ReasonCode.CALIBRATION_MISMATCH,
        ReasonCode.STATION_CHECK_FAILED,
        ReasonCode.STATION_CHECK_EXPIRED,
        ReasonCode.MEASURAND_MISMATCH,
        ReasonCode.MISSING_SETTING,
        ReasonCode.UNKNOWN_CATEGORY,
    }
)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Measurement(NamedTuple):
    """A result's estimates and limits, by quantity."""

    estimates: dict[str, Estimate]
    limits: dict[str, Limits]


_MEASUREMENT = TypeAdapter(Measurement, config=ConfigDict(allow_inf_nan=False, defer_build=True))


def get_surface_quantity(result: Fields) -> str:
    """Return the name of a `roughness` result's value field, such as `ra_um` or `rz_um`."""
    parameter: Any = str(result.get("parameter"))
    return QUANTITIES.get(parameter, RA)


def parse_measurement(result: Fields) -> Measurement:
    """Return the value of a `roughness` result, or the `predicted` and `limits` of another kind.

    Other programs may record malformed fields, which give an empty measurement.
    """
    if result["kind"] == "roughness":
        quantity = get_surface_quantity(result)
        numbers = result.get(quantity), result.get("low_um"), result.get("high_um")
        estimates = {} if None in numbers else {quantity: numbers}
        limits = {quantity: (result.get(f"min_{quantity}"), result.get(f"max_{quantity}"))}
    elif "limits" in result:
        estimates, limits = result.get("predicted", {}), result["limits"]
    else:
        return Measurement({}, {})
    try:
        return _MEASUREMENT.validate_python((estimates, limits))
    except ValidationError:
        return Measurement({}, {})


def evaluate_limits(low: float, high: float, limits: Limits) -> Verdict:
    return evaluate_interval(low, high, minimum=limits[0], maximum=limits[1])


def is_blocked(result: Fields) -> bool:
    return bool(result.get("refused") or result.get("pass_blocked"))


def is_finish_unconfirmed(result: Fields) -> bool:
    """Return whether a finish is expected and was not confirmed by an unblocked result."""
    if result.get("unexpected_finish"):
        return True
    is_confirmed = "unexpected_finish" in result and not is_blocked(result)
    return bool(result.get("expected_finish")) and not is_confirmed


def is_estimate_reason(code: str | None) -> bool:
    return code in _ESTIMATE_CODES


def list_required_readings(result: Fields, measurement: Measurement) -> list[str]:
    """Return the quantities whose passing gauge readings replace a result that did not pass.

    The list is empty if no gauge reading can replace it.
    """
    if is_finish_unconfirmed(result):
        return []
    if is_blocked(result):
        if code := result.get("reason_code"):
            is_replaceable = is_estimate_reason(code)
        else:  # Recorded before reason codes existed.
            is_replaceable = result["kind"] == "spray" or result.get("unfamiliar") is True
        return list(measurement.limits) if is_replaceable else []
    undecided = [
        quantity
        for quantity, limits in measurement.limits.items()
        if not (estimate := measurement.estimates.get(quantity))
        or evaluate_limits(estimate.low, estimate.high, limits) != "pass"
    ]
    return undecided or list(measurement.limits)


def describe_estimates(estimates: Mapping[str, Estimate], limits: Mapping[str, Limits]) -> str:
    """Return the estimates as text, with no number rounded onto or across one of its `limits`.

    >>> describe_estimates({"ra_um": Estimate(1.234, 1.1, 1.4)}, {})
    'Ra 1.23 µm (1.1 to 1.4)'
    """
    descriptions = []
    for quantity, estimate in estimates.items():
        name, unit = parse_label(quantity)
        descriptions.append(f"{name} {format_estimate(estimate, limits.get(quantity, ()), unit)}")
    return "; ".join(descriptions)
