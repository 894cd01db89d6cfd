"""The result type of a located spot."""

from collections.abc import Iterator

from burnish.errors import BurnishError
from burnish.kinds.base import Kind, Reading
from burnish.kinds.replay import ReplayInputs
from burnish.parts.measurements import Fields
from burnish.reasons import ReasonCode


def _iter_readings(result: Fields) -> Iterator[Reading]:
    name = f"Spot from target, {result.get('step') or result.get('source')}"
    yield build_distance_reading(name, result["offset_px"], result)


def build_distance_reading(name: str, distance: float, result: Fields) -> Reading:
    """Return `distance`, in pixels, as a reading with the uncertainty and limit of `result`."""
    uncertainty = result["uncertainty_px"]
    low, high = max(0, distance - uncertainty), distance + uncertainty
    # A job's intermediate frames have no verdict.
    limit = result.get("tolerance_px") if "verdict" in result else None
    return Reading(name, "px", distance, low, high, maximum=limit)


def _recompute_result(inputs: ReplayInputs, result: Fields) -> Fields:
    from burnish.spot.recording import Locator
    from burnish.spot.settings import SpotSettings, View

    camera, detail = result["source"], result["detail"]
    references = inputs.cell.spot.references if inputs.cell.spot and "reference" in result else {}
    settings = SpotSettings(method=result["method"], references=references)
    # Burnish 0.1 hashed a reference after scaling it to the depth that its values suggested.
    for bit_depth in (16, 14, 12, 10, 8):
        locator = Locator(settings, bit_depth)
        try:
            if locator.load_reference(camera)[1] == result.get("reference"):
                break
        except BurnishError as error:
            if error.code != ReasonCode.BIT_DEPTH:
                raise
    else:
        raise BurnishError(
            f"The reference of cameras.{camera} has changed since this result was recorded",
            ReasonCode.BEAM_MISMATCH,
        )
    tolerance = result.get("tolerance_px")
    view = tolerance and View(camera=camera, target_px=detail["target_px"], tolerance_px=tolerance)
    fields = locator.build_fields(inputs.read_image(result), camera, detail["region"], view)
    # A job judges the final position, not its intermediate frames.
    return {**fields, "verdict": None} if "job" in result else fields


KIND = Kind(_iter_readings, recompute=_recompute_result)
