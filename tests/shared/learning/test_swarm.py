import numpy as np
import pytest

from burnish.learning.swarm import (
    Swarm,
    compute_learning_factors,
    minimise_objective,
    update_hunter_prey,
    update_ipso,
    update_pso,
)

UPDATE_RULES = [update_pso, update_ipso, update_hunter_prey]


def compute_rastrigin(positions):
    offset = positions - [1.5, -2.0]
    return (offset**2 + 1 - np.cos(2 * np.pi * offset)).sum(axis=1)


@pytest.mark.parametrize("update_rule", UPDATE_RULES)
def test_search_finds_global_minimum(update_rule):
    result = minimise_objective(
        compute_rastrigin, [-5, -5], [5, 5], update_rule, size=30, steps=100
    )
    assert result.position == pytest.approx([1.5, -2.0], abs=0.02)
    assert result.score == compute_rastrigin(result.position[None])[0] == result.history[-1]
    assert (np.diff(result.history) <= 0).all()


@pytest.mark.parametrize("update_rule", UPDATE_RULES)
def test_search_respects_bounds_and_avoids_nan(update_rule):
    def score(positions):
        assert ((positions >= 2) & (positions <= 3)).all()
        return np.where(positions[:, 0] < 2.5, np.nan, positions[:, 0])

    assert minimise_objective(score, [2], [3], update_rule).position == pytest.approx(
        [2.5], abs=0.01
    )


def test_seed_and_start_are_used():
    first, second = (
        minimise_objective(compute_rastrigin, [-5, -5], [5, 5], update_ipso, steps=3, seed=4)
        for _ in range(2)
    )
    assert first.history.tolist() == second.history.tolist()
    assert (
        minimise_objective(
            compute_rastrigin, [-5, -5], [5, 5], update_pso, steps=0, start=np.array([[1.5, -2]])
        ).score
        == 0
    )


def test_ipso_factors_swap_at_midpoint():
    scores = np.array([1.0, 1.0, 2.0, 8.0])  # Lags of -1, -1, -0.5 and 2.5.
    cognitive, social = compute_learning_factors(scores, 0.2)
    assert cognitive == pytest.approx([2.4, 2.4, 1.9, 1.4])
    assert social == pytest.approx([0.4, 0.4, 0.9, 3.9])
    assert np.array_equal(compute_learning_factors(scores, 0.5), (social, cognitive))
    assert np.array_equal(compute_learning_factors(np.full(3, 0.1), 0.2), np.full((2, 3), 1.4))


def test_hunter_fraction_is_one_tenth():
    positions = np.ones((5000, 1))  # Prey at the best position stay there; hunters leave it.
    swarm = Swarm(
        positions, positions[:, 0], positions * 0, positions, positions[:, 0], np.ones(1), 0.5
    )
    assert (update_hunter_prey(swarm, np.random.default_rng(0)) != 1).mean() == pytest.approx(
        0.1, abs=0.02
    )
