"""The `roughness` kind: its readings, replay and retraining."""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import Any

from burnish.files.images import read_image
from burnish.files.labels import Labels
from burnish.kinds.base import Kind, Reading
from burnish.kinds.replay import ReplayInputs
from burnish.kinds.retraining import LabelledSample, RetrainingRequest
from burnish.parallel import map_in_threads
from burnish.parts.measurements import Estimate, Fields, get_surface_quantity
from burnish.parts.views import compute_mean_estimate
from burnish.reasons import ReasonCode
from burnish.runtime.arrays import hash_array
from burnish.storage.images import read_stored_array
from burnish.topography.measurand import PARAMETERS, Measurand

# Causes of a blocked pass that lie in the cell's state at the time, not in the image.
_STATION_BLOCKS = (ReasonCode.STATION_CHECK_FAILED, ReasonCode.DRIFT)


def _iter_readings(result: Fields) -> Iterator[Reading]:
    ((quantity, limits),) = _get_limits(result).items()
    numbers = result[quantity], result["low_um"], result["high_um"]
    yield Reading(PARAMETERS[quantity], "µm", *numbers, *limits, quantity)


def _get_limits(result: Fields) -> dict[str, tuple[float | None, float | None]]:
    quantity = get_surface_quantity(result)
    return {quantity: (result.get(f"min_{quantity}"), result.get(f"max_{quantity}"))}


def _recompute_result(inputs: ReplayInputs, result: Fields) -> Fields:
    from burnish.finish.model import FinishModel
    from burnish.inspection.inspector import Inspector
    from burnish.inspection.rust_grading import create_cell_grader
    from burnish.inspection.settings import SurfaceLimits
    from burnish.roughness.image_check import check_image
    from burnish.roughness.model import RoughnessModel

    # Records of 0.1.0 have neither field. Its intervals omitted the set-up's uncertainty.
    legacy = not (
        inputs.substitute_model or result.get("interval_mode") or result.get("reason_code")
    )
    load = _load_legacy_model if legacy else RoughnessModel
    image, hashes = inputs.read_image(result), result["detail"]["models"]
    by_finish = hashes["models_by_finish"].items()
    inspector = Inspector(
        inputs.load_model(load, hashes["model"], "roughness"),
        inputs.load_model(FinishModel, hashes["finish_model"], "finish"),
        {finish: inputs.load_model(load, model, "roughness") for finish, model in by_finish},
    )
    setup = _load_recorded_setup(inputs, result)
    check = check_image(
        image,
        create_cell_grader(inputs.cell.cleaning, calibration=setup.calibration),
        rust_coloured=any(
            getattr(model.card, "rust_coloured", False) for model in inspector.iter_models()
        ),
    )
    if check.refusal:
        fields = check.refusal.to_fields()
    else:
        extractor = reduce(or_, (model.extractor for model in inspector.iter_models()))
        fields = inspector.inspect_surface(
            extractor(image),
            SurfaceLimits(**result["detail"]["settings"]),
            simulated=result["simulated"],
            setup=setup,
            suspect_colour=None if legacy else check.suspect_colour,
        )
    if legacy:
        return fields | {"interval_mode": None}
    if fields.get("verdict") == "pass" and result.get("reason_code") in _STATION_BLOCKS:
        fields |= {name: result[name] for name in ("verdict", "pass_blocked", "reason_code")}
    return fields


def _load_model(path: Path) -> object:
    from burnish.roughness.reader import RoughnessReader

    return RoughnessReader(path)


def _load_legacy_model(path: Path) -> Any:
    from burnish.roughness.model import RoughnessModel

    model = RoughnessModel(path)
    model.setup_error = 0
    return model


def _load_recorded_setup(inputs: ReplayInputs, result: Fields) -> Any:
    """Return the set-up as the record's own model saw it, whatever can be loaded now."""
    from burnish.calibration.store import load_calibration
    from burnish.roughness.setup import Setup

    state, calibration_id = inputs.cell.state, result.get("station_calibration")
    if result.get("interval_mode") == "verified":
        return Setup(load_calibration(state, result["station_calibration"]), check_valid=True)
    return Setup.from_state(
        state, calibration_id, result.get("station_check") if inputs.substitute_model else None
    )


class _RoughnessRetrainer:
    def __init__(self, path: Path) -> None:
        from burnish.roughness.reader import RoughnessReader

        self._reader = RoughnessReader(path)
        self._measurand = self._reader.model.measurand

    def get_exclusion_reason(self, sample: LabelledSample) -> str | None:
        if not self._is_comparable(sample):
            return f"their readings are not of {self._measurand.format_text()}"
        return None if sample.image_paths else "their images were unusable or have been pruned"

    def get_group_key(self, sample: LabelledSample) -> Hashable:
        return sample.part

    def predict(self, sample: LabelledSample) -> Mapping[str, Estimate | None]:
        estimates = (self._reader.read(read_stored_array(path)) for path in sample.image_paths)
        numbers = ((estimate.value_um, estimate.low_um, estimate.high_um) for estimate in estimates)
        intervals = [Estimate(ra, low, high) for ra, low, high in numbers if ra and low and high]
        mean = compute_mean_estimate(intervals) if intervals else None
        return {} if self.get_exclusion_reason(sample) else {self._measurand.quantity: mean}

    def retrain_model(self, request: RetrainingRequest, output_path: Path) -> list[str]:
        from burnish.roughness import training
        from burnish.roughness.examples import Sources, measure
        from burnish.roughness.labels import read_roughness_labels

        measurand, labels = self._measurand, None
        rows: list[tuple[Any, ...]] = [
            (
                partial(read_stored_array, path),
                sample.gauged[measurand.quantity],
                sample.part,
                f"part {sample.part!r}",
            )
            for sample in request.samples
            for path in sample.image_paths
        ]
        if request.labels:
            labels = read_roughness_labels(
                request.labels, measurand.parameter, settings=measurand, warn=request.warn
            )
            rows += _iter_labelled_rows(labels, request)
        else:
            request.warn("Training on gauged parts alone. --labels adds the first training table.")
        loaders, ra_um, specimens, names = map(list, zip(*rows, strict=True))
        card, method = self._reader.model.card, self._select_method(request.method)
        sources = Sources(
            loaders,
            ra_um,
            specimens,
            names,
            request.simulated,
            self._collect_provenance(request, labels),
        )
        network = self._reader.extractor if self._reader.extractor.graphs else None
        examples = measure(sources, [method], network, request.warn)
        calibration = self._find_calibration(request)
        training.train(
            examples, output_path, method, card.level, request.warn, calibration=calibration
        )
        return specimens

    def _is_comparable(self, sample: LabelledSample) -> bool:
        return self._measurand.quantity in sample.gauged and self._measurand.is_compatible(
            self._get_gauged_measurand(sample)
        )

    def _get_gauged_measurand(self, sample: LabelledSample) -> Measurand:
        stated = sample.details.get(self._measurand.quantity, {}).get("measurand", {})
        return Measurand(**{**stated, "parameter": self._measurand.parameter})

    def _collect_provenance(self, request: RetrainingRequest, labels: Any) -> Any:
        """Return the provenance of the gauge readings and `labels`, and refuse a mixture."""
        from burnish.roughness.provenance import LabelNoise, LabelProvenance
        from burnish.topography.file_readings import combine_measurands

        measurand = labels.provenance.measurand if labels else self._measurand
        files, readings = (
            (list(labels.provenance.files), list(labels.readings)) if labels else ([], [])
        )
        for sample in request.samples:
            subject = f"the reading of part {sample.part!r}"
            measurand = combine_measurands(measurand, self._get_gauged_measurand(sample), subject)
            detail = sample.details.get(measurand.quantity, {})
            files += detail.get("files", [])
            readings.append(detail.get("readings", [sample.gauged[measurand.quantity]]))
        noise = LabelNoise.from_readings(readings)
        return LabelProvenance(measurand=measurand, noise=noise, files=files)

    def _find_calibration(self, request: RetrainingRequest) -> Any:
        """Return the calibration that holds for every training image, or None."""
        from burnish.roughness.setup import Setup

        calibration_ids = dict.fromkeys(
            result.get("station_calibration") if result.get("station_check") == "valid" else None
            for sample in request.samples
            for result in sample.results
            if not result.get("refused") or result.get("unfamiliar")
        )
        current = self._reader.model.card.calibration
        calibrations = [
            Setup.from_state(request.state_directory, calibration, None).calibration
            for calibration in calibration_ids
        ]
        calibrations += [current] * bool(request.labels)
        for candidate in current, *calibrations:
            if calibrations and all(
                Setup(calibration, check_valid=True).is_verified(candidate)
                for calibration in calibrations
            ):
                return candidate
        if current or any(calibrations):
            request.warn(
                "The training images were not all taken with a valid check of one calibration, "
                "so this model has no verified mode."
            )
        return None

    def _select_method(self, name: Any) -> Any:
        """Default to the current model's method and features, which need no download."""
        from burnish.roughness.methods import FAST_FEATURES, Method
        from burnish.texture.recipe import get_group

        card = self._reader.model.card
        if name:
            return Method(name)
        inputs = card.inputs + (card.verified.inputs if card.verified else [])
        groups: Any = list(map(get_group, inputs))
        if card.method == "auto":  # Its `sparse_pairs` would duplicate `pairs`.
            groups = [group for group in (*groups, *FAST_FEATURES) if group != "pairs"]
        kernel: Any = card.settings.get("kernel", "rbf") if card.method.endswith("-svr") else "rbf"
        return Method(card.method, tuple(dict.fromkeys(groups)), kernel)


def _iter_labelled_rows(labels: Labels, request: RetrainingRequest) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of `labels`, except images of gauged parts, which would leak into the test."""
    gauged = {
        result["array"]["hash"]
        for sample in (*request.samples, *request.held_out)
        for result in sample.results
        if "array" in result
    }
    hashes = map_in_threads(lambda image: hash_array(read_image(image)), labels.images, "Checking")
    new_indices = [index for index, image_hash in enumerate(hashes) if image_hash not in gauged]
    if duplicate_count := len(labels) - len(new_indices):
        request.warn(
            f"{duplicate_count} images in {labels.path} duplicate those of gauged parts, "
            "and are skipped."
        )
    for index in new_indices:
        name = f"{labels.path} row {labels.row_numbers[index]}"
        load = partial(read_image, labels.images[index])
        yield load, labels.values[index], str(labels.specimens[index]), name


KIND = Kind(
    _iter_readings,
    _get_limits,
    _recompute_result,
    load_model=_load_model,
    create_retrainer=_RoughnessRetrainer,
)
