"""Spray predictions, and their models."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path

from burnish.errors import BurnishError
from burnish.kinds.base import Kind, Reading
from burnish.kinds.replay import ReplayInputs
from burnish.kinds.retraining import LabelledSample, RetrainingRequest
from burnish.parts.labels import parse_label
from burnish.parts.measurements import Estimate, Fields


def _iter_readings(result: Fields) -> Iterator[Reading]:
    for name, estimate in result["predicted"].items():
        minimum, maximum = result["limits"].get(name, (None, None))
        yield Reading(
            *parse_label(name),
            estimate["value"],
            estimate["low"],
            estimate["high"],
            minimum,
            maximum,
            name,
        )


def _get_limits(result: Fields) -> dict[str, Sequence[float | None]]:
    return {**dict.fromkeys(result.get("predicted", ()), (None, None)), **result.get("limits", {})}


def _recompute_result(inputs: ReplayInputs, result: Fields) -> Fields:
    from burnish.spray.model import SprayModel
    from burnish.spray.specification import assess_run

    model = inputs.load_model(SprayModel, result["model"], "spray")
    return assess_run(model, result["settings"], result["limits"])


def _load_model(path: Path) -> object:
    from burnish.spray.model import SprayModel

    return SprayModel(path)


class _SprayRetrainer:
    def __init__(self, path: Path) -> None:
        from burnish.spray.model import SprayModel

        self._model = SprayModel(path)
        self._targets = [target.name for target in self._model.card.targets]

    def get_exclusion_reason(self, sample: LabelledSample) -> str | None:
        missing = [name for name in self._targets if name not in sample.gauged]
        return f"they have no reading of {', '.join(missing)}" if missing else None

    def get_group_key(self, sample: LabelledSample) -> Hashable:
        return tuple(sorted(self._get_settings(sample).items()))

    def predict(self, sample: LabelledSample) -> Mapping[str, Estimate | None]:
        predicted = self._model.predict(self._get_settings(sample)).predicted or {}
        intervals = {
            name: Estimate(estimate.value, estimate.low, estimate.high)
            for name, estimate in predicted.items()
        }
        return dict.fromkeys(self._targets) | intervals

    def retrain_model(self, request: RetrainingRequest, output_path: Path) -> list[str]:
        from burnish.spray.retraining import merge_trials
        from burnish.spray.training import train

        if request.labels:
            raise BurnishError("a spray model stores its trials, so --labels does not apply")
        new_samples = [
            sample for sample in request.samples if sample.part not in request.trained_parts
        ]
        if not new_samples:
            raise BurnishError("the current model was trained on all gauged parts. Gauge new ones.")
        settings = [self._get_settings(sample) for sample in new_samples]
        trials = merge_trials(self._model, settings, [sample.gauged for sample in new_samples])
        for message in trials.notes:
            request.warn(message)
        simulated = request.simulated or self._model.card.simulated
        train(trials, request.method or self._model.card.method, simulated=simulated).save(
            output_path
        )
        return [*request.trained_parts, *(sample.part for sample in new_samples)]

    def _get_settings(self, sample: LabelledSample) -> dict[str, float | str]:
        settings = sample.results[-1]["settings"]
        return {self._model.get_input(name).name: value for name, value in settings.items()}


KIND = Kind(
    _iter_readings,
    get_gauge_limits=_get_limits,
    recompute=_recompute_result,
    load_model=_load_model,
    create_retrainer=_SprayRetrainer,
)
