"""Spray model inference, which needs only numpy and onnxruntime."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats
from burnish.errors import BurnishError, format_quoted, get_reason
from burnish.learning.intervals import DEFAULT_LEVEL
from burnish.learning.model import Model, ModelSource
from burnish.learning.model_file import Card
from burnish.reasons import ReasonCode
from burnish.spray.inputs import Input, Value, encode_inputs, require_settings_mapping, resolve_name
from burnish.spray.targets import LEVELS, Target, compute_predictive_std
from burnish.spray.trials import Trials

_BATCH_SIZE = 32  # Rows per batch. Keeps the kernel matrices in the CPU cache, and memory low.


class SprayCard(Card):
    kind: str = "spray"
    inputs: tuple[Input, ...]
    targets: tuple[Target, ...]
    rows: int
    settings: int


@dataclass(frozen=True)
class Estimate:
    """A predicted value, with a prediction interval for the gauge reading of one new part."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Prediction:
    """The estimate of each target by name, or None with the refusal's message and code."""

    predicted: dict[str, Estimate] | None
    refused: str | None = None
    reason_code: ReasonCode | None = None


@dataclass(frozen=True)
class PredictiveDistribution:
    """One target's mean and standard deviation at many settings, on its standardised scale."""

    target: Target
    value: Floats
    std: Floats
    is_out_of_range: NDArray[np.bool_]

    def compute_estimates(self, level: float) -> Floats:
        """Return shape (n_settings, 3): value, low and high in the target's unit."""
        low, high = self.target.compute_interval(self.value, self.std, level)
        return np.column_stack([self.target.scale.to_natural(self.value), low, high])


class SprayModel(Model[SprayCard, Mapping[str, Value], Prediction]):
    """A spray model, loaded from a model file."""

    card_type = SprayCard

    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        self._inputs = {column.name: column for column in self.card.inputs}
        self._graphs = [
            {
                part: self.load_graph(f"{part}-{index}")
                for part in ("mean", "variance", *(["value"] if target.method != "gp" else []))
            }
            for index, target in enumerate(self.card.targets)
        ]

    def predict(self, settings: Mapping[str, Value], level: float = DEFAULT_LEVEL) -> Prediction:
        """Predict every target at `settings`, a dict of input name to value in the table's units.

        `level` is the intervals' coverage. A missing or out-of-range value gives a refusal.
        """
        require_settings_mapping(settings)
        try:
            codes = self.encode_row(settings)
        except BurnishError as error:
            return Prediction(None, **get_reason(error).to_fields())
        return next(self.predict_codes(np.array([codes]), level))

    def predict_codes(self, codes: Floats, level: float = DEFAULT_LEVEL) -> Iterator[Prediction]:
        """Predict each row of `codes`, of shape (n_settings, n_inputs). Ranges are not checked."""
        return self.to_predictions(self.predict_distributions(codes), level)

    @staticmethod
    def to_predictions(
        distributions: list[PredictiveDistribution], level: float = DEFAULT_LEVEL
    ) -> Iterator[Prediction]:
        if not 0 < level <= LEVELS[-1]:
            raise BurnishError(f"level must be in (0, {LEVELS[-1]}], got {level:g}.")
        estimates = {
            distribution.target.name: distribution.compute_estimates(level)
            for distribution in distributions
        }

        def create_prediction(row: int) -> Prediction:
            if out_of_range := [
                distribution.target.name
                for distribution in distributions
                if distribution.is_out_of_range[row]
            ]:
                return Prediction(
                    None,
                    f"the prediction of {format_quoted(out_of_range)} is far outside the training "
                    "readings. Add trials near these settings and retrain.",
                    ReasonCode.OUT_OF_DISTRIBUTION,
                )
            return Prediction(
                {name: Estimate(*table[row].tolist()) for name, table in estimates.items()}
            )

        return map(create_prediction, range(len(distributions[0].value)))

    def predict_distributions(self, codes: Floats) -> list[PredictiveDistribution]:
        """Return each target's distribution at `codes`, of shape (n_settings, n_inputs)."""
        rows = encode_inputs(self.card.inputs, codes)
        batches = [rows[start : start + _BATCH_SIZE] for start in range(0, len(rows), _BATCH_SIZE)]
        distributions = []
        for target, graphs in zip(self.card.targets, self._graphs, strict=True):
            parts = {
                part: np.concatenate([graph(batch)[0][:, 0] for batch in batches], dtype=float)
                for part, graph in graphs.items()
            }
            raw = parts.get("value", parts["mean"])
            value = target.scale.clip_to_range(raw)
            std = compute_predictive_std(value, parts["mean"], parts["variance"])
            distributions.append(
                PredictiveDistribution(target, value, std, target.scale.is_out_of_range(raw))
            )
        return distributions

    def normalise_settings(
        self, settings: Mapping[str, Value], require_all: bool = False
    ) -> dict[str, Value]:
        """Return `settings` under the model's input names, without checking their ranges.

        With `require_all`, raise BurnishError if a non-constant input is missing.
        """
        normalised: dict[str, Value] = {}
        for name, value in settings.items():
            if (column := self.get_input(name)).name in normalised:
                raise BurnishError(f"{column.name} is given twice. Give it once.")
            normalised[column.name] = column.convert_value(value)
        missing = [
            model_input.name
            for model_input in self.card.inputs
            if model_input.is_varying and model_input.name not in normalised
        ]
        if require_all and missing:
            raise BurnishError(
                f"no value is given for {format_quoted(missing)}. Give every input.",
                ReasonCode.MISSING_SETTING,
            )
        return normalised

    def encode_settings(
        self, settings: Mapping[str, Value], require_all: bool = False
    ) -> dict[str, float]:
        """Return codes by input name. Raise BurnishError for a value outside the training data."""
        normalised = self.normalise_settings(settings, require_all)
        return {name: self._inputs[name].encode_value(value) for name, value in normalised.items()}

    def encode_row(self, settings: Mapping[str, Value]) -> list[float]:
        codes = self.encode_settings(settings, require_all=True)
        return [codes.get(column.name, column.low) for column in self.card.inputs]

    def get_input(self, name: str) -> Input:
        return self._inputs[resolve_name(list(self._inputs), name, "model's inputs")]

    def load_trials(self) -> Trials:
        """Return the training trials, which the model file stores."""
        positions = np.arange(self.card.rows, dtype=np.float32)[:, None]
        (table,) = self.load_graph("trials")(positions)
        codes, results = np.hsplit(table, [len(self.card.inputs)])
        names = tuple(target.name for target in self.card.targets)
        return Trials(self.card.inputs, names, codes, results)
