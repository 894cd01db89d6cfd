"""The fit of the beam model to one window, and its goodness-of-fit statistics."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats, Floats32
from burnish.spot import model, solver
from burnish.spot.ellipse import Ellipse
from burnish.spot.frame import Window
from burnish.spot.model import (
    ABSENT,
    BEAM,
    EDGE,
    GAIN,
    GHOST,
    LOG_BLUR,
    LOG_NARROWNESS,
    LOG_ORDER,
    PARAMETER_COUNT,
    SHEAR,
    STRETCH,
    X,
    Y,
)

NO_TEMPLATE = np.zeros((0, 0, 3), np.float32)
# Prior sigmas for the plane, beam, ghost and edge. The prior mean is 0 for shape parameters, and
# the initial value for the others.
_PRIOR_SIGMAS = np.r_[
    3, 3, 3, (1, 3, 3, 3, 0.2, 0.2, 0.5), (1, 1, 1, 1, 0.2, 0.2, 0.5), (3, 3, 1, 3)
]
_IS_CENTRED_ON_START = _PRIOR_SIGMAS >= 1
_BLOCK = (5, 5)
_MIN_LOG_LIKELIHOOD_RATIO = 9.0  # Per independent bin; see `Fit.is_better_than`.


@dataclass(frozen=True)
class Units:
    """Normalisation for the model: lengths in beam radii, and intensity in beam heights."""

    x_px: float
    y_px: float
    length_px: float
    floor: float
    height: float
    min_noise: float


class Sample:
    """A window in the model's units, with the reference's template if there is one."""

    def __init__(self, window: Window, units: Units, template: Floats32 = NO_TEMPLATE) -> None:
        self.window, self.units, self.template = window, units, template
        self.shape = window.values.shape
        self.pitch = window.bin_px / units.length_px
        points = np.empty((2, *self.shape), np.float32)
        points[0] = (window.x_px - units.x_px) / units.length_px
        points[1] = (window.y_px[:, None] - units.y_px) / units.length_px
        self.points = points.reshape(2, -1)
        self.values = ((window.values - units.floor) / units.height).ravel()
        self.clipped = window.clipped.ravel()


class Fit:
    """The model fitted to `sample` from the parameters `start`.

    Parameters
    ----------
    rigid : bool
        Whether the beam's size and shape are fixed.
    prior_weight : float
        The factor on the prior's precision.
    tolerance : float
        The chi-squared reduction below which iteration stops.
    noise_floor_ratio : float
        The minimum noise, as a fraction of that in the brightest bins. 1 weights all equally.
    """

    def __init__(
        self,
        sample: Sample,
        start: Floats,
        *,
        rigid: bool = False,
        prior_weight: float = 1.0,
        tolerance: float = 3.0,
        noise_floor_ratio: float = 0.3,
    ) -> None:
        self.sample, self.parameters, self.rigid = sample, start.copy(), rigid
        self.has_ghost = bool(start[GHOST + GAIN] > ABSENT)
        self.has_edge = bool(start[EDGE + LOG_BLUR] > ABSENT)
        self.free_indices = _get_free_indices(
            rigid, bool(sample.template.size), self.has_ghost, self.has_edge
        )
        self.layers = np.empty((model.JACOBIAN + PARAMETER_COUNT, sample.values.size), np.float32)
        self.statistics = np.empty((3, sample.values.size), np.float32)
        self.information, self.background_noise = solver.solve_least_squares(
            self.parameters, self.free_indices, _build_prior(start, prior_weight), sample.points,
            sample.values, sample.clipped, sample.template, sample.pitch, sample.units.min_noise,
            noise_floor_ratio, tolerance, self.layers, self.statistics,
        )  # fmt: skip
        self.residuals, self.noise, self.weights = self.statistics.reshape(3, *sample.shape)
        self.beam = self.get_layer(model.BEAM_LIGHT)
        self.visible_beam = self.beam * self.get_layer(model.TRANSMISSION)

    @property
    def ghost(self) -> Floats32:
        return self.get_layer(model.GHOST_LIGHT)

    def get_layer(self, index: int) -> Floats32:
        return np.reshape(self.layers[index], self.sample.shape)

    @cached_property
    def correlation(self) -> float:
        """The number of bins per independent sample, from the residuals' autocorrelation."""
        scores = self.residuals * np.sqrt(self.weights * np.abs(self.visible_beam))
        lag_product = np.vdot(scores[1:], scores[:-1]) + np.vdot(scores[:, 1:], scores[:, :-1])
        autocorrelation = float(lag_product / (2 * np.vdot(scores, scores) + 1e-30))
        return -math.pi / math.log(min(max(autocorrelation, math.exp(-math.pi)), 0.95))

    @cached_property
    def misfit(self) -> float:
        """The RMS smoothed residual relative to the beam, with saturated bins downweighted."""
        smooth = cv2.blur(self.residuals, (3, 3))
        intensity = np.minimum(np.abs(self.visible_beam), 1.5)
        weights = np.where(self.sample.window.clipped, intensity / 5, intensity)
        return math.sqrt(np.vdot(weights, smooth**2) / (np.vdot(weights, intensity**2) + 1e-30))

    @cached_property
    def saturated(self) -> bool:
        return bool(np.any(self.sample.window.clipped & (self.visible_beam > 0.5)))

    @property
    def distortion(self) -> float:
        """The residuals' spatial scale, from 0 for speckle to 1 for a broad distortion."""
        span_px = math.sqrt(self.correlation) * self.sample.window.bin_px
        return min(max((span_px - 6) / 8, 0), 1) * min(max((self.correlation - 2) / 2, 0), 1)

    @property
    def is_hollow(self) -> bool:
        """Whether the beam's centre is dark, as in a ring mode."""
        x, y = (max(round(coordinate), 1) for coordinate in self._get_centre_bin())
        middle = np.s_[y - 1 : y + 2, x - 1 : x + 2]
        return bool(self.residuals[middle].sum() < -0.65 * self.visible_beam[middle].sum() < -2)

    def compute_standard_error(self, is_complete: bool) -> float:
        """Return the centre's radial standard error, by a block sandwich estimator."""
        sensitivity = np.array(
            [
                solver.solve_damped(self.information, 1e-9, unit)
                for unit in np.eye(len(self.free_indices))[BEAM + X : BEAM + Y + 1]
            ]
        )
        influence = sensitivity.astype(np.float32) @ self.layers[model.JACOBIAN + self.free_indices]
        residuals = self.residuals
        if is_complete:  # A point-symmetric residual does not move the centre.
            x, y = self._get_centre_bin()
            half_turn = np.array([[-1, 0, 2 * x], [0, -1, 2 * y]])
            opposite = cv2.warpAffine(
                residuals, half_turn, residuals.shape[::-1], flags=cv2.INTER_NEAREST
            )
            residuals = (residuals - opposite) * math.sqrt(0.5)
        scores = influence.reshape(2, *self.sample.shape) * (residuals * self.weights)
        sandwich = math.prod(_BLOCK) * sum(
            cv2.norm(cv2.blur(score, _BLOCK, borderType=cv2.BORDER_CONSTANT), cv2.NORM_L2SQR)
            for score in scores
        )
        sandwich *= 1 + self.correlation / 10  # Correlation beyond the block size
        return math.sqrt(max(sandwich, sensitivity[0, BEAM + X] + sensitivity[1, BEAM + Y]))

    def _get_centre_bin(self) -> Floats:
        offset: Floats = self.parameters[BEAM + X : BEAM + Y + 1] - self.sample.points[:, 0]
        return offset / self.sample.pitch

    def compute_log_likelihood_ratio(self, other: Fit) -> float:
        return float(solver.compute_log_likelihood_ratio(self.statistics, other.statistics))

    def is_better_than(self, other: Fit) -> bool:
        noise_factor = 2.5 if self.sample.template.size else 1  # The template adds its own speckle.
        return (
            self.compute_log_likelihood_ratio(other)
            > _MIN_LOG_LIKELIHOOD_RATIO * noise_factor * self.correlation
        )


def build_stretch_matrix(lobe: Floats) -> Floats:
    """Return the 2x2 matrix that maps an offset from a lobe's centre to its profile's (u, v)."""
    matrix = [[1 + lobe[STRETCH], lobe[SHEAR]], [lobe[SHEAR], 1 - lobe[STRETCH]]]
    return np.array(matrix, np.float64) * math.exp(lobe[LOG_NARROWNESS])


def create_initial_parameters(outline: Ellipse | None = None) -> Floats:
    """Return a unit beam at the origin with the shape of `outline`, and no ghost or edge."""
    start = np.zeros(PARAMETER_COUNT)
    start[GHOST + GAIN] = start[EDGE + LOG_BLUR] = ABSENT
    if outline:
        (xx, xy), (_, yy) = outline.shape_matrix.tolist()
        scale = xx + yy + 2 * math.sqrt(xx * yy - xy**2)
        start[BEAM + STRETCH], start[BEAM + SHEAR] = (yy - xx) / scale, -2 * xy / scale
        start[BEAM + LOG_NARROWNESS], start[BEAM + LOG_ORDER] = 0.1, 0.2
    return start


@cache
def _get_free_indices(
    rigid: bool, taught: bool, has_ghost: bool, has_edge: bool
) -> NDArray[np.int64]:
    free = np.ones(PARAMETER_COUNT, bool)
    free[BEAM + LOG_NARROWNESS : GHOST], free[GHOST:EDGE], free[EDGE:] = (
        not rigid,
        has_ghost,
        has_edge,
    )
    free[BEAM + LOG_ORDER] = not taught
    return np.flatnonzero(free)


def _build_prior(start: Floats, prior_weight: float) -> Floats:
    """Return the means and precisions of a weak prior towards a round Gaussian beam."""
    prior = np.array([start * _IS_CENTRED_ON_START, prior_weight / _PRIOR_SIGMAS**2])
    if prior_weight > 1 and start[BEAM + LOG_ORDER] < 0.4:
        prior[1, BEAM + LOG_ORDER] = prior_weight / 0.07**2  # Distortion would bias the order.
    return prior
