"""The base of the models that predict from an image's texture features."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from burnish.files.images import ImageLike
from burnish.learning.model import Model
from burnish.learning.model_file import Card
from burnish.texture.recipe import FeatureRecipe

if TYPE_CHECKING:
    from burnish.texture.extractor import Extractor


class TextureCard(Card):
    """The model's feature groups, and the size of its training set.

    `label_table` is the absolute path of the table that it was trained on, for backups.
    """

    recipe: FeatureRecipe
    images: int
    specimens: int
    label_table: str | None = None


class TextureModel[CardType: TextureCard, Result](Model[CardType, ImageLike, Result]):
    """`predict` takes an image, and `predict_features` the features from another process."""

    @cached_property
    def extractor(self) -> Extractor:
        """The extractor that the model was trained with. Its networks load on first use."""
        from burnish.texture.extractor import Extractor

        return Extractor.of_model(self.file)

    @abstractmethod
    def predict_features(self, features: Mapping[str, float]) -> Result:
        """Return the prediction for the features of `card.recipe`."""
