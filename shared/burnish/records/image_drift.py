"""Compares a camera's recent images with those that the model was trained on."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import median
from typing import Literal, NamedTuple

from pydantic import BaseModel

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.learning.brightness import BrightnessTrend
from burnish.learning.model_file import Card, read_model
from burnish.learning.store import ModelStore
from burnish.messages.audit import DriftChecked
from burnish.messages.base import Result
from burnish.parts.measurements import get_surface_quantity

# An image is refused at a novelty of 1. 5% of the training images exceed this.
NOVELTY_THRESHOLD = 2 / 3
_MAX_NOVEL_FRACTION = 0.4
# A warning clears only well inside its limit, so that it does not oscillate.
_HYSTERESIS = 0.7
_EVALUATIONS_PER_WINDOW = 4
_EXPOSURE_AUGMENTATION = (0.8, 1.2)

_MESSAGE_TERMS = {
    "brightness": ("darker", "brighter", "the lamp, the lens and the exposure"),
    "zoom": ("less magnified", "more magnified", "the zoom and the working distance"),
}


class ImageStream(NamedTuple):
    """The images that share a window."""

    watched: str
    model: str
    recipe: str | None


class _Sample(NamedTuple):
    brightness: float
    magnification: float | None
    novelty: float
    is_refused: bool


class _TrainingBrightness(BaseModel):
    brightness: tuple[float, float]


class _BaselineCard(Card):
    """The part of a roughness card that can be read without numpy."""

    screen: _TrainingBrightness
    brightness_trend: BrightnessTrend | None = None

    def get_brightness_range(self) -> tuple[float, float]:
        """A format-1 card has only the range of its augmented training images."""
        if self.brightness_trend:
            return self.brightness_trend.get_range()
        levels = zip(self.screen.brightness, _EXPOSURE_AUGMENTATION, strict=True)
        low, high = sorted(level / gain for level, gain in levels)
        return low, high


class ImageWindow:
    """A sliding window over one stream, which is evaluated four times in its length."""

    def __init__(self, cell: Cell, stream: ImageStream) -> None:
        self._stream, self._settings = stream, cell.drift
        self._samples: deque[_Sample] = deque(maxlen=cell.drift.pictures)
        self._new_sample_count = 0
        self._card = _read_card(cell, stream.model)

    def add_result(self, result: Result) -> None:
        """Append the image statistics of a `roughness` result."""
        brightness, magnification, novelty = (
            _get_number(result, name) for name in ("brightness", "magnification", "novelty")
        )
        trend = self._card and self._card.brightness_trend
        ra_um = _get_number(result, get_surface_quantity(result.model_dump(include={"parameter"})))
        if brightness and trend and ra_um and ra_um > 0:
            brightness = trend.normalise_brightness(brightness, ra_um)
        sample = _Sample(brightness or 0, magnification, novelty or 0, bool(result.refused))
        self._samples.append(sample)
        self._new_sample_count += 1

    def evaluate_checks(
        self, get_previous: Callable[[str], DriftChecked | None]
    ) -> Iterator[DriftChecked]:
        """Yield the checks if they are due. `get_previous` gives a check's last finding."""
        length = self._settings.pictures
        if len(self._samples) < length or self._new_sample_count < length / _EVALUATIONS_PER_WINDOW:
            return
        self._new_sample_count = 0
        # An out-of-distribution image, such as an empty view, does not measure the set-up.
        parts = [sample for sample in self._samples if sample.novelty <= 1]
        if len(parts) >= length / 2:
            level, previous = median(part.brightness for part in parts), get_previous("brightness")
            baseline = self._get_brightness_baseline((previous and previous.baseline) or level)
            limit_percent = self._settings.brightness_percent
            yield self._check_shift("brightness", level, baseline, limit_percent, previous)
            if zooms := [part.magnification for part in parts if part.magnification]:
                limit_percent = self._settings.zoom_percent
                yield self._check_shift(
                    "zoom", median(zooms), 1, limit_percent, get_previous("zoom")
                )
        yield self._check_texture(get_previous("texture"))

    def _get_brightness_baseline(self, first_level: float) -> float:
        """The first window refines the training brightness, but only within its uncertainty."""
        low, high = self._card.get_brightness_range() if self._card else (first_level, first_level)
        return min(max(first_level, low), high) or 1

    def _check_shift(
        self,
        check: Literal["brightness", "zoom"],
        level: float,
        baseline: float,
        limit_percent: float,
        previous: DriftChecked | None,
    ) -> DriftChecked:
        change_percent = 100 * (level / baseline - 1)
        is_drifting = _is_over_limit(abs(change_percent), limit_percent, previous)
        lower, higher, causes = _MESSAGE_TERMS[check]
        finding = f"{abs(change_percent):.0f}% {lower if change_percent < 0 else higher}"
        remedy = f" Check {causes}, or gauge some parts and retrain." if is_drifting else ""
        return DriftChecked(
            **self._stream._asdict(),
            check=check,
            drifting=is_drifting,
            value=level,
            baseline=baseline,
            summary=f"{self._stream.watched}: the images are {finding} than in training "
            f"(limit {limit_percent:g}%).{remedy}",
        )

    def _check_texture(self, previous: DriftChecked | None) -> DriftChecked:
        fraction = sum(
            sample.is_refused or sample.novelty > NOVELTY_THRESHOLD for sample in self._samples
        ) / len(self._samples)
        is_drifting = _is_over_limit(fraction, _MAX_NOVEL_FRACTION, previous)
        remedy = " Check the focus and the parts, or gauge some and retrain." if is_drifting else ""
        return DriftChecked(
            **self._stream._asdict(),
            check="texture",
            drifting=is_drifting,
            value=100 * fraction,
            summary=f"{self._stream.watched}: {fraction:.0%} of the last {len(self._samples)} "
            f"images were refused, or nearly out of distribution.{remedy}",
        )


def get_image_stream(result: Result) -> ImageStream | None:
    """Return the stream of a result, or None if it carries no image statistics."""
    model = getattr(result, "model", None)
    if not isinstance(model, str) or _get_number(result, "brightness") is None:
        return None
    return ImageStream(result.source or "camera", model, result.recipe)


def _get_number(result: Result, name: str) -> float | None:
    value = getattr(result, name, None)
    return value if isinstance(value, float | int) else None


def _is_over_limit(value: float, limit: float, previous: DriftChecked | None) -> bool:
    return value > limit * (_HYSTERESIS if previous and previous.drifting else 1)


def _read_card(cell: Cell, model_hash: str) -> _BaselineCard | None:
    paths = cell.roughness.get_model_paths() if cell.roughness else []
    for path in (
        [ModelStore(cell.state).get_path(model_hash), *paths] if model_hash.isalnum() else ()
    ):
        with suppress(BurnishError):
            if (model := read_model(path, _BaselineCard)).hash == model_hash:
                return model.card
    return None
