"""feature-extractor: computes the texture features of surface frames."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from weakref import WeakValueDictionary

from burnish.errors import BurnishError
from burnish.inspection.rust_grading import create_cell_grader
from burnish.learning.model_file import read_model
from burnish.learning.store import ModelCache
from burnish.messages.frames import SurfaceFrame
from burnish.messages.roughness import ModelHashes, SurfaceFeatures
from burnish.roughness.image_check import check_image
from burnish.roughness.setup import Setup
from burnish.runtime.service import Service
from burnish.rust.grading import Segmenter, load_segmenter
from burnish.texture.extractor import Extractor
from burnish.texture.model import TextureCard
from burnish.texture.recipe import FeatureRecipe

# Models with one recipe share one extractor, so a switch loads no second copy of the network.
_EXTRACTORS: WeakValueDictionary[FeatureRecipe, Extractor] = WeakValueDictionary()


class _AnyTextureCard(TextureCard):
    """The card of a roughness model or of a finish model."""

    rust_coloured: bool = False


@dataclass(frozen=True)
class _ModelRequirements:
    """The features that one model needs."""

    hash: str
    extractor: Extractor
    rust_coloured: bool

    @classmethod
    def from_path(cls, path: Path) -> _ModelRequirements:
        model = read_model(path, _AnyTextureCard)
        if not (extractor := _EXTRACTORS.get(model.card.recipe)):
            extractor = _EXTRACTORS[model.card.recipe] = Extractor.of_model(model)
            extractor.warm()
        return cls(model.hash, extractor, model.card.rust_coloured)


class FeatureExtractor(Service):
    """Extracts the features of all the cell's models once, and sends them with the model hashes."""

    replicated = True

    def start(self) -> None:
        self.run_periodic()

    def run_periodic(self) -> None:
        """Load a switched model between frames, and report a missing one before a frame arrives."""
        with suppress(BurnishError):
            self._get_requirements()

    def on_frame(self, frame: SurfaceFrame) -> Iterator[SurfaceFeatures]:
        models, requirements = self._get_requirements()
        image = self.arrays.fetch(frame.array)
        setup = Setup.from_state(self.cell.state, frame.station_calibration, frame.station_check)
        grade = create_cell_grader(self.cell.cleaning, self._get_rust_model, setup.calibration)
        check = check_image(
            image,
            grade,
            rust_coloured=any(requirement.rust_coloured for requirement in requirements),
        )
        if check.refusal:
            fields = check.refusal.to_fields()
        else:
            extractor = reduce(or_, (requirement.extractor for requirement in requirements))
            fields = {"features": extractor(image), "suspect_colour": check.suspect_colour}
        yield SurfaceFeatures.answering(frame, models=models, file=frame.file, **fields)

    def _get_requirements(self) -> tuple[ModelHashes, list[_ModelRequirements]]:
        with self.report_errors():
            settings = self.cell.need("roughness", self.cell.roughness)
            requirements = {
                path: self._models.get_model(path, _ModelRequirements.from_path)
                for path in settings.get_model_paths()
            }
        hashes = ModelHashes(
            model=settings.model and requirements[settings.model].hash,
            finish_model=settings.finish_model and requirements[settings.finish_model].hash,
            models_by_finish={
                label: requirements[path].hash for label, path in settings.models_by_finish.items()
            },
        )
        return hashes, list(requirements.values())

    def _get_rust_model(self, path: Path) -> Segmenter:
        return self._models.get_model(path, load_segmenter)

    @cached_property
    def _models(self) -> ModelCache:
        return ModelCache(self.cell.state)
