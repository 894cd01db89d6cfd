"""Model selection: likelihood-ratio tests for an edge, a ghost or a change of size."""

import math

import cv2
import numpy as np

from burnish.dtypes import Floats32
from burnish.jit import compile_jit
from burnish.spot.fitting import Fit, build_stretch_matrix
from burnish.spot.model import BEAM, EDGE, GHOST, LOG_BLUR, LOG_NARROWNESS, SHEAR, STRETCH, X, Y


def select_model(fit: Fit) -> Fit:
    """Greedily add an edge, a second lobe or a size change while the fit improves significantly."""
    while fit.misfit > 0.004 or fit.correlation > 2:
        trials = [propose(fit) for propose in (_try_edge, _try_ghost, _try_split, _try_resize)]
        accepted = [trial for trial in trials if trial and trial.is_better_than(fit)]
        if not accepted:
            break
        fit = min(accepted, key=fit.compute_log_likelihood_ratio)
    return fit


def get_edge_images(fit: Fit) -> tuple[Floats32, Floats32]:
    """Return the images that best show a shallow cut (the residuals) and a deep one (the beam)."""
    return fit.residuals + 0.3 * np.minimum(fit.visible_beam, 1), np.minimum(
        fit.residuals + fit.visible_beam, 1
    )


def swap_lobes(fit: Fit) -> Fit:
    """Refit with the beam's and the ghost's parameters exchanged."""
    start = fit.parameters.copy()
    start[BEAM:EDGE] = np.roll(start[BEAM:EDGE], GHOST - BEAM)
    return Fit(fit.sample, start)


def _try_split(fit: Fit) -> Fit | None:
    """Refit as two lobes along the major axis, with the brighter one as the beam."""
    if fit.has_ghost or fit.has_edge or fit.sample.template.size:
        return None
    if fit.misfit < (0.04 if fit.saturated else 0.08):
        return None
    start = fit.parameters.copy()
    (longest, shortest), axes = np.linalg.eigh(build_stretch_matrix(start[BEAM:GHOST]))
    centre, offset = start[BEAM + X : BEAM + Y + 1].copy(), 0.45 / longest * axes[:, 0]
    for lobe_index, position in ((BEAM, centre + offset), (GHOST, centre - offset)):
        start[lobe_index : lobe_index + GHOST - BEAM] = (
            0,
            *position,
            math.log(abs(shortest)),
            0,
            0,
            0,
        )
    pair = Fit(fit.sample, start)
    if pair.ghost.max() > pair.beam.max():
        pair = swap_lobes(pair)
    return pair if _is_ghost_separate(pair) and pair.misfit < 0.6 * fit.misfit else None


def _is_ghost_separate(fit: Fit) -> bool:
    """Return whether the ghost's centre is outside the beam's outline."""
    beam, ghost = fit.parameters[BEAM:GHOST], fit.parameters[GHOST:EDGE]
    return bool(np.linalg.norm(build_stretch_matrix(beam) @ (ghost - beam)[X : Y + 1]) > 1)


def _try_edge(fit: Fit) -> Fit | None:
    if fit.has_edge or fit.misfit * fit.correlation < 0.05:
        return None
    shallow_image, deep_image = get_edge_images(fit)
    best = _fit_sharp_edge(fit, shallow_image, deep=False)
    if fit.misfit > 0.04 and not (best and best.misfit < 0.3 * fit.misfit):
        deep = _fit_sharp_edge(fit, deep_image, deep=True)
        if deep and (not best or deep.compute_log_likelihood_ratio(best) > 0):
            return deep
    return best


def fit_edge(fit: Fit, image: Floats32, deep: bool) -> Fit:
    """Refit with an edge that starts along the steepest line of `image`."""
    sample, start = fit.sample, fit.parameters.copy()
    normal, bins = _find_steepest_line(image)
    direction = np.array([math.cos(normal), math.sin(normal)])
    offset = sample.points[:, 0] @ direction + bins * sample.pitch
    start[EDGE:] = normal, offset, math.log(0.3 * sample.pitch), 0
    if deep and not fit.rigid:  # The current fit covers half of a rounder beam.
        centre = start[BEAM + X : BEAM + Y + 1]
        centre += 0.7 * (offset - centre @ direction) * direction
        start[BEAM + LOG_NARROWNESS] -= 0.25
        start[BEAM + STRETCH] = start[BEAM + SHEAR] = 0
    return Fit(sample, start, rigid=fit.rigid)


def _fit_sharp_edge(fit: Fit, image: Floats32, deep: bool) -> Fit | None:
    trial, sample = fit_edge(fit, image, deep), fit.sample
    # A more blurred edge is the beam's own asymmetry.
    is_sharp = math.exp(trial.parameters[EDGE + LOG_BLUR]) < np.clip(
        2.5 / sample.units.length_px, 0.07, 0.15
    )
    return (
        trial
        if is_sharp and (trial.beam - trial.visible_beam).max() > 0.05 * trial.beam.max()
        else None
    )


def _try_ghost(fit: Fit) -> Fit | None:
    if fit.has_ghost:
        return None
    sample, start = fit.sample, fit.parameters.copy()
    excess = cv2.blur(fit.residuals, (3, 3)) * (fit.beam < 0.5 * fit.beam.max())
    brightest = int(excess.argmax())
    height = float(excess.flat[brightest])
    if height < max(0.02, 1.5 * fit.background_noise):
        return None
    start[GHOST:EDGE] = math.log(height), *sample.points[:, brightest], 0.4, 0, 0, 0
    trial = Fit(sample, start, rigid=fit.rigid)
    return trial if _is_ghost_separate(trial) else None


def _try_resize(fit: Fit) -> Fit | None:
    if not fit.rigid or fit.correlation < 3:
        return None
    return Fit(fit.sample, fit.parameters)


@compile_jit(fastmath=True)
def _find_steepest_line(image: Floats32) -> tuple[float, float]:
    """Return the normal's angle and the offset, in bins, of the Hough line of steepest descent."""
    rows, columns = image.shape
    angle_count, max_offset = 36, rows + columns
    votes = np.zeros((angle_count, 2 * max_offset + 2))
    cosines, sines = np.empty(angle_count), np.empty(angle_count)
    for angle_index in range(angle_count):
        cosines[angle_index], sines[angle_index] = (
            math.cos(angle_index * math.tau / angle_count),
            math.sin(angle_index * math.tau / angle_count),
        )
    best, normal, offset = 0.0, 0.0, 0.0
    for y in range(rows - 1):
        for x in range(columns - 1):
            falling, rising = image[y, x] - image[y + 1, x + 1], image[y + 1, x] - image[y, x + 1]
            gradient_x, gradient_y = falling + rising, falling - rising
            nearest = round(math.atan2(gradient_y, gradient_x) * angle_count / math.tau)
            for neighbour in range(nearest - 2, nearest + 3):
                angle_index = neighbour % angle_count
                vote = (gradient_x * cosines[angle_index] + gradient_y * sines[angle_index]) ** 2
                offset_index = int(
                    (x + 0.5) * cosines[angle_index] + (y + 0.5) * sines[angle_index] + max_offset
                )
                for side in range(2):
                    votes[angle_index, offset_index + side] += vote
                    if votes[angle_index, offset_index + side] > best:
                        best = votes[angle_index, offset_index + side]
                        normal, offset = (
                            angle_index * math.tau / angle_count,
                            float(offset_index + side - max_offset),
                        )
    return normal, offset
