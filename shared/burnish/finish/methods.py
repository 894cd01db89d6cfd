"""The finish methods by name. Each is imported on use, so that `--help` starts quickly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from burnish.dtypes import Floats
from burnish.errors import BurnishError
from burnish.learning.table import FeatureTable
from burnish.texture.learner import Learner

if TYPE_CHECKING:
    from burnish.finish.dataset import FinishDataset

type FinishLearner = Learner[Options, FinishDataset, FittedClassifier]


def _import_auto() -> FinishLearner:
    from burnish.finish import auto

    return auto


def _import_glcm_select() -> FinishLearner:
    from burnish.finish import glcm_select

    return glcm_select


METHODS = {"auto": _import_auto, "glcm-select": _import_glcm_select}


@dataclass(frozen=True)
class Options:
    """`network` is for `auto`. `classifiers` and `thresholds` narrow `glcm-select`'s search."""

    method: str = "auto"
    network: str | None = None
    classifiers: Sequence[str] = ()
    thresholds: Sequence[float] = ()

    @property
    def learner(self) -> FinishLearner:
        if self.method not in METHODS:
            raise BurnishError(f"{self.method!r} is not one of {', '.join(METHODS)}")
        return METHODS[self.method]()


@dataclass(frozen=True)
class FittedClassifier:
    """A method's classifier. `compute_scores` returns shape (n_images, n_classes).

    `inputs` names the features of each row of the graph's input, and `choice` describes the
    selected features and hyperparameters.
    """

    inputs: list[list[str]]
    choice: str
    inverse_temperature: float
    compute_scores: Callable[[FeatureTable], Floats]
    build_graph: Callable[[], bytes]
