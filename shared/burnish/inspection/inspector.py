"""Inspects one surface: classifies the finish, estimates Ra with its model, and judges both."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from burnish.errors import BurnishError
from burnish.finish.model import FinishModel
from burnish.inspection.settings import SurfaceLimits
from burnish.learning.simulation import check_simulated_model
from burnish.reasons import Reason, ReasonCode
from burnish.roughness.model import RoughnessModel
from burnish.roughness.setup import UNKNOWN_SETUP, Setup
from burnish.texture.input_validation import RETRAINABLE_CODES
from burnish.topography.measurand import Measurand
from burnish.verdict import select_worst_verdict

# An unexpected finish never passes. At this probability or more, it fails.
MIN_FAIL_PROBABILITY = 0.9

Fields = dict[str, Any]


@dataclass(frozen=True)
class Inspector:
    """The models of `[roughness]`. Finish labels are case-insensitive."""

    model: RoughnessModel | None = None
    finish_model: FinishModel | None = None
    models_by_finish: Mapping[str, RoughnessModel] = field(default_factory=dict)

    def iter_models(self) -> Iterator[RoughnessModel | FinishModel]:
        yield from filter(None, [self.model, self.finish_model, *self.models_by_finish.values()])

    def validate_limits(self, limits: SurfaceLimits) -> None:
        """Raise `BurnishError` if `limits` or `models_by_finish` names an untrained finish."""
        for finish in filter(None, [limits.finish, *self.models_by_finish]):
            if not self.finish_model:
                raise BurnishError(f"to expect {finish!r}, name a finish_model in [roughness]")
            known_labels = self.finish_model.card.labels
            if not any(_is_same_finish(finish, label) for label in known_labels):
                raise BurnishError(
                    f"{finish!r} is not one of the finishes {', '.join(known_labels)}"
                )

    def validate_models(self, limits: SurfaceLimits) -> None:
        """Raise `BurnishError` if no roughness model that `limits` may select can be judged."""
        if limits.finish:
            models = [self._select_model(limits.finish)]
        else:
            models = [self.model, *self.models_by_finish.values()]
        refusals = [_check_model(model, limits) for model in models if model]
        if all(refusals):
            for refusal in filter(None, refusals):
                raise BurnishError(refusal.message, refusal.code)

    def get_measurand(self, limits: SurfaceLimits, finish: str | None = None) -> Measurand:
        """Return what a surface with `finish` is judged on, and so what a gauge must measure."""
        model = self._select_model(finish or limits.finish or "")
        model = model or next(iter(self.models_by_finish.values()), None)
        return _merge_measurands(limits, model.measurand if model else Measurand())

    def inspect_surface(
        self,
        features: Mapping[str, float],
        limits: SurfaceLimits,
        *,
        simulated: bool,
        setup: Setup = UNKNOWN_SETUP,
        suspect_colour: list[float] | None = None,
    ) -> Fields:
        """Return the fields of a `RoughnessMeasured`. `simulated` applies to the camera.

        `features`, `setup` and `suspect_colour` are as for `RoughnessModel.predict_features`.
        """
        self.validate_limits(limits)
        fields = self._judge_surface(features, limits, simulated, setup, suspect_colour)
        if fields["refused"]:
            fields["unfamiliar"] = fields["reason_code"] in RETRAINABLE_CODES
        return fields | get_parameter_field(self.get_measurand(limits, fields.get("finish")))

    def _select_model(self, finish: str) -> RoughnessModel | None:
        matching_models = (
            model
            for label, model in self.models_by_finish.items()
            if _is_same_finish(label, finish)
        )
        return next(matching_models, self.model)

    def _judge_surface(
        self,
        features: Mapping[str, float],
        limits: SurfaceLimits,
        simulated: bool,
        setup: Setup,
        suspect_colour: list[float] | None,
    ) -> Fields:
        fields: Fields = {"brightness": features["picture.brightness"]}
        blocked_fields: Fields = {}
        if self.finish_model:
            finish = self.finish_model.predict_features(features)
            fields |= {"finish_model": self.finish_model.hash}
            training_calibration = self.finish_model.card.calibration
            refusal = _check_simulated(self.finish_model, simulated) or setup.find_mismatch(
                training_calibration
            )
            if not refusal and finish.refused and finish.reason_code:
                refusal = Reason(finish.reason_code, finish.refused)
            if refusal and (limits.finish or self.models_by_finish):
                return fields | refusal.to_fields()
            if not refusal:
                fields |= {"finish": finish.label, "finish_probability": finish.probability}
                block_reason = setup.find_texture_change(training_calibration)
                if finish.pass_blocked and finish.reason_code:
                    block_reason = Reason(finish.reason_code, finish.pass_blocked)
                if block_reason and (limits.finish or self.models_by_finish):
                    blocked_fields = block_reason.to_blocked_fields()
        fields |= self._estimate_roughness(
            features, fields.get("finish", ""), limits, simulated, setup, suspect_colour
        )
        if limits.finish:
            fields["unexpected_finish"] = not _is_same_finish(fields["finish"], limits.finish)
        if blocked_fields and not fields["refused"]:
            # An uncertain finish may have selected the wrong model, whose `fail` is no evidence.
            failed = fields["verdict"] == "fail" and not self.models_by_finish
            return fields | blocked_fields | {"verdict": "fail" if failed else "measure"}
        if fields.get("unexpected_finish") and not fields["refused"]:
            is_confident = fields["finish_probability"] >= MIN_FAIL_PROBABILITY
            fields["verdict"] = select_worst_verdict(
                [fields["verdict"], "fail" if is_confident else "measure"]
            )
        return fields

    def _estimate_roughness(
        self,
        features: Mapping[str, float],
        finish: str,
        limits: SurfaceLimits,
        simulated: bool,
        setup: Setup,
        suspect_colour: list[float] | None,
    ) -> Fields:
        if not (model := self._select_model(finish)):
            return Reason(
                ReasonCode.MODEL_UNAVAILABLE,
                f"The finish is {finish}, which has no roughness model. "
                "Use the gauge, or train one and name it in models_by_finish.",
            ).to_fields()
        if refusal := _check_simulated(model, simulated) or _check_model(model, limits):
            return {"model": model.hash, **refusal.to_fields()}
        estimate, validator = (
            model.predict_features(features, setup, suspect_colour, limits.confidence_level),
            model.card.screen,
        )
        comparable = validator.names[-1] in features  # A small image lacks the coarse scales.
        minimum_um, maximum_um = limits.bounds_um
        return {
            **vars(estimate),
            "verdict": estimate.verdict(minimum_um=minimum_um, maximum_um=maximum_um),
            "model": model.hash,
            "novelty": validator.compute_novelty(features) if comparable else None,
            "magnification": validator.estimate_magnification(features) if comparable else None,
        }


def get_parameter_field(measurand: Measurand) -> Fields:
    """Return a result's `parameter`, which is absent for Ra."""
    return {"parameter": None if measurand.parameter == "Ra" else measurand.parameter}


@lru_cache(64)
def _merge_measurands(limits: SurfaceLimits, trained: Measurand) -> Measurand:
    """Return the limits' measurand, completed by the model's if the two are compatible."""
    required = limits.get_measurand(trained.parameter)
    return required.merge_settings(trained) if required.is_compatible(trained) else required


def _check_model(model: RoughnessModel, limits: SurfaceLimits) -> Reason | None:
    """Return a refusal if the model's estimates cannot be judged against `limits`."""
    required = _merge_measurands(limits, model.measurand)
    if required.is_compatible(model.measurand):
        return model.check_level(limits.confidence_level)
    return Reason(
        ReasonCode.MEASURAND_MISMATCH,
        f"The recipe limits {required.format_text()}, but the model estimates "
        f"{model.measurand.format_text()}. Use a model of the recipe's parameter and cut-off.",
    )


def _check_simulated(model: RoughnessModel | FinishModel, simulated_camera: bool) -> Reason | None:
    return check_simulated_model(
        f"The {model.card.kind} model",
        "this camera",
        model_simulated=model.card.simulated,
        target_simulated=simulated_camera,
    )


def _is_same_finish(finish: str, other_finish: str) -> bool:
    return finish.casefold() == other_finish.casefold()
