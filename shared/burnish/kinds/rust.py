"""Rust grades of a plate's tiles, and rust models."""

from collections.abc import Iterator
from pathlib import Path

from burnish.errors import BurnishError
from burnish.kinds.base import Kind, Reading
from burnish.kinds.replay import ReplayInputs, find_differences
from burnish.parts.measurements import Fields
from burnish.reasons import ReasonCode


def _iter_readings(result: Fields) -> Iterator[Reading]:
    if "verdict" in result:
        value, low, high, maximum = (
            100 * result[name] for name in ("fraction", "low", "high", "max_fraction")
        )
        yield Reading("Rust left on each tile", "%", value, low, high, maximum=maximum)


def _recompute_result(inputs: ReplayInputs, result: Fields) -> Fields:
    from burnish.calibration.store import load_calibration
    from burnish.cleaning.looks import METHOD_VERSION, view_frame, view_tile
    from burnish.cleaning.overview import add_unresolved_rust
    from burnish.cleaning.windows import Window
    from burnish.rust.grades import GradeLimits
    from burnish.rust.grading import load_segmenter, segment_by_colour

    settings = result["detail"]["settings"]
    segmenter = inputs.load_model(load_segmenter, result.get("model"), "rust") or segment_by_colour
    limits = GradeLimits(**settings["grades"])
    calibration_id = result.get("station_calibration")
    calibration = load_calibration(inputs.cell.state, calibration_id) if calibration_id else None
    image = inputs.read_image(result["detail"].get("image", result))
    if calibration and "window" in settings:
        frame = Window(**settings["window"]).extract_frame(image, calibration)
        view = view_frame(frame, segmenter, limits, settings["blueness"])
        view = add_unresolved_rust(view, settings.get("unresolved", 0))
    else:
        view = view_tile(
            image,
            segmenter,
            limits,
            settings["blueness"],
            settings["crop"],
            settings.get("light"),  # Only in results from before station calibration.
            calibration=calibration,
            check_channel_order=False,
        )
    fields = view.to_fields()
    if "verdict" in result:
        fields["verdict"] = view.get_verdict(result["max_fraction"])
    if result.get("pass_blocked") and fields.get("verdict") == "pass":
        # The cause is external to this image, so it still applies.
        fields |= {"verdict": "measure", "reason_code": result["reason_code"]}
    is_other_model = inputs.substitute_model and inputs.substitute_model.card.kind == "rust"
    if result["detail"].get("method_version", 1) != METHOD_VERSION and not is_other_model:
        _check_reproduced(result, fields)
    return fields


def _check_reproduced(result: Fields, fields: Fields) -> None:
    """Raise if a `result` of an earlier method differs from the recomputed `fields`."""
    if names := list(find_differences(result, fields)):
        raise BurnishError(
            f"the rust grading method has changed since this result was recorded, and now gives "
            f"another {', '.join(names)}. The recorded values stand",
            ReasonCode.MODEL_UNAVAILABLE,
        )


def _load_model(path: Path) -> object:
    from burnish.rust.model import RustModel

    return RustModel(path)


KIND = Kind(_iter_readings, recompute=_recompute_result, load_model=_load_model)
