"""The steps that roughness and finish training share: nested validation and packaging."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike, NDArray

from burnish.learning.model import TrainedModel
from burnish.learning.model_file import Card
from burnish.learning.validation import Fold, predict_out_of_fold
from burnish.texture.dataset import ImageDataset


@dataclass(frozen=True)
class EvaluatedModel[CardType: Card, ModelType, Evaluation](TrainedModel[CardType, ModelType]):
    """A trained model, and the out-of-fold predictions behind `card.validation`."""

    evaluation: Evaluation = field(repr=False)

    def drop_evaluation(self) -> TrainedModel[CardType, ModelType]:
        """Return the model alone, without references to the training set."""
        return TrainedModel(self.card, self.graphs, self.model_type)


def cross_predict_dataset[Dataset: ImageDataset](
    examples: Dataset,
    predict_fold: Callable[[Dataset, Dataset], ArrayLike],
    folds: Sequence[Fold],
    method_name: str,
) -> NDArray[Any]:
    """Return each image's row of `predict_fold(training, test)`, from the fold that tests it."""
    return predict_out_of_fold(
        lambda train, test: predict_fold(examples[train], examples[test]),
        folds,
        f"Validating {method_name}",
    )


def build_model_content(
    examples: ImageDataset, groups: Iterable[str]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the `TextureCard` fields and backbone graphs of a model that reads `groups`.

    Other groups are left out, so that inference computes no unused feature.
    """
    extractor = examples.extractor.select_groups({"multiscale", *groups})
    fields = {
        "data_hash": examples.compute_data_hash(),
        "recipe": extractor.recipe,
        "images": len(examples),
        "specimens": examples.specimen_count,
        "label_table": examples.table_path and str(examples.table_path.resolve()),
    }
    return fields, extractor.graphs
