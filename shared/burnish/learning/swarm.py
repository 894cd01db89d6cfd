"""Bounded swarm optimisation, with three update rules: PSO, IPSO and hunter-prey."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from burnish.dtypes import Floats

INERTIA = 0.8
LEARNING_FACTOR = 1.4
MAX_VELOCITY_FRACTION = 0.2  # Of the range, per step. Faster particles collect on the bounds.


@dataclass
class Swarm:
    """The state that an update rule reads. Each row is one particle."""

    positions: Floats
    scores: Floats
    velocities: Floats
    personal_best: Floats
    personal_best_scores: Floats
    span: Floats
    progress: float = 0.0  # The fraction of the steps taken, including the current one.

    @property
    def global_best(self) -> Floats:
        return np.asarray(self.personal_best[self.personal_best_scores.argmin()])


@dataclass(frozen=True)
class SearchResult:
    position: Floats
    score: float
    history: Floats  # The best score at the start, then after each step.


UpdateRule = Callable[[Swarm, np.random.Generator], Floats]


def minimise_objective(
    objective: Callable[[Floats], ArrayLike],
    lower: ArrayLike,
    upper: ArrayLike,
    update_rule: UpdateRule,
    *,
    size: int = 20,
    steps: int = 50,
    seed: int = 0,
    start: Floats | None = None,
) -> SearchResult:
    """Return the position with the lowest score found between `lower` and `upper`.

    Parameters
    ----------
    objective : callable
        Maps positions of shape (size, n_dimensions) to scores. NaN counts as infinity.
    lower, upper : array of shape (n_dimensions,)
    update_rule : `update_pso`, `update_ipso` or `update_hunter_prey`
    size, steps : int
        The numbers of particles and of iterations.
    seed : int
    start : array of shape (n, n_dimensions), optional
        Initial positions of the first particles. The others are drawn uniformly.

    >>> result = minimise_objective(lambda x: ((x - 0.3) ** 2).sum(1), [0, 0], [1, 1], update_ipso)
    >>> result.position.round(1).tolist()
    [0.3, 0.3]
    """
    low, high = np.asarray(lower, float), np.asarray(upper, float)
    random = np.random.default_rng(seed)

    def score_population(positions: Floats) -> Floats:
        scores = np.asarray(objective(positions), float)
        return np.where(np.isnan(scores), np.inf, scores)

    positions = random.uniform(low, high, (size, len(low)))
    if start is not None:
        positions[: len(start)] = np.clip(start[:size], low, high)
    scores = score_population(positions)
    swarm = Swarm(
        positions, scores, np.zeros_like(positions), positions.copy(), scores.copy(), high - low
    )
    history = [scores.min()]
    for step in range(1, steps + 1):
        swarm.progress = step / steps
        swarm.positions = np.clip(update_rule(swarm, random), low, high)
        swarm.scores = score_population(swarm.positions)
        improved = swarm.scores < swarm.personal_best_scores
        swarm.personal_best[improved] = swarm.positions[improved]
        swarm.personal_best_scores[improved] = swarm.scores[improved]
        history.append(swarm.personal_best_scores.min())
    return SearchResult(swarm.global_best, float(history[-1]), np.array(history))


def update_pso(swarm: Swarm, random: np.random.Generator) -> Floats:
    """Particle swarm optimisation, with equal and constant learning factors."""
    factors = np.full(len(swarm.scores), LEARNING_FACTOR)
    return _move_particles(swarm, random, factors, factors)


def update_ipso(swarm: Swarm, random: np.random.Generator) -> Floats:
    """Improved PSO, whose learning factors follow each particle's score."""
    return _move_particles(swarm, random, *compute_learning_factors(swarm.scores, swarm.progress))


def compute_learning_factors(scores: Floats, progress: float) -> tuple[Floats, Floats]:
    """Return IPSO's cognitive and social factors for each particle.

    With lag = (f - mean f) / (mean f - min f), one factor is 1.4 + lag. The other is 1.4 - lag, or
    1.4 where that is not positive. The social factor is the first while `progress` is under 0.5,
    and the cognitive one after that. The lag of a converged swarm is 0.
    """
    lag = np.zeros_like(scores)
    is_finite = np.isfinite(scores)
    if is_finite.any():
        mean = scores[is_finite].mean()
        best_gap = mean - scores[is_finite].min()
        if best_gap > 1e-12 * abs(mean):
            lag[is_finite] = (scores[is_finite] - mean) / best_gap
    raised = LEARNING_FACTOR + lag
    lowered = np.where(lag < LEARNING_FACTOR, LEARNING_FACTOR - lag, LEARNING_FACTOR)
    return (lowered, raised) if progress < 0.5 else (raised, lowered)


def _move_particles(
    swarm: Swarm, random: np.random.Generator, cognitive: Floats, social: Floats
) -> Floats:
    positions = swarm.positions
    velocities = (
        INERTIA * swarm.velocities
        + cognitive[:, None] * random.random(positions.shape) * (swarm.personal_best - positions)
        + social[:, None] * random.random(positions.shape) * (swarm.global_best - positions)
    )
    swarm.velocities = np.clip(
        velocities, -MAX_VELOCITY_FRACTION * swarm.span, MAX_VELOCITY_FRACTION * swarm.span
    )
    return positions + swarm.velocities


def update_hunter_prey(
    swarm: Swarm, random: np.random.Generator, hunter_fraction: float = 0.1
) -> Floats:
    """Hunter-prey optimisation, in which `hunter_fraction` of the particles are hunters.

    A hunter moves towards the swarm's mean and the prey, which starts as the particle farthest from
    that mean. The others oscillate around the global best, with a decreasing amplitude.
    """
    positions, best = swarm.positions, swarm.global_best
    size = len(positions)
    balance = 1 - 0.98 * swarm.progress
    stride = np.where(
        random.random(positions.shape) < balance,
        random.random(positions.shape),
        random.random((size, 1)),
    )
    # float32 suffices for a random angle, and its cosine is ten times as fast.
    cosine = np.cos(2 * np.pi * random.random(positions.shape, np.float32))
    moved: Floats = best + balance * stride * cosine * (best - positions)
    mean = positions.mean(axis=0)
    nearest_first = np.linalg.norm(positions - mean, axis=1).argsort()
    prey = positions[nearest_first[max(round(balance * size), 1) - 1]]
    hunters = random.random(size) < hunter_fraction
    # The published x + ((2 C Z prey - x) + (2 (1 - C) Z mean - x)) / 2, in which x cancels.
    moved[hunters] = stride[hunters] * (balance * prey + (1 - balance) * mean)
    return moved
