"""The laser-cleaning paper's IPSO-SVR, and its baselines: other searches and an MLP."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy.optimize import differential_evolution
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from burnish.dtypes import Floats
from burnish.learning import swarm
from burnish.learning.export import export
from burnish.learning.validation import Fold, Indices, make_grouped_folds, predict_out_of_fold
from burnish.parallel import map_in_threads
from burnish.roughness.examples import RoughnessDataset
from burnish.roughness.methods import FitOptions, FittedRegressor, Kernel
from burnish.texture.recipe import Group, get_group

GROUPS: tuple[Group, ...] = ("tamura", "depth", "brisque", "eglcm")
LEARNS_FROM_VIEWS = False

# The paper's bounds on (C, gamma), and its search budget.
LOWER_BOUNDS, UPPER_BOUNDS = (0.01, 0.01), (120.0, 1.0)
PARTICLE_COUNT, STEP_COUNT = 20, 50
DEPTH_COMPONENT_COUNT = 3
_MAX_ITERATIONS = 20_000  # libsvm can run for minutes on an ill-conditioned polynomial kernel.

# A search visits hyperparameters that do not converge, and their scores reject them.
warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.(svm|neural)")


def fit(options: FitOptions, examples: RoughnessDataset) -> FittedRegressor:
    """Fit as published. Unless `verified`, the out-of-fold errors include set-up changes."""
    method, inputs, verified = options.method, options.inputs, options.verified
    rows, ra_um = examples.originals.get_columns(inputs), examples.ra_um
    folds = make_grouped_folds(examples.specimens, balance=ra_um)
    reduction = _build_reduction(inputs, min(len(train) for train, _ in folds))
    settings: dict[str, float | str] = {}
    if method.is_svr:
        objective = Objective(rows, ra_um, folds, reduction, method.kernel)
        c, gamma = _round_position(search_hyperparameters(method.name, objective))
        regressor = objective.create_svr(c, kernel=method.kernel, gamma=gamma)
        settings = {"kernel": method.kernel, "c": c, "gamma": gamma}
    else:
        regressor = MLPRegressor(
            hidden_layer_sizes=(16,), activation="tanh", solver="lbfgs", alpha=1, random_state=0
        )
    pipeline = make_pipeline(reduction, regressor)
    conditions = [rows] if verified else list(examples.generate_conditions(inputs))

    def predict_fold(train: Indices, test: Indices) -> Floats:
        fitted = clone(pipeline).fit(rows[train], ra_um[train])
        stacked = np.concatenate([condition[test] for condition in conditions])
        return np.asarray(fitted.predict(stacked)).reshape(len(conditions), -1).T

    out_of_fold_um = predict_out_of_fold(predict_fold, folds)
    pipeline.fit(rows, ra_um)

    def build_graph(check_rows: Floats) -> bytes:
        return export(pipeline, check_rows.astype(np.float32))

    return FittedRegressor(inputs, pipeline.predict, build_graph, out_of_fold_um, settings)


def _build_reduction(inputs: Sequence[str], min_row_count: int) -> Any:
    """Return a transformer: PCA of the `depth` features to 3 components, then standardisation."""
    depth_columns = [column for column, name in enumerate(inputs) if get_group(name) == "depth"]
    if not depth_columns:
        return StandardScaler()
    pca = PCA(min(DEPTH_COMPONENT_COUNT, min_row_count - 1, len(depth_columns)), svd_solver="full")
    columns = ColumnTransformer([("depth", pca, depth_columns)], remainder="passthrough")
    return make_pipeline(columns, StandardScaler())


class Objective:
    """The cross-validated mean squared error of an SVR, for a population of (C, gamma).

    Each fold's reduction and distances are computed once. Hyperparameters are rounded to two
    significant digits and cached, because a converging swarm revisits them.
    """

    def __init__(
        self, rows: Floats, ra_um: Floats, folds: Sequence[Fold], reduction: Any, kernel: Kernel
    ) -> None:
        self._ra_um, self._kernel = ra_um, kernel
        self._cache: dict[tuple[float, float], float] = {}
        self._folds = []
        for train, test in folds:
            scaled = clone(reduction).fit(rows[train]).transform(rows[np.r_[train, test]])
            trained = scaled[: len(train)]
            if kernel == "rbf":
                products = -euclidean_distances(scaled, trained, squared=True)
            else:
                products = scaled @ trained.T
            self._folds.append((products, ra_um[train], ra_um[test]))
        # libsvm's default epsilon of 0.1 would exceed the whole Ra range of a polished part.
        self.create_svr = partial(_create_svr, epsilon=0.1 * min(1, float(ra_um.std())))

    def __call__(self, population: Floats) -> list[float]:
        requested = [_round_position(position) for position in population]
        if self._kernel == "linear":
            requested = [(c, 1) for c, _ in requested]
        uncached = [
            settings for settings in dict.fromkeys(requested) if settings not in self._cache
        ]
        self._cache.update(
            zip(uncached, map_in_threads(self._compute_error, uncached), strict=True)
        )
        return [self._cache[settings] for settings in requested]

    def _compute_error(self, settings: tuple[float, float]) -> float:
        c, gamma = settings
        svr, total = self.create_svr(c, kernel="precomputed"), 0.0
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            for products, trained, test in self._folds:
                kernel = _KERNELS[self._kernel](gamma * products)
                svr.fit(kernel[: len(trained)], trained)
                predicted = kernel[len(trained) :, svr.support_] @ svr.dual_coef_[0]
                total += float(((predicted + svr.intercept_ - test) ** 2).sum())
        return total / len(self._ra_um)


_KERNELS: dict[Kernel, Any] = {
    "rbf": np.exp,
    "linear": np.asarray,
    "poly": lambda products: products * products * products,
    "sigmoid": np.tanh,
}


def _create_svr(c: float, **settings: object) -> Any:
    return SVR(C=c, max_iter=_MAX_ITERATIONS, **settings)


def _round_position(position: Floats) -> tuple[float, float]:
    return float(f"{position[0]:.2g}"), float(f"{position[1]:.2g}")


def search_hyperparameters(name: str, objective: Objective) -> Floats:
    """Return the best (C, gamma) of the search `name`. All have about the same budget."""
    if name == "grid-svr":
        axes = np.geomspace(
            LOWER_BOUNDS, UPPER_BOUNDS, round((PARTICLE_COUNT * STEP_COUNT) ** 0.5)
        ).T
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        return np.asarray(grid[np.nanargmin(objective(grid))])
    if name == "ga-svr":
        evolved = differential_evolution(
            lambda population: objective(population.T),
            list(zip(LOWER_BOUNDS, UPPER_BOUNDS, strict=True)),
            maxiter=STEP_COUNT,
            popsize=PARTICLE_COUNT // len(LOWER_BOUNDS),
            polish=False,
            seed=0,
            updating="deferred",
            vectorized=True,
        )
        return np.asarray(evolved.x)
    update_rule = swarm.update_ipso if name == "ipso-svr" else swarm.update_pso
    return swarm.minimise_objective(
        objective, LOWER_BOUNDS, UPPER_BOUNDS, update_rule, size=PARTICLE_COUNT, steps=STEP_COUNT
    ).position
