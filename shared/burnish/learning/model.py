"""The interface of every model: training returns a `TrainedModel`, and a `Model` predicts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from burnish.learning.graph import Graph
from burnish.learning.model_file import Card, ModelFile, read_model, write_model

ModelSource = Path | str | ModelFile[Any]


class Model[CardType: Card, Input, Result](ABC):
    """A model that is loaded for inference, from the path of its file or from a `ModelFile`."""

    card_type: type[CardType]

    def __init__(self, source: ModelSource) -> None:
        self.file: ModelFile[CardType] = (
            source if isinstance(source, ModelFile) else read_model(source, self.card_type)
        )
        self.card, self.hash = self.file.card, self.file.hash

    def load_graph(self, name: str) -> Graph:
        """Return an inference session for the model's graph `name`."""
        return Graph(self.file.graph(name))

    @abstractmethod
    def predict(self, sample: Input, /) -> Result:
        """Return the prediction for one `sample`. A refusal is a result, not an exception."""


@dataclass(frozen=True)
class TrainedModel[CardType: Card, ModelType]:
    """The content of a model file, and the `Model` subclass that loads it."""

    card: CardType
    graphs: dict[str, bytes] = field(repr=False)
    model_type: Callable[[ModelSource], ModelType]

    def load_model(self) -> ModelType:
        """Load the model without writing a file. Its `hash` is empty."""
        return self.model_type(ModelFile(Path("<unsaved model>"), self.card, "", self.graphs))

    def save(self, path: Path | str) -> ModelType:
        """Write the model file to `path`, and return the model loaded from it."""
        write_model(Path(path), self.card, self.graphs)
        return self.model_type(path)
