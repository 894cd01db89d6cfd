"""The table of spray methods, and the function that fits each.

The command line reads the table at start-up, so the functions import scikit-learn on first use.
"""

from copy import copy
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

import numpy as np

from burnish.errors import BurnishError, format_quoted
from burnish.spray.fitting import FitFunction, Fitting

TREE_COUNT = 64
MAX_ROWS_PER_TREE = 8000
MAX_TOTAL_LEAVES = 36_000  # Over all trees and targets, to bound the service's memory.


@dataclass(frozen=True)
class Method:
    """`family` determines when `auto` tries the method, and by what margin it must win."""

    fit: FitFunction
    family: Literal["simple", "polynomial", "smooth", "forest", "network", "pilot"]
    allows_log: bool = True  # Whether targets may be log-transformed when it is chosen by name.
    min_target_count: int = 1
    pilot: str | None = None  # A cheaper method that must be competitive before `auto` tries this.


def import_estimators() -> None:
    """Import the estimators' modules before a fork, so that each worker need not."""
    for module in "linear_model", "pipeline", "ensemble", "neural_network":
        import_module(f"sklearn.{module}")


def fit_ridge(fitting: Fitting) -> list[Any]:
    """Fit ridge regression, with the penalty selected by leave-one-out validation."""
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return fitting.fit_per_target(make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 13))))


def fit_processes(fitting: Fitting) -> list[Any]:
    """Fit an independent Gaussian process to each target."""
    from burnish.spray.gaussian_process import GaussianProcess

    return fitting.fit_per_target(GaussianProcess())


def fit_linked_processes(fitting: Fitting) -> list[Any]:
    """Fit a `LinkedProcess` to each target, with the least noisy target as the lead."""
    from burnish.spray.gaussian_process import LinkedProcess

    processes = fitting.fit_method(fit_processes)
    lead = min(processes, key=lambda process: process.prior_.noise)
    return [
        lead if process is lead else LinkedProcess(lead).fit(fitting.rows, column)
        for process, column in zip(processes, fitting.values.T, strict=True)
    ]


def fit_quadratic(fitting: Fitting) -> list[Any]:
    """Fit a second-order response surface."""
    from burnish.spray.quadratic import QuadraticSurface

    pairs = zip(fitting.scales, fitting.values.T, strict=True)
    return [QuadraticSurface(scale).fit(fitting.rows, values) for scale, values in pairs]


def fit_extra_trees(fitting: Fitting) -> list[Any]:
    """Fit extremely randomised trees, which are smoother than a random forest."""
    from sklearn.ensemble import ExtraTreesRegressor

    return _fit_forests(fitting, ExtraTreesRegressor)


def fit_random_forest(fitting: Fitting) -> list[Any]:
    """Fit a random forest, which suits responses with sharp thresholds."""
    from sklearn.ensemble import RandomForestRegressor

    sample_count = min(len(fitting.rows), MAX_ROWS_PER_TREE)
    return _fit_forests(fitting, RandomForestRegressor, max_samples=sample_count)


def fit_mlp(fitting: Fitting) -> list[Any]:
    """Fit the paper's back-propagation baseline. It gives no size, so use 10 hidden nodes."""
    from sklearn.neural_network import MLPRegressor

    shape = {"hidden_layer_sizes": (10,), "activation": "tanh"}
    network = MLPRegressor(**shape, solver="lbfgs", max_iter=300, random_state=0)
    return fitting.fit_per_target(network)


def fit_elm(fitting: Fitting) -> list[Any]:
    """Fit an extreme learning machine with a random hidden layer."""
    from burnish.spray.elm import Elm

    return _fit_shared_layer(fitting, Elm())


def fit_khpo_elm(fitting: Fitting, **options: Any) -> list[Any]:
    """Fit the paper's method: an extreme learning machine with an optimised hidden layer."""
    from burnish.spray.elm import KhpoElm

    return _fit_shared_layer(fitting, KhpoElm(**options))


def fit_khpo_elm_pilot(fitting: Fitting) -> list[Any]:
    """Fit with a tenth of the steps, to estimate whether the full search is competitive."""
    return fit_khpo_elm(fitting, steps=50)


def _fit_forests(fitting: Fitting, forest_class: Any, **options: int) -> list[Any]:
    """Fit serially: each tree resets the process's warning filters, which is not thread-safe."""
    leaf_count = MAX_TOTAL_LEAVES // (TREE_COUNT * fitting.values.shape[1])
    options |= {"max_leaf_nodes": leaf_count, "random_state": 0}
    return [forest_class(TREE_COUNT, **options).fit(fitting.rows, y) for y in fitting.values.T]


def _fit_shared_layer(fitting: Fitting, network: Any) -> list[Any]:
    """Fit one hidden layer for all targets, and return a single-output copy for each."""
    network.fit(fitting.rows, fitting.values)
    outputs = [copy(network) for _ in network.centre_]
    for output, weights, centre in zip(outputs, network.weights_.T, network.centre_, strict=True):
        output.weights_, output.centre_ = weights, centre
    return outputs


METHODS = {
    "ridge": Method(fit_ridge, "simple"),
    "gp": Method(fit_processes, "simple"),
    "quadratic": Method(fit_quadratic, "polynomial"),
    "gp-linked": Method(fit_linked_processes, "smooth", min_target_count=2),
    "extra-trees": Method(fit_extra_trees, "forest"),
    "forest": Method(fit_random_forest, "forest"),
    "elm": Method(fit_elm, "network", allows_log=False),
    "bp": Method(fit_mlp, "network", allows_log=False),
    "khpo-elm": Method(fit_khpo_elm, "network", pilot="khpo-elm pilot"),
    "khpo-elm pilot": Method(fit_khpo_elm_pilot, "pilot"),
}
CHOICES = ("auto", *(name for name, method in METHODS.items() if method.family != "pilot"))


def can_log_transform(choice: str) -> bool:
    """Return whether the method may log-transform targets. Raise unless it is in `CHOICES`."""
    if choice not in CHOICES:
        raise BurnishError(
            f"{format_quoted([choice])} is not a method. Use one of {format_quoted(CHOICES)}."
        )
    return choice == "auto" or METHODS[choice].allows_log
