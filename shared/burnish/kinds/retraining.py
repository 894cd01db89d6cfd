"""The interface that retraining and model comparison require of a kind of model."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Protocol

from burnish.errors import WarningHandler
from burnish.parts.measurements import Estimate, Fields


@dataclass(frozen=True)
class LabelledSample:
    """A part's gauge values by quantity, with the results that they check and their images.

    `details` has the `detail` of each quantity's gauge reading.
    """

    part: str
    gauged: dict[str, float]
    results: list[Fields]
    image_paths: list[Path]
    details: dict[str, Fields] = field(default_factory=dict)

    @property
    def seen_at(self) -> datetime:
        return datetime.fromisoformat(self.results[0]["time"])


@dataclass(frozen=True)
class RetrainingRequest:
    """The training data and options for a new model.

    `held_out` must not be trained on. `trained_parts` are those that the active model was trained
    on. `labels` is a table of additional images. A `method` of None means the active model's.
    """

    samples: Sequence[LabelledSample]
    held_out: Sequence[LabelledSample]
    trained_parts: Sequence[str]
    labels: Path | None
    method: str | None
    simulated: bool
    warn: WarningHandler
    state_directory: Path


class Retrainer(Protocol):
    """Evaluates and retrains one model."""

    def get_exclusion_reason(self, sample: LabelledSample) -> str | None:
        """Return why `sample` cannot be trained on, or None if it can."""

    def get_group_key(self, sample: LabelledSample) -> Hashable:
        """Return the key of the samples that must stay on one side of a split."""

    def predict(self, sample: LabelledSample) -> Mapping[str, Estimate | None]:
        """Return the model's estimate of each quantity, or None where it refuses."""

    def retrain_model(self, request: RetrainingRequest, output_path: Path) -> list[str]:
        """Save a new model, and return every part or specimen that it was trained on."""
