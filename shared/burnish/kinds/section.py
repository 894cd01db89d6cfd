"""The result type of a tube's cross-section."""

from collections.abc import Iterator

from burnish.kinds.base import Kind, Reading
from burnish.kinds.replay import ReplayInputs
from burnish.messages.profile import iter_characteristics
from burnish.parts.measurements import Fields


def _iter_readings(result: Fields) -> Iterator[Reading]:
    for name, unit, value, low, high, minimum, maximum in iter_characteristics(result):
        yield Reading(
            name.capitalize(),
            unit,
            value,
            low,
            high,
            minimum,
            maximum,
            along_mm=result.get("along_mm"),
        )


def _recompute_result(inputs: ReplayInputs, result: Fields) -> Fields:
    from burnish.profile.bend import Cut
    from burnish.profile.scanning import measure_stripe
    from burnish.profile.settings import TubeSettings
    from burnish.profile.triangulation import Calibration

    image, detail = inputs.read_image(result), result["detail"]
    calibration, settings = Calibration(**detail["calibration"]), TubeSettings(**detail["settings"])
    fields = measure_stripe(image, calibration, settings, Cut(**detail["cut"]))
    if result.get("major_mm") is not None and result.get("max_diameter_low_mm") is None:
        # Version 0.1.0 recorded no extreme diameters, so there are none to compare.
        return {name: value for name, value in fields.items() if "_diameter_" not in name}
    return fields


KIND = Kind(_iter_readings, recompute=_recompute_result)
