"""The default finish method: kernel ridge, with features and kernel chosen by validation."""

from collections.abc import Iterator, Sequence

import numpy as np

from burnish.dtypes import Floats
from burnish.finish.dataset import FinishDataset
from burnish.finish.methods import FittedClassifier, Options
from burnish.finish.temperature_scaling import fit_inverse_temperature
from burnish.learning.ridge import Basis, KernelRidge, solve_path
from burnish.learning.validation import Fold, Indices
from burnish.texture.recipe import Group, get_group

GROUPS: tuple[Group, ...] = ("multiscale", "stages", "dinov2")
LEARNS_FROM_VIEWS = True
KERNELS = {"near": (1 / 2, 0.03), "wide": (1 / 18, 0.01)}  # Gamma and penalty.
_FOLD_COUNT = (
    40  # Leave-one-specimen-out for small sets, where a random split adds selection noise.
)
_LANDMARK_COUNT, _MIN_STD, _JITTER = 400, 1e-2, 1e-3


def fit(options: Options, examples: FinishDataset) -> FittedClassifier:
    """Return the candidate with the lowest log loss, which varies less than accuracy."""
    return min(_fit_candidates(examples), key=lambda candidate: candidate[0])[1]


def list_feature_sets(names: Sequence[str]) -> dict[str, list[str]]:
    """Return the candidate sets of feature names, by description, for the groups in `names`."""
    texture, stages, embedding = (
        [name for name in names if get_group(name) == group]
        for group in ("multiscale", "stages", "dinov2")
    )
    last_layer = [name for name in stages if _get_layer(name) == _get_layer(stages[-1])]
    overview = [name for name in last_layer if _get_view(name) == "overview"]
    candidates = {"multi-scale texture": texture}
    if stages:
        candidates |= {
            "the network's overview": overview,
            "texture and the network's last stage": texture + last_layer,
            "texture and all the network's stages": texture + stages,
        }
    if embedding:
        candidates |= {"DINOv2": embedding, "texture and DINOv2": texture + embedding}
    if stages and embedding:
        candidates |= {
            "DINOv2 and the network's overview": embedding + overview,
            "texture, DINOv2 and the network's last stage": texture + last_layer + embedding,
        }
    return candidates


def fit_kernel_classifiers(
    views: Floats, classes: Indices, class_count: int, folds: Sequence[Fold]
) -> Iterator[tuple[KernelRidge, Floats]]:
    """Yield a model and its out-of-fold scores for each of KERNELS.

    `views` has shape (images, views, features). Each model is a class-balanced least-squares fit to
    one-hot targets.
    """
    rows, image_indices = np.concatenate(views), np.arange(len(views)).repeat(views.shape[1])
    fold_indices = np.empty(len(views), np.intp)
    for number, (_, test) in enumerate(folds):
        fold_indices[test] = number
    sample_weights = np.sqrt(len(classes) / class_count / np.bincount(classes)[classes])[
        image_indices, None
    ]
    targets = np.eye(class_count)[classes[image_indices]] - 1 / class_count
    basis = Basis.fit(rows, _LANDMARK_COUNT, _MIN_STD)
    designs = basis.compute_designs(rows, [gamma for gamma, _ in KERNELS.values()])
    for design, (gamma, penalty) in zip(designs, KERNELS.values(), strict=True):
        weighted = (
            design * sample_weights,
            basis.compute_inverse_root(gamma, _JITTER),
            targets * sample_weights,
        )
        path = solve_path(*weighted, fold_indices[image_indices], penalty)
        (weights,), (residuals,) = path.weights, path.residuals
        scores = (targets - residuals / sample_weights).reshape(*views.shape[:2], class_count)
        yield KernelRidge(basis, [gamma], weights), scores


def _fit_candidates(examples: FinishDataset) -> Iterator[tuple[float, FittedClassifier]]:
    folds = examples.make_folds(_FOLD_COUNT)
    scorable, class_count = examples.find_scorable(folds), len(examples.labels)
    for features, names in list_feature_sets(examples.views.names).items():
        fits = fit_kernel_classifiers(
            examples.views.get_columns(names), examples.classes, class_count, folds
        )
        for kernel, (model, scores) in zip(KERNELS, fits, strict=True):
            inverse_temperature, loss = fit_inverse_temperature(
                scores[scorable].reshape(-1, class_count),
                examples.classes[scorable].repeat(scores.shape[1]),
                examples.specimen_count,
            )
            choice = f"{features}, with a {kernel} kernel"
            yield loss, _wrap_classifier(model, names, choice, inverse_temperature, examples)


def _wrap_classifier(
    model: KernelRidge,
    names: list[str],
    choice: str,
    inverse_temperature: float,
    examples: FinishDataset,
) -> FittedClassifier:
    return FittedClassifier(
        [names],
        choice,
        inverse_temperature,
        lambda images: model.predict(images.get_columns(names)),
        lambda: model.build_graph(examples.originals.get_columns(names)),
    )


def _get_view(name: str) -> str:
    """Parse `stages.<network>.<view>.<layer>.<channel>`, in which a layer may contain dots."""
    return name.split(".")[2]


def _get_layer(name: str) -> list[str]:
    return name.split(".")[3:-1]
