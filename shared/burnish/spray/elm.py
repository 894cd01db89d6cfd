"""Extreme learning machines (ELM), with a random or an optimised hidden layer."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.utils.validation import check_is_fitted, validate_data

from burnish.dtypes import Floats
from burnish.learning.swarm import minimise_objective, update_hunter_prey
from burnish.spray.repeats import Repeats

MAX_SEARCH_SETTINGS = 600
PENALTIES = np.logspace(-6, 2, 17)
MIN_PENALTY = 1e-10  # Only keeps the normal equations solvable.


class Elm(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An ELM: a random sigmoid hidden layer, with output weights by pseudo-inverse.

    Inputs should be scaled to [-1, 1].

    Parameters
    ----------
    hidden : int, default 50
        Number of hidden nodes.
    bound : float, default 1.0
        Input weights and biases lie in [-bound, bound].
    random_state : int, default 0
    """

    def __init__(self, hidden: int = 50, bound: float = 1.0, random_state: int = 0) -> None:
        self.hidden = hidden
        self.bound = bound
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, multi_output=True)
        self.centre_ = y.mean(axis=0, dtype=np.float64)
        self.layer_, weights = self._fit_layers(X, (y - self.centre_).reshape(len(y), -1))
        self.weights_ = weights.reshape(self.hidden, *y.shape[1:])
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return compute_activations(self.layer_, X) @ self.weights_ + self.centre_

    def _fit_layers(self, rows: Floats, values: Floats) -> tuple[Floats, Floats]:
        (layer,) = self._sample_layers(1, rows)
        return layer, np.linalg.pinv(compute_activations(layer, rows), rcond=1e-10) @ values

    def _sample_layers(self, count: int, rows: Floats) -> Floats:
        """Return shape (count, hidden, n_inputs + 1): each node's input weights, then its bias."""
        shape = (count, self.hidden, rows.shape[1] + 1)
        return np.random.default_rng(self.random_state).uniform(-self.bound, self.bound, shape)


class KhpoElm(Elm):
    """An ELM whose hidden layer is optimised by k-means-initialised hunter-prey search.

    The defaults are the paper's.

    Parameters
    ----------
    hidden, bound, random_state
        As for `Elm`.
    agents, steps : int, default 50 and 500
        Population size and iteration count.
    hunting : float, default 0.1
        Probability that an agent takes the hunter update instead of the prey update.
    clusters : int, default 30
        Number of k-means centres in the initial population.
    regularised : bool, default True
        The paper names no fitness, and training error overfits 300 free weights. If True, each
        output has a ridge penalty and the fitness is the Bayesian evidence. If False, the fit is
        least squares and the fitness is the training error.
    """

    def __init__(
        self,
        hidden: int = 50,
        bound: float = 1.0,
        agents: int = 50,
        steps: int = 500,
        hunting: float = 0.1,
        clusters: int = 30,
        regularised: bool = True,
        random_state: int = 0,
    ) -> None:
        super().__init__(hidden, bound, random_state)
        self.agents = agents
        self.steps = steps
        self.hunting = hunting
        self.clusters = clusters
        self.regularised = regularised

    def _fit_layers(self, rows: Floats, values: Floats) -> tuple[Floats, Floats]:
        scale = np.where(values.any(axis=0), values.std(axis=0), 1)
        repeats = Repeats.from_rows(rows, values / scale)
        sampled_layers = self._sample_layers(10 * self.clusters, rows).reshape(
            10 * self.clusters, -1
        )
        start = KMeans(self.clusters, n_init=1, random_state=self.random_state).fit(sampled_layers)
        subset = repeats.sample_settings(MAX_SEARCH_SETTINGS, self.random_state)
        result = minimise_objective(
            self._create_fitness(subset, self._select_penalties(subset, sampled_layers[:10])),
            np.full(sampled_layers.shape[1], -self.bound),
            np.full(sampled_layers.shape[1], self.bound),
            partial(update_hunter_prey, hunter_fraction=self.hunting),
            size=self.agents,
            steps=self.steps,
            seed=self.random_state + 1,  # Independent of the clustered samples.
            start=start.cluster_centers_,
        )
        self.history_ = result.history
        scorer = LayerScorer(repeats, self.hidden)
        (gram,) = scorer.compute_grams(result.position[None])
        nodes, moments = gram[: self.hidden, : self.hidden], gram[self.hidden :, : self.hidden]
        weights = [
            np.linalg.solve(nodes + penalty * np.eye(self.hidden), cross_product)
            for penalty, cross_product in zip(
                self._select_penalties(repeats, sampled_layers[:10]), moments, strict=True
            )
        ]
        return result.position.reshape(self.hidden, -1), np.transpose(weights) * scale

    def _create_fitness(self, repeats: Repeats, penalties: Floats) -> Callable[[Floats], Floats]:
        scorer = LayerScorer(repeats, self.hidden)
        return (
            partial(scorer.compute_evidence_loss, penalties=penalties)
            if self.regularised
            else scorer.compute_mse
        )

    def _select_penalties(self, repeats: Repeats, layers: Floats) -> Floats:
        """Return each output's ridge penalty, by the evidence of the random `layers`."""
        output_count = repeats.means.shape[1]
        if not self.regularised:
            return np.full(output_count, MIN_PENALTY)
        scorer = LayerScorer(repeats, self.hidden)
        grams = scorer.compute_grams(layers)
        losses = [
            [scorer.compute_output_loss(grams, output, penalty).mean() for penalty in PENALTIES]
            for output in range(output_count)
        ]
        return np.asarray(PENALTIES[np.argmin(losses, axis=1)])


class LayerScorer:
    """Computes the fitness of a population of hidden layers without solving for output weights.

    The last diagonal block of the Cholesky factor of the Gram matrix of [activations, outputs] is
    the least-squares residual. Activations are float32, but the Gram matrix must be float64,
    because it squares an already large condition number.
    """

    def __init__(self, repeats: Repeats, hidden: int) -> None:
        self._repeats, self._hidden = repeats, hidden
        ones = np.ones(len(repeats.counts))
        self._halved_inputs = np.vstack([repeats.settings.T, ones]).astype(np.float32) / 2
        self._root_counts = np.sqrt(repeats.counts)
        self._half_roots = (self._root_counts / 2).astype(np.float32)
        # Reuse buffers: allocating them at every step takes a third of the search time.
        self._scratch = cache(lambda _name, *shape: np.empty(shape))

    def compute_grams(self, layers: Floats) -> Floats:
        """Return each layer's Gram matrix, in a buffer that the next call overwrites."""
        hidden, means = self._hidden, self._repeats.means
        width = hidden + means.shape[1]
        grams = self._scratch("grams", len(layers), width, width)
        # Batches fit in the CPU cache.
        batch_size = max(1, 50_000 // (width * len(means)))
        blocks = self._scratch("blocks", batch_size, width, len(means))
        blocks[:, hidden:] = means.T * self._root_counts
        weights = layers.astype(np.float32).reshape(len(layers), hidden, -1)
        for start in range(0, len(layers), batch_size):
            nodes = weights[start : start + batch_size] @ self._halved_inputs
            np.tanh(nodes, out=nodes)  # The sigmoid is (1 + tanh(z / 2)) / 2.
            nodes += 1
            nodes *= self._half_roots
            block = blocks[: len(nodes)]
            block[:, :hidden] = nodes
            np.matmul(block, block.transpose(0, 2, 1), out=grams[start : start + batch_size])
        return grams

    def compute_mse(self, layers: Floats) -> Floats:
        """Return each layer's least-squares mean squared error, over all rows and outputs."""
        hidden = self._hidden
        corner = _factorise_grams(self.compute_grams(layers), hidden, 0)[:, hidden:, hidden:]
        squares = (corner**2).sum(axis=(1, 2)) + self._repeats.scatter.sum()
        return np.asarray(squares / self._repeats.counts.sum() / corner.shape[1])

    def compute_evidence_loss(self, layers: Floats, penalties: Floats) -> Floats:
        """Return each layer's negative log evidence, summed over the outputs."""
        grams = self.compute_grams(layers)
        return np.asarray(
            sum(
                self.compute_output_loss(grams, *indexed_penalty)
                for indexed_penalty in enumerate(penalties)
            )
        )

    def compute_output_loss(self, grams: Floats, output: int, penalty: float) -> Floats:
        hidden = self._hidden
        output_grams = self._scratch("own", len(grams), hidden + 1, hidden + 1)
        output_grams[:] = grams[:, : hidden + 1, : hidden + 1]
        output_grams[:, hidden, :hidden] = grams[:, hidden + output, :hidden]
        output_grams[:, hidden, hidden] = grams[:, hidden + output, hidden + output]
        logs = np.log(_factorise_grams(output_grams, hidden, penalty).diagonal(axis1=1, axis2=2))
        complexity = logs[:, :hidden].sum(axis=1) - hidden * np.log(penalty) / 2
        return np.asarray(len(self._root_counts) * logs[:, hidden] + complexity)


def compute_activations(layer: Floats, rows: Floats) -> Floats:
    return np.asarray(expit(rows @ layer[:, :-1].T + layer[:, -1]))


def _factorise_grams(grams: Floats, hidden: int, penalty: float) -> Floats:
    """Add `penalty` to the hidden nodes' diagonal in place, and return the Cholesky factors."""
    diagonals = np.einsum("nii->ni", grams)
    diagonals += MIN_PENALTY + 1e-14 * diagonals
    diagonals[:, :hidden] += penalty
    return np.asarray(np.linalg.cholesky(grams))
