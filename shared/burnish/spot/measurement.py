"""Measurement of one detected blob as a spot or a refusal."""

import math
from dataclasses import dataclass, replace

import numpy as np

from burnish.spot import solver
from burnish.spot.ambiguity import estimate_twin_distance_px
from burnish.spot.blob_detection import BlobRegion, compute_prominence
from burnish.spot.centroid import measure_centroid
from burnish.spot.ellipse import Ellipse
from burnish.spot.fit_summary import compute_outline, summarise_fit
from burnish.spot.fitting import Fit, Sample, Units, build_stretch_matrix, create_initial_parameters
from burnish.spot.frame import Frame
from burnish.spot.hypotheses import select_model, swap_lobes
from burnish.spot.model import BEAM, GHOST, X, Y
from burnish.spot.reference import Reference
from burnish.spot.result import (
    BEAM_TRUNCATED,
    EQUAL_STRENGTH_RATIO,
    MULTIMODE_TRUNCATED,
    REFERENCE_MISMATCH,
    TWO_BEAMS,
    Refusal,
    Spot,
)
from burnish.spot.strength import Strength, compute_strength

_COARSE_BINS, _FINE_BINS = 6.5, 11  # Bins per radius
_LOOSE_MISFIT, _LOBED_MISFIT, _MISMATCH_MISFIT = 0.08, 0.2, 0.3


@dataclass(frozen=True)
class Candidate:
    """A detected beam. `result` is a refusal if it cannot be measured."""

    result: Spot | Refusal
    outline: Ellipse
    strength: Strength


def measure_region(
    frame: Frame, region: BlobRegion, reference: Reference | None
) -> Candidate | None:
    """Fit the beam in `region`, or return None if the region is not a beam."""
    too_faint = region.height <= max(2 * frame.quantisation_step, 1e-5 * abs(region.floor))
    if too_faint or is_streak(region.outline, slack=1.5):
        return None
    fitter = _RegionFitter(frame, region)
    if not reference:
        return fitter.fit_parametric()
    if matched := fitter.fit_template(reference):
        return matched
    if not (unmatched := fitter.fit_parametric()):
        return None
    is_truncated = unmatched.result == BEAM_TRUNCATED
    # Halve a mismatched spot's strength, so that a matching one takes precedence.
    return Candidate(
        BEAM_TRUNCATED if is_truncated else REFERENCE_MISMATCH,
        unmatched.outline,
        unmatched.strength.scale_by_half(),
    )


class _RegionFitter:
    """Selects the model on a coarse window, then refits it on a fine one."""

    def __init__(self, frame: Frame, region: BlobRegion) -> None:
        self.frame, self.region, self.rough = frame, region, region.outline
        x, y, half_extents = self.rough.x_px, self.rough.y_px, self.rough.half_extent_px
        min_noise = max(5e-4, 0.2 * frame.quantisation_step / region.height)
        self.units = Units(x, y, self.rough.radius_px, region.floor, region.height, min_noise)
        self.box = frame.get_box(
            x,
            y,
            *(max(1.9 * half_extent, 1.5 * max(half_extents), 6) for half_extent in half_extents),
        )
        self.saturation_level = frame.find_saturation_level(self.box)

    def fit_parametric(self) -> Candidate | None:
        window = self.frame.extract_window(
            self.box, self.units.length_px / _COARSE_BINS, self.saturation_level
        )
        initial_fit = Fit(Sample(window, self.units), create_initial_parameters(self.rough))
        if not is_significant(initial_fit):
            return None
        fit = select_model(initial_fit)
        if compute_ghost_ratio(fit) > 1:
            fit = swap_lobes(fit)
        outline = compute_outline(fit, BEAM)
        fills_the_view = np.mean(fit.visible_beam < 0.1 * fit.beam.max()) < 0.05
        if fills_the_view or is_streak(outline):
            return None
        strength = compute_strength(fit, fit.visible_beam, outline.radius_px)
        ghost_ratio = compute_ghost_ratio(fit)
        adjacent_ghost = compute_outline(fit, GHOST) if ghost_ratio > 0.5 else None
        if adjacent_ghost and not adjacent_ghost.is_adjacent(outline):
            adjacent_ghost = None
        if ghost_ratio > EQUAL_STRENGTH_RATIO:
            if not adjacent_ghost:
                return Candidate(TWO_BEAMS, outline, strength)
            return self._measure_multimode(estimate_twin_distance_px(fit))
        if fit.misfit > _LOBED_MISFIT / (2 if self.region.lobe_count > 1 else 1):
            return self._measure_multimode()
        fine = self._refine_fit(fit, outline)
        if fine.is_hollow:
            return self._measure_multimode()
        result = summarise_fit(self.frame, fine, None, fit.distortion)
        if isinstance(result, Spot) and is_streak(compute_outline(fine, BEAM)):
            return None
        # It may be the other lobe of an asymmetric mode.
        if adjacent_ghost and isinstance(result, Spot):
            distance_px = math.hypot(
                adjacent_ghost.x_px - result.x_px, adjacent_ghost.y_px - result.y_px
            )
            uncertainty_px = math.hypot(
                result.uncertainty_px, distance_px * ghost_ratio / (1 + ghost_ratio)
            )
            result = replace(result, uncertainty_px=uncertainty_px)
        return Candidate(result, outline if isinstance(result, Spot) else self.rough, strength)

    def fit_template(self, reference: Reference) -> Candidate | None:
        units = replace(self.units, length_px=reference.outline.radius_px)

        def extract_sample(centre: Ellipse, bins: float) -> Sample:
            half_extents = self._compute_half_extents_px(reference.outline, 1.8)
            box = self.frame.get_box(centre.x_px, centre.y_px, *half_extents)
            window = self.frame.extract_window(box, units.length_px / bins, self.saturation_level)
            return Sample(
                window,
                units,
                reference.get_template(window.bin_px, self.saturation_level is not None),
            )

        sample, start = extract_sample(self.rough, _COARSE_BINS), create_initial_parameters()
        start[BEAM + X : BEAM + Y + 1] = sample.points[:, 0] + reference.find_best_offset(
            sample.window
        )
        if not is_significant(fit := Fit(sample, start, rigid=True)):
            return None
        fit = select_model(fit)
        outline = compute_outline(fit, BEAM, reference)
        strength = compute_strength(fit, fit.visible_beam, outline.radius_px)
        if compute_ghost_ratio(fit) > EQUAL_STRENGTH_RATIO and fit.misfit < _LOBED_MISFIT:
            return Candidate(TWO_BEAMS, outline, strength)
        fit = Fit(
            extract_sample(outline, _FINE_BINS), fit.parameters, rigid=fit.rigid, tolerance=0.3
        )
        zooms = np.linalg.eigvalsh(build_stretch_matrix(fit.parameters[BEAM:GHOST]))
        if not (fit.misfit < _MISMATCH_MISFIT and 2 / 3 < zooms[0] <= zooms[1] < 3 / 2):
            return None
        result = summarise_fit(self.frame, fit, reference, fit.distortion)
        if fit.misfit > _LOOSE_MISFIT and (
            isinstance(result, Refusal) or not self.fit_parametric()
        ):
            return None  # Part of a scratch can match loosely.
        return Candidate(result, outline, strength)

    def _refine_fit(self, coarse: Fit, outline: Ellipse) -> Fit:
        """Refit in fine bins, weighting the rim against speckle, or the core if distorted."""
        distortion = coarse.distortion
        half_extents = self._compute_half_extents_px(outline, 1.6 - 0.35 * distortion)
        box = self.frame.get_box(outline.x_px, outline.y_px, *half_extents)
        window = self.frame.extract_window(
            box, outline.radius_px / _FINE_BINS, self.saturation_level
        )
        prior_weight, noise_floor_ratio = 1 + 40 * distortion, 0.1 + 0.9 * distortion
        sample = Sample(window, self.units)
        return Fit(
            sample,
            coarse.parameters,
            prior_weight=prior_weight,
            noise_floor_ratio=noise_floor_ratio,
            tolerance=0.2,
        )

    def _compute_half_extents_px(self, outline: Ellipse, radii: float) -> list[float]:
        """Return `radii` times the outline's half extents, or more if saturation is wider."""
        pairs = zip(outline.half_extent_px, self.rough.half_extent_px, strict=True)
        return [max(radii * fitted, 0.85 * rough) + 2 for fitted, rough in pairs]

    def _measure_multimode(self, min_uncertainty_px: float = 0) -> Candidate | None:
        spot = measure_centroid(self.frame, self.rough, self.saturation_level)
        # JPEG ringing around a hot pixel resembles a small, dim mode.
        min_minor_px = 7 if self.units.height > 40 * self.frame.quantisation_step else 14
        if spot is None or spot.minor_px < max(spot.major_px / 3.5, min_minor_px):
            return None
        spot = replace(spot, uncertainty_px=max(spot.uncertainty_px, min_uncertainty_px))
        saturated_area_px2 = spot.saturated * math.pi * math.log(2) / 2 * self.rough.radius_px**2
        strength = Strength(
            compute_prominence(self.units.height, self.rough.radius_px), saturated_area_px2
        )
        return Candidate(spot if spot.complete else MULTIMODE_TRUNCATED, self.rough, strength)


def compute_ghost_ratio(fit: Fit) -> float:
    """Return the ghost's strength relative to the beam's, or 0 if it is a scratch or a glow."""
    if not fit.has_ghost or is_streak(outline := compute_outline(fit, GHOST)):
        return 0
    if fit.ghost.max() < 0.5 * min(float(fit.visible_beam.max()), 1):  # A wide glow
        return 0
    beam = compute_strength(fit, fit.visible_beam, compute_outline(fit, BEAM).radius_px)
    return compute_strength(fit, fit.ghost, outline.radius_px).compute_ratio(beam)


def is_streak(outline: Ellipse, slack: float = 1) -> bool:
    """Return whether the outline is too small or too elongated for a fit in square bins."""
    major, minor, _ = outline.compute_axes()
    return not (minor * slack > 3.5 and major < slack * minor * (4.5 if minor > 10 else 3))


def is_significant(fit: Fit) -> bool:
    """Return whether the beam, less its best-fit plane, is well above the background noise."""
    height, energy = solver.measure_relief(fit.visible_beam.ravel(), fit.sample.points)
    return (
        height > max(0.2, 3 * fit.background_noise)
        and energy > 200 * fit.background_noise**2 * fit.correlation
    )
