"""The machined-surface paper's method: selected GLCM features of tiles, and four classifiers.

The paper classifies single tiles. Here the 16 tiles of an image vote, and share a fold.
"""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from burnish.dtypes import Floats32
from burnish.finish.dataset import FinishDataset
from burnish.finish.methods import FittedClassifier, Options
from burnish.finish.model import compute_vote_fractions
from burnish.finish.ranking import compute_discriminant_powers, select_common_features
from burnish.finish.temperature_scaling import fit_inverse_temperature
from burnish.learning.graph import OPSETS, verify_graph
from burnish.learning.table import FeatureTable
from burnish.learning.validation import Indices
from burnish.texture.haralick import TILE_COUNT
from burnish.texture.recipe import Group

GROUPS: tuple[Group, ...] = ("multiscale", "haralick")
LEARNS_FROM_VIEWS = False
THRESHOLDS = (0.8, 0.85, 0.9)
GRIDS: dict[str, tuple[Any, dict[str, list[Any]]]] = {
    "tree": (
        DecisionTreeClassifier(random_state=0),
        {"criterion": ["gini", "entropy"], "max_depth": [5, 10]},
    ),
    "knn": (KNeighborsClassifier(), {"n_neighbors": [3, 7, 15]}),
    "forest": (RandomForestClassifier(30, random_state=0), {"max_depth": [6, 12]}),
    "svm": (SVC(), {"C": [1, 30], "gamma": [0.05, 0.5]}),
}
_FOLD_COUNT = 3
_MAX_SEARCH_TILE_COUNT = 2000
_FOREST_LOCK = threading.Lock()


def fit(options: Options, examples: FinishDataset) -> FittedClassifier:
    """Grid-search the threshold, classifier and hyperparameters by out-of-fold tile accuracy."""
    names, tiles = get_tile_features(examples.originals)
    classes, class_count = examples.classes, len(examples.labels)
    grid = list(_iter_grid(options.classifiers or tuple(GRIDS)))
    thresholds = options.thresholds or THRESHOLDS
    folds = examples.make_folds(_FOLD_COUNT)
    votes = np.empty((len(thresholds), len(grid), len(examples), TILE_COUNT), np.intp)
    for train, test in folds:
        rows, tile_classes = _flatten_tiles(tiles[train], classes[train], _MAX_SEARCH_TILE_COUNT)
        powers = compute_discriminant_powers(rows, tile_classes)
        votes_by_features: dict[tuple[int, ...], list[Indices]] = {}
        for threshold_index, threshold in enumerate(thresholds):
            selected = select_common_features(powers, threshold)
            if tuple(selected) not in votes_by_features:
                votes_by_features[tuple(selected)] = [
                    _predict_tiles(
                        _fit_pipeline(estimator, rows[:, selected], tile_classes),
                        tiles[test][..., selected],
                    )
                    for _, estimator in grid
                ]
            votes[threshold_index][:, test] = votes_by_features[tuple(selected)]
    correct_counts = (votes == classes[:, None]).sum(axis=(2, 3))
    threshold_index, grid_index = np.unravel_index(correct_counts.argmax(), correct_counts.shape)
    scorable = examples.find_scorable(folds)
    inverse_temperature, _ = fit_inverse_temperature(
        compute_vote_fractions(votes[threshold_index, grid_index, scorable], class_count),
        classes[scorable],
        examples.specimen_count,
    )

    rows, tile_classes = _flatten_tiles(tiles, classes)
    selected = select_common_features(
        compute_discriminant_powers(rows, tile_classes), thresholds[threshold_index]
    )
    description, estimator = grid[grid_index]
    model = _fit_pipeline(estimator, rows[:, selected], tile_classes)
    return FittedClassifier(
        [
            [f"haralick.{names[feature]}.{tile}" for feature in selected]
            for tile in range(TILE_COUNT)
        ],
        f"{description} on {len(selected)} of {len(names)} features (threshold "
        f"{thresholds[threshold_index]:g})",
        inverse_temperature,
        lambda images: compute_vote_fractions(
            _predict_tiles(model, get_tile_features(images)[1][..., selected]), class_count
        ),
        lambda: _build_graph(model, rows[:, selected]),
    )


def get_tile_features(images: FeatureTable) -> tuple[list[str], Floats32]:
    """Return the statistics' names, and their values of shape (images, tiles, statistics)."""
    columns = images.find_names("haralick.")
    values = (
        images.get_columns(columns).astype(np.float32).reshape(len(images.values), -1, TILE_COUNT)
    )
    return [name.split(".")[1] for name in columns[::TILE_COUNT]], values.swapaxes(1, 2)


def _iter_grid(classifiers: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for name in classifiers:
        estimator, grid = GRIDS[name]
        for settings in ParameterGrid(grid):
            description = ", ".join(f"{key}={value}" for key, value in settings.items())
            yield f"{name} ({description})", clone(estimator).set_params(**settings)


def _flatten_tiles(
    tiles: Floats32, classes: Indices, max_count: int | None = None
) -> tuple[Floats32, Indices]:
    indices = np.random.default_rng(0).permutation(len(tiles) * TILE_COUNT)[:max_count]
    return tiles.reshape(-1, tiles.shape[-1])[indices], classes.repeat(TILE_COUNT)[indices]


def _fit_pipeline(estimator: Any, rows: Floats32, classes: Indices) -> Any:
    if len(set(classes)) == 1:  # Only a tree can be fitted to a fold that has one class left.
        estimator = GRIDS["tree"][0]
    with _get_lock(estimator):
        return make_pipeline(StandardScaler(), clone(estimator)).fit(rows, classes)


def _predict_tiles(model: Any, tiles: Floats32) -> Indices:
    with _get_lock(model[-1]):
        return np.reshape(model.predict(tiles.reshape(-1, tiles.shape[-1])), tiles.shape[:2])


def _get_lock(estimator: Any) -> AbstractContextManager[object]:
    """A forest resets the global warning filters around each tree, so forests run one at a time."""
    return _FOREST_LOCK if isinstance(estimator, RandomForestClassifier) else nullcontext()


def _build_graph(model: Any, rows: Floats32) -> bytes:
    """Return a graph that outputs only each tile's class, since an SVM has no probabilities."""
    # The converter reads attributes of SVC that scikit-learn has deprecated.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        graph = to_onnx(model, rows[:1], options={"zipmap": False}, target_opset=OPSETS)
    del graph.graph.output[1:]
    unambiguous = _select_unambiguous_rows(model, rows[:500])
    return verify_graph(graph.SerializeToString(), unambiguous, model.predict(unambiguous))


def _select_unambiguous_rows(model: Any, rows: Floats32) -> Floats32:
    """Return the rows whose class does not depend on float32 rounding."""
    votes = model.predict(rows)
    is_stable = (votes == model.predict(rows * 1.0001)) & (votes == model.predict(rows * 0.9999))
    if hasattr(model, "predict_proba"):
        second_highest, highest = np.sort(model.predict_proba(rows))[:, -2:].T
        is_stable &= highest - second_highest > 1e-4
    else:
        # libsvm and onnxruntime may break a one-vs-one voting tie differently.
        wins = model.decision_function(rows)
        is_stable &= wins.ndim == 1 or wins.max(axis=1).round() == wins.shape[1] - 1
    return np.asarray(rows[is_stable])
