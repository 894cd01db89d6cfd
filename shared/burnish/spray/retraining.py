"""Merging a cell's gauged runs into the training trials of its model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from burnish.spray.inputs import Value
from burnish.spray.model import SprayModel
from burnish.spray.trials import Trials

MIN_READING_COUNT = 5


def merge_trials(
    model: SprayModel,
    settings: Sequence[Mapping[str, Value]],
    results: Sequence[Mapping[str, float]],
) -> Trials:
    """Return the model's trials plus the new rows. `notes` reports any offset correction.

    A new nozzle or paint shifts every reading, and the old trials would dominate a pooled fit. If
    the median residual of the new readings exceeds the median interval half-width, it is added to
    the old readings.
    """
    old, notes = model.load_trials(), []
    shifted = old.results.copy()
    predictions = [model.predict(setting).predicted for setting in settings]
    for column, target in enumerate(model.card.targets):
        name, scale = target.name, target.scale
        rows = [
            (prediction[name].value, prediction[name].high, result[name])
            for prediction, result in zip(predictions, results, strict=True)
            if prediction and name in result
        ]
        if len(rows) < MIN_READING_COUNT:
            continue
        value, high, measured = scale.to_standard(rows).T
        shift = np.median(measured - value)
        if abs(shift) > np.median(high - value):
            shifted[:, column] = scale.to_natural(scale.to_standard(shifted[:, column]) + shift)
            size = shift * scale.size
            amount = f"{np.expm1(size):+.1%}" if scale.logged else f"{size:+.3g}"
            notes.append(f"{name} has shifted by {amount}; the earlier trials were corrected.")
    return replace(replace(old, results=shifted).append_rows(settings, results), notes=tuple(notes))
