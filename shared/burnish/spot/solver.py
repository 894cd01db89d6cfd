"""Compiled kernels for the robust fit of the beam model."""

import math

import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats, Floats32, Mask
from burnish.jit import compile_jit
from burnish.spot.model import BEAM_LIGHT, GHOST_LIGHT, JACOBIAN, TOTAL, TRANSMISSION, render_model

_DEGREES_OF_FREEDOM = 5.0  # Of the Student's t noise model
_NOISE_CLASSES = 6
_MAX_ITERATIONS = 25


@compile_jit(fastmath=True)
def _compute_residuals(
    values: Floats32, clipped: Mask, total: Floats32, residuals: Floats32
) -> None:
    """A saturated bin is censored: its value is only a lower bound."""
    for index in range(len(values)):
        residual = values[index] - total[index]
        residuals[index] = max(residual, np.float32(0)) if clipped[index] else residual


@compile_jit(fastmath=True, error_model="numpy")
def _update_weights(
    layers: Floats32,
    clipped: Mask,
    min_noise: float,
    noise_floor_ratio: float,
    statistics: Floats32,
) -> float:
    """Estimate noise by intensity class and set Student's t weights. Return the dark noise."""
    residuals, noise, weights = statistics[0], statistics[1], statistics[2]
    beam, ghost, transmission = layers[BEAM_LIGHT], layers[GHOST_LIGHT], layers[TRANSMISSION]
    top = np.float32(_NOISE_CLASSES - 1.001)
    for index in range(len(residuals)):
        intensity = max((beam[index] + ghost[index]) * transmission[index], np.float32(0))
        weights[index] = min(math.sqrt(intensity) * top, top)
    sums, counts = np.zeros(_NOISE_CLASSES), np.zeros(_NOISE_CLASSES)
    for index in range(len(residuals)):
        if not clipped[index]:
            noise_class = int(weights[index] + 0.5)
            sums[noise_class] += min(abs(residuals[index]), 4 * noise[index])
            counts[noise_class] += 1
    scales = np.empty(_NOISE_CLASSES, np.float32)
    running_scale = min_noise
    for noise_class in range(_NOISE_CLASSES):
        running_scale = scales[noise_class] = max(
            running_scale,
            (1.25 * sums[noise_class] + 2 * running_scale) / (counts[noise_class] + 2),
        )
    background_noise = float(scales[0])
    for noise_class in range(_NOISE_CLASSES):
        scales[noise_class] = max(scales[noise_class], noise_floor_ratio * running_scale)
    for index in range(len(residuals)):
        noise_class = int(weights[index])
        scale = scales[noise_class] + (scales[noise_class + 1] - scales[noise_class]) * (
            weights[index] - noise_class
        )
        # Allow for model error at the edge.
        edge_error = 0.1 * transmission[index] * (1 - transmission[index]) * beam[index]
        noise[index] = math.sqrt(scale * scale + edge_error * edge_error)
    for index in range(len(residuals)):
        weight = (_DEGREES_OF_FREEDOM + 1) / (
            _DEGREES_OF_FREEDOM * noise[index] ** 2 + residuals[index] ** 2
        )
        weights[index] = 0 if clipped[index] and residuals[index] == 0 else weight
    return background_noise


@compile_jit(fastmath=True)
def _compute_weighted_dot(weights: Floats32, first: Floats32, second: Floats32) -> float:
    total = np.float32(0)
    for index in range(len(weights)):
        total += weights[index] * first[index] * second[index]
    return float(total)


@compile_jit(error_model="numpy")
def solve_damped(matrix: Floats, damping: float, right: Floats) -> Floats:
    """Solve by Gauss-Jordan without pivoting: `matrix` is positive definite. Avoids LAPACK."""
    size, reduced, solution = len(right), matrix.copy(), right.copy()
    for row in range(size):
        reduced[row, row] *= 1 + damping
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = reduced[row, pivot] / reduced[pivot, pivot]
                solution[row] -= factor * solution[pivot]
                for column in range(pivot, size):
                    reduced[row, column] -= factor * reduced[pivot, column]
    for row in range(size):
        solution[row] /= reduced[row, row]
    return solution


@compile_jit(error_model="numpy")
def solve_least_squares(
    parameters: Floats,
    free: NDArray[np.int64],
    prior: Floats,
    points: Floats32,
    values: Floats32,
    clipped: Mask,
    template: Floats32,
    pitch: float,
    min_noise: float,
    noise_floor_ratio: float,
    tolerance: float,
    layers: Floats32,
    statistics: Floats32,
) -> tuple[Floats, float]:
    """Run iteratively reweighted Levenberg-Marquardt on the `free` parameters, in place.

    `prior` has rows of means and precisions. `statistics` receives rows of residuals, noise and
    weights. It stops when an iteration lowers chi-squared by less than `tolerance`, and returns the
    information matrix and the background noise.
    """
    size, jacobian = len(free), layers[JACOBIAN:]
    residuals, weights = statistics[0], statistics[2]
    information, gradient = np.empty((size, size)), np.empty(size)
    render_model(parameters, points, template, pitch, layers)
    _compute_residuals(values, clipped, layers[TOTAL], residuals)
    statistics[1] = 1
    background_noise = _update_weights(layers, clipped, min_noise, noise_floor_ratio, statistics)
    damping, start = 1e-3, np.empty(size)
    for _ in range(_MAX_ITERATIONS):
        cost = _compute_weighted_dot(weights, residuals, residuals)
        for row, parameter in enumerate(free):
            for column in range(row + 1):
                product = _compute_weighted_dot(
                    weights, jacobian[parameter], jacobian[free[column]]
                )
                information[row, column] = information[column, row] = product
            start[row] = parameters[parameter]
            prior_offset, precision = start[row] - prior[0, parameter], prior[1, parameter]
            information[row, row] += precision
            gradient[row] = (
                _compute_weighted_dot(weights, jacobian[parameter], residuals)
                - precision * prior_offset
            )
            cost += precision * prior_offset**2
        gain = 0.0
        for attempt in range(5):
            step = solve_damped(information, damping, gradient)
            max_step, gain = 0.5, cost
            for row in range(size):
                max_step = max(max_step, abs(step[row]))
            for row, parameter in enumerate(free):
                move = (
                    step[row] * 0.5 / max_step if attempt < 4 and math.isfinite(step[row]) else 0.0
                )
                parameters[parameter] = start[row] + move
                gain -= prior[1, parameter] * (parameters[parameter] - prior[0, parameter]) ** 2
            render_model(parameters, points, template, pitch, layers)
            _compute_residuals(values, clipped, layers[TOTAL], residuals)
            gain -= _compute_weighted_dot(weights, residuals, residuals)
            if gain > -tolerance / 10:
                break
            damping *= 12
        damping /= 5
        background_noise = _update_weights(
            layers, clipped, min_noise, noise_floor_ratio, statistics
        )
        if gain < tolerance:
            break
    return information, background_noise


@compile_jit(fastmath=True)
def compute_log_likelihood_ratio(statistics: Floats32, other_statistics: Floats32) -> float:
    """Return the log-likelihood ratio of two fits, using the geometric mean of their noise."""
    total = 0.0
    for index in range(statistics.shape[1]):
        scale = _DEGREES_OF_FREEDOM * statistics[1, index] * other_statistics[1, index]
        total += math.log(
            (scale + other_statistics[0, index] ** 2) / (scale + statistics[0, index] ** 2)
        )
    return total * (_DEGREES_OF_FREEDOM + 1) / 2


@compile_jit(fastmath=True)
def measure_relief(intensity: Floats32, points: Floats32) -> tuple[float, float]:
    """Return the range and the sum of squares of `intensity`, less its least-squares plane."""
    detrended = intensity.copy()
    for axis in range(3):
        middle = (points[axis, 0] + points[axis, -1]) / 2 if axis < 2 else 0.0
        projection = squares = 0.0
        for index in range(len(detrended)):
            term = points[axis, index] - middle if axis < 2 else 1.0
            projection, squares = projection + term * detrended[index], squares + term * term
        for index in range(len(detrended)):
            detrended[index] -= (
                projection / squares * (points[axis, index] - middle if axis < 2 else 1.0)
            )
    lowest = highest = energy = 0.0
    for value in detrended:
        lowest, highest, energy = min(lowest, value), max(highest, value), energy + value * value
    return highest - lowest, energy
