"""Design of experiments: an initial orthogonal array, then sequential variance reduction."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.parallel import map_in_threads
from burnish.spray.gaussian_process import GaussianProcess
from burnish.spray.inputs import PAPER_FACTORS, Input, Value, decode_settings, encode_inputs
from burnish.spray.selection import select_scale
from burnish.spray.trials import Trials

MAX_FACTOR_COUNT = 21
MAX_NEW_TRIALS = 200

# The multiplication table of GF(4). Addition is XOR.
_GF4_PRODUCTS = np.array([[0, 0, 0, 0], [0, 1, 2, 3], [0, 2, 3, 1], [0, 3, 1, 2]])


def build_orthogonal_array(factor_count: int) -> NDArray[np.intp]:
    """Return a four-level orthogonal array: L16 for up to five factors, and otherwise L64.

    >>> build_orthogonal_array(5)[[0, 4, 15]].tolist()
    [[0, 0, 0, 0, 0], [1, 0, 1, 2, 3], [3, 3, 0, 2, 1]]
    """
    if not 1 <= factor_count <= MAX_FACTOR_COUNT:
        raise BurnishError(
            f"an orthogonal array takes 1 to {MAX_FACTOR_COUNT} factors, got {factor_count}."
        )
    digits = 1 if factor_count == 1 else 2 if factor_count <= 5 else 3
    runs = np.array(list(itertools.product(range(4), repeat=digits)))
    directions = [vector[::-1] for vector in runs[1:] if vector[vector > 0][0] == 1][:factor_count]
    return np.column_stack(
        [np.bitwise_xor.reduce(_GF4_PRODUCTS[runs, vector], 1) for vector in directions]
    )


def plan_initial_trials(factors: Sequence[Input] = PAPER_FACTORS) -> list[dict[str, Value]]:
    """Return an orthogonal design: four evenly spaced levels, or up to four categories, each."""
    levels = iter(build_orthogonal_array(sum(factor.is_varying for factor in factors)).T)
    columns = []
    for factor in factors:
        if len(factor.categories) > 4:
            raise BurnishError(
                f"{factor.name} has {len(factor.categories)} categories; the maximum is 4."
            )
        if not factor.is_varying:
            columns.append(np.array(factor.low))
        elif factor.categories:
            columns.append(next(levels) % len(factor.categories))
        else:
            inner = factor.interpolate_codes(np.array([1, 2]) / 3)
            columns.append(np.array([factor.low, *inner, factor.high])[next(levels)])
    return [decode_settings(factors, row) for row in np.column_stack(np.broadcast_arrays(*columns))]


def plan_next_trials(trials: Trials, count: int, repeats: int = 1) -> list[dict[str, Value]]:
    """Return the `count` settings that most reduce the integrated posterior variance, best first.

    A Gaussian process's variance does not depend on the readings, so each greedy choice is
    conditioned on the earlier ones. Each setting is assumed to be run `repeats` times.
    """
    if not 1 <= count <= MAX_NEW_TRIALS:
        raise BurnishError(f"count must be 1 to {MAX_NEW_TRIALS}, got {count}.")
    fractions = qmc.Sobol(len(trials.inputs), seed=0).random(1024)
    fractions[512:] = np.clip(1.6 * fractions[512:] - 0.3, 0, 1)  # Oversample the boundary.
    candidates = np.column_stack(
        [
            column.interpolate_codes(column_fractions)
            for column, column_fractions in zip(trials.inputs, fractions.T, strict=True)
        ]
    )

    def fit_posterior(readings: Floats) -> tuple[Floats, float]:
        values = select_scale(trials.rows, readings).to_standard(readings)
        # The mean is not used, so it needs no anchors of its own.
        process = GaussianProcess(mean_anchors=1).fit(trials.rows, values)
        covariance = process.predict_covariance(
            encode_inputs(trials.inputs, candidates).astype(float)
        )
        return covariance, process.prior_.misfit + process.prior_.scatter / repeats

    posteriors = list(map_in_threads(fit_posterior, list(trials.results.T)))
    chosen = []
    for _ in range(count):
        gains = [
            (covariance[:512] ** 2).sum(axis=0)
            / (covariance.diagonal() + noise)
            / covariance[:512].trace()
            for covariance, noise in posteriors
        ]
        chosen.append(best := np.sum(gains, axis=0).argmax())
        for covariance, noise in posteriors:
            covariance -= np.outer(
                covariance[best], covariance[best] / (covariance[best, best] + noise)
            )
    return [decode_settings(trials.inputs, candidates[index]) for index in chosen]
