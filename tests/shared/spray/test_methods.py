import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.utils.estimator_checks import check_estimator

from burnish.spray.elm import Elm, KhpoElm, LayerScorer, compute_activations
from burnish.spray.gaussian_process import OFFSET, GaussianProcess, compute_evidence_loss
from burnish.spray.repeats import Repeats

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.uniform(-1, 1, (40, 3)).repeat(2, axis=0)
VALUES = np.sin(3 * ROWS[:, 0]) + ROWS[:, 1] + RANDOM.normal(0, 0.1, 80)
TEST_ROWS = RANDOM.uniform(-1, 1, (50, 3))


@pytest.mark.parametrize("estimator", [Elm(), KhpoElm(agents=4, steps=2, clusters=2)], ids=repr)
@pytest.mark.accuracy
def test_elms_pass_check_estimator(estimator):
    assert all(check["status"] != "failed" for check in check_estimator(estimator, on_skip=None))


def test_defaults_match_paper():
    table = {"hidden": 50, "steps": 500, "agents": 50, "bound": 1, "hunting": 0.1, "clusters": 30}
    assert table.items() <= KhpoElm().get_params().items()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32), st.integers(2, 12), st.integers(1, 3))
def test_mse_fitness_matches_pseudo_inverse(seed, hidden, outputs):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-1, 1, (30, 4)).repeat(rng.integers(1, 4, 30), axis=0)
    values, layers = rng.normal(size=(len(rows), outputs)), rng.uniform(-1, 1, (3, hidden, 5))
    nodes = [compute_activations(layer, rows) for layer in layers]
    expected = [
        ((hidden_output @ np.linalg.pinv(hidden_output) @ values - values) ** 2).mean()
        for hidden_output in nodes
    ]
    assert LayerScorer(Repeats.from_rows(rows, values), hidden).compute_mse(
        layers
    ) == pytest.approx(expected, rel=1e-4)


def test_regularised_fitness_matches_log_evidence():
    rows, values = ROWS[::2], VALUES[::2]
    layers = np.random.default_rng(1).uniform(-1, 1, (4, 6, 4))

    def compute_negative_log_likelihood(layer):
        nodes = compute_activations(layer, rows)
        shape = np.eye(40) + nodes @ nodes.T / 0.01
        size = values @ np.linalg.solve(shape, values) / 40
        return -multivariate_normal(cov=size * shape).logpdf(values)

    actual = LayerScorer(Repeats.from_rows(rows, values[:, None]), 6).compute_evidence_loss(
        layers, np.array([0.01])
    )
    assert np.diff(actual) == pytest.approx(
        np.diff([compute_negative_log_likelihood(layer) for layer in layers]), abs=1e-3
    )


@pytest.mark.parametrize("regularised", [True, False])
def test_search_beats_random_hidden_layer(regularised):
    truth = np.sin(3 * TEST_ROWS[:, 0]) + TEST_ROWS[:, 1]
    tuned = KhpoElm(hidden=12, agents=30, steps=80, regularised=regularised).fit(ROWS, VALUES)
    plain = Elm(hidden=12).fit(ROWS, VALUES)
    assert np.abs(tuned.layer_).max() <= 1
    assert (
        np.abs(tuned.predict(TEST_ROWS) - truth).mean()
        < np.abs(plain.predict(TEST_ROWS) - truth).mean()
    )


def test_gaussian_process_matches_scikit_learn():
    process = GaussianProcess().fit(ROWS, VALUES)
    prior = process.prior_
    kernel = (
        prior.surface * kernels.Matern(prior.lengths, nu=2.5)
        + prior.trend * kernels.DotProduct(0)
        + OFFSET
    )
    peer = GaussianProcessRegressor(kernel, alpha=prior.misfit + prior.scatter / 2, optimizer=None)
    with np.errstate(divide="ignore"):
        peer.fit(ROWS[::2], VALUES.reshape(-1, 2).mean(axis=1))
    mean, deviation = peer.predict(TEST_ROWS, return_std=True)
    assert process.predict(TEST_ROWS) == pytest.approx(mean, abs=1e-4)
    assert process.predict_variance(TEST_ROWS) == pytest.approx(
        deviation**2 + prior.noise, rel=1e-3
    )
    assert prior.scatter == pytest.approx(0.01, rel=0.4)


def test_evidence_gradient_matches_finite_differences():
    repeats, logs = Repeats.from_rows(ROWS, VALUES[:, None]), np.linspace(-2, 1, 7)
    numerical = approx_fprime(logs, lambda logs: compute_evidence_loss(logs, repeats)[0], 1e-6)
    assert compute_evidence_loss(logs, repeats)[1] == pytest.approx(numerical, abs=1e-3)


def test_sparse_process_uses_all_rows():
    rng = np.random.default_rng(2)
    rows = rng.uniform(-1, 1, (2500, 3))
    values = np.sin(2 * rows[:, 0]) + rng.normal(0, 0.3, 2500)
    process = GaussianProcess(anchors=40, mean_anchors=60).fit(rows, values)
    assert len(process.mean_anchors_) < 60
    assert np.abs(process.predict(TEST_ROWS) - np.sin(2 * TEST_ROWS[:, 0])).mean() < 0.04
