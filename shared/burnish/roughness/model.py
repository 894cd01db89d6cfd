"""Inference with a roughness model. It imports neither numba nor scikit-learn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from burnish.calibration.record import StationCalibration
from burnish.dtypes import Floats
from burnish.files.images import ChannelOrder, ImageLike, convert_image
from burnish.learning.brightness import BrightnessTrend
from burnish.learning.model import ModelSource
from burnish.learning.table import to_row
from burnish.reasons import Reason, ReasonCode
from burnish.roughness.colour import POSSIBLE_RUST, ColourRange
from burnish.roughness.interval import ConformalInterval
from burnish.roughness.provenance import LabelProvenance
from burnish.roughness.setup import UNKNOWN_SETUP, Setup
from burnish.roughness.setup_guard import SetupGuard
from burnish.texture.input_validation import InputValidator
from burnish.texture.model import TextureCard, TextureModel
from burnish.texture.multiscale import GRID
from burnish.topography.measurand import QUANTITIES, Measurand, Parameter
from burnish.verdict import Verdict, evaluate_interval

RA_GRAPH, VERIFIED_GRAPH, MAP_GRAPH = "ra", "ra_verified", "map"
# How far outside the trained range of Ra an estimate may fall, as a ratio.
MAX_EXTRAPOLATION_RATIO = 1.5
# Format 1 stores no sensitivity to the set-up. This bound on the error of log Ra is that of such
# models under their worst pair of changes, on real and simulated images.
_FORMAT_1_SETUP_ERROR = math.log(1.8)

IntervalMode = Literal["verified", "unverified"]


class Margins(BaseModel):
    """The intervals of an image and of its tiles, at one confidence level."""

    model_config = ConfigDict(frozen=True)

    margin: ConformalInterval
    map_margin: ConformalInterval


class VerifiedMode(BaseModel):
    """The regressor's inputs and the intervals for a set-up that equals the training one."""

    model_config = ConfigDict(frozen=True)

    inputs: list[str]
    margin: ConformalInterval
    map_margin: ConformalInterval
    margins_by_level: dict[float, Margins] = Field(default_factory=dict)


class RoughnessCard(TextureCard):
    """Intervals have the coverage `level`. A `rust_coloured` material is not refused as rust.

    `inputs`, `margin` and `map_margin` are those of the unverified mode, except in format 1, whose
    margins omit the set-up's uncertainty. Only a model with a `calibration` has a `verified` mode.
    `margins_by_level` serves recipes with another confidence level. `labels` says which parameter
    the model estimates; `ra_range_um` is the range of that parameter.
    """

    kind: str = "roughness"
    inputs: list[str]
    map_inputs: list[str]
    settings: dict[str, float | str]
    level: float
    margin: ConformalInterval
    ra_range_um: tuple[float, float]
    screen: InputValidator
    rust_coloured: bool
    map_margin: ConformalInterval
    calibration: StationCalibration | None = None
    verified: VerifiedMode | None = None
    colour_range: ColourRange | None = None
    setup_guard: SetupGuard | None = None
    brightness_trend: BrightnessTrend | None = None
    margins_by_level: dict[float, Margins] = Field(default_factory=dict)
    labels: LabelProvenance = LabelProvenance()


@dataclass(frozen=True)
class Estimate:
    """A roughness and its interval in µm, or the reason in `refused`.

    The value is in the field of the model's `parameter`, such as `rz_um`, and the others are None.
    The maps have 4 x 4 tiles, in rows from the top left. `pass_blocked` is the reason why an
    estimate that was not refused cannot pass.
    """

    ra_um: float | None = None
    low_um: float | None = None
    high_um: float | None = None
    map_um: list[list[float]] | None = None
    map_low_um: list[list[float]] | None = None
    map_high_um: list[list[float]] | None = None
    refused: str | None = None
    reason_code: ReasonCode | None = None
    pass_blocked: str | None = None
    interval_mode: IntervalMode | None = None
    rq_um: float | None = None
    rz_um: float | None = None
    sa_um: float | None = None
    parameter: Parameter = "Ra"

    @property
    def value_um(self) -> float | None:
        """The estimate of `parameter`."""
        value_um: float | None = getattr(self, QUANTITIES[self.parameter])
        return value_um

    def verdict(
        self, *, minimum_um: float | None = None, maximum_um: float | None = None
    ) -> Verdict:
        """Return the verdict of the whole interval against the limits on `parameter`."""
        if self.low_um is None or self.high_um is None:
            return "refused"
        verdict = evaluate_interval(
            self.low_um, self.high_um, minimum=minimum_um, maximum=maximum_um
        )
        return "measure" if verdict == "pass" and self.pass_blocked else verdict


class RoughnessModel(TextureModel[RoughnessCard, Estimate]):
    """A trained Ra regressor, with its intervals and out-of-distribution checks."""

    card_type = RoughnessCard

    def __init__(self, source: ModelSource) -> None:
        super().__init__(source)
        self._ra, self._map = self.load_graph(RA_GRAPH), self.load_graph(MAP_GRAPH)
        self._verified_ra = self.load_graph(VERIFIED_GRAPH) if self.card.verified else None
        # The bound on the error of log Ra that the card's margins omit.
        self.setup_error = _FORMAT_1_SETUP_ERROR if self.card.format_version == 1 else 0

    @property
    def measurand(self) -> Measurand:
        """The parameter that the model estimates, with the settings of its labels."""
        return self.card.labels.measurand

    def check_level(self, level: float | None) -> Reason | None:
        """Return a refusal if the model has no interval with a coverage of `level` or more."""
        if level is None or level <= max([self.card.level, *self.card.margins_by_level]):
            return None
        return Reason(
            ReasonCode.MODEL_UNAVAILABLE,
            f"The roughness model has no interval at the confidence level {level:g}. "
            f"Retrain it, or use a level of at most {self.card.level:g}.",
        )

    def predict(
        self, image: ImageLike, *, channel_order: ChannelOrder = "bgr", setup: Setup = UNKNOWN_SETUP
    ) -> Estimate:
        """Estimate the Ra of `image`. The parameters are those of `RoughnessReader.read`."""
        # Imported on use, since the inference service needs neither rust grading nor an extractor.
        from burnish.roughness.image_check import check_image
        from burnish.rust.grading import grade_rust

        pixels = convert_image(image, channel_order=channel_order)
        grade = partial(grade_rust, calibration=setup.calibration)
        check = check_image(pixels, grade, rust_coloured=self.card.rust_coloured)
        if check.refusal:
            return self._create_refusal(check.refusal)
        return self.predict_features(self.extractor(pixels), setup, check.suspect_colour)

    def predict_features(
        self,
        features: Mapping[str, float],
        setup: Setup = UNKNOWN_SETUP,
        suspect_colour: list[float] | None = None,
        level: float | None = None,
    ) -> Estimate:
        """Estimate Ra from the features of `card.recipe`, in the mode that `setup` allows.

        `suspect_colour` is the image's chromaticity, if rust could not be excluded. `level` is the
        intervals' coverage, by default the card's. It is rounded up to one that the card has.
        """
        card = self.card
        if refusal := self.check_level(level):
            return self._create_refusal(refusal)
        if refusal := setup.find_mismatch(card.calibration) or card.screen.find_refusal(features):
            return self._create_refusal(refusal)
        verified = card.verified if setup.is_verified(card.calibration) else None
        guard = card.setup_guard
        if guard and (refusal := guard.find_refusal(features, verified=bool(verified))):
            return self._create_refusal(refusal)
        graph = self._verified_ra if verified and self._verified_ra else self._ra
        mode = verified or card
        (output,) = graph(to_row(features, mode.inputs)[None].astype(np.float32))
        ra_um = float(output.item())
        if refusal := check_ra_range(ra_um, card.ra_range_um):
            return self._create_refusal(refusal)
        margins: Margins | VerifiedMode | RoughnessCard = mode
        if level is not None:
            by_level = {**mode.margins_by_level, card.level: margins}
            margins = by_level[min(stored for stored in by_level if stored >= level)]
        ratio = float(self._compute_ratio(margins.margin, ra_um))
        fields: dict[str, Any] = self._compute_maps(features, ra_um, ratio, margins.map_margin)
        if suspect_colour and not (
            card.colour_range and card.colour_range.contains_colour(suspect_colour)
        ):
            fields |= POSSIBLE_RUST.to_blocked_fields()
        fields["interval_mode"] = "verified" if verified else "unverified"
        fields |= {self.measurand.quantity: ra_um, "parameter": self.measurand.parameter}
        return Estimate(low_um=ra_um / ratio, high_um=ra_um * ratio, **fields)

    def _create_refusal(self, refusal: Reason) -> Estimate:
        return Estimate(**refusal.to_fields(), parameter=self.measurand.parameter)

    def _compute_ratio(self, margin: ConformalInterval, ra_um: Floats | float) -> Floats:
        return np.asarray(np.exp(np.hypot(np.log(margin.compute_ratio(ra_um)), self.setup_error)))

    def _compute_maps(
        self,
        features: Mapping[str, float],
        ra_um: float,
        ratio: float,
        margin: ConformalInterval,
    ) -> dict[str, list[list[float]]]:
        """Return the tiles' Ra and bounds. No tile's interval is narrower than `ratio`."""
        rows = to_row(features, self._tile_inputs).reshape(GRID * GRID, -1)
        (outputs,) = self._map(rows.astype(np.float32))
        tiles = rescale_tiles(outputs.ravel(), ra_um).reshape(GRID, GRID)
        ratios = np.maximum(self._compute_ratio(margin, tiles), ratio)
        maps = {"map_um": tiles, "map_low_um": tiles / ratios, "map_high_um": tiles * ratios}
        return {name: values.tolist() for name, values in maps.items()}

    @cached_property
    def _tile_inputs(self) -> list[str]:
        return list_tile_inputs(self.card.map_inputs)


def rescale_tiles(tiles_um: Floats, ra_um: Floats | float) -> Floats:
    """Scale the tiles along the last axis to a mean of `ra_um`, since Ra is a mean of heights."""
    return np.asarray(tiles_um * ra_um / tiles_um.mean(axis=-1, keepdims=True))


def list_tile_inputs(measures: list[str]) -> list[str]:
    return [f"tiles.{tile}.{measure}" for tile in range(GRID * GRID) for measure in measures]


def check_ra_range(ra_um: float, trained_um: tuple[float, float]) -> Reason | None:
    """Return a refusal if `ra_um` extrapolates too far beyond the training range `trained_um`."""
    low, high = trained_um
    if (
        math.isfinite(ra_um)
        and low / MAX_EXTRAPOLATION_RATIO <= ra_um <= high * MAX_EXTRAPOLATION_RATIO
    ):
        return None
    return Reason(
        ReasonCode.OUT_OF_RANGE,
        f"The surface appears far {'rougher' if ra_um > high else 'smoother'} than the model's "
        f"range of {low:.3g} to {high:.3g} µm (limit: a factor of {MAX_EXTRAPOLATION_RATIO:g}). "
        "Use the gauge, and retrain with parts like it.",
    )
