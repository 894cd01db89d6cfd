"""roughness-inference: estimates and judges Ra from texture features."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.finish.model import FinishModel
from burnish.inspection.inspector import Inspector, get_parameter_field
from burnish.inspection.settings import RoughnessSettings, SurfaceLimits
from burnish.learning.simulation import check_simulated_model
from burnish.learning.store import ModelCache
from burnish.messages.roughness import ModelHashes, RoughnessMeasured, SurfaceFeatures
from burnish.roughness.model import RoughnessModel
from burnish.roughness.setup import Setup
from burnish.runtime.bus import Bus
from burnish.runtime.service import Service

_Load = Callable[[Path], Any]
_NO_LIMITS = SurfaceLimits()


class RoughnessInference(Service):
    """Judges each frame with the models that its features name, even after a model switch."""

    replicated = True

    def __init__(self, cell: Cell, bus: Bus) -> None:
        super().__init__(cell, bus)
        self._models = ModelCache(cell.state)
        # Any edit of a recipe restarts this service.
        self._limits = {name: SurfaceLimits.from_recipe(r) for name, r in cell.recipes.items()}

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        settings = cell.need("roughness", cell.roughness)
        inspector = _build_inspector(settings, ModelHashes(), lambda path, load, _: load(path))
        for recipe in [None, *cell.recipes.values()]:
            inspector.validate_limits(limits := SurfaceLimits.from_recipe(recipe))
            inspector.validate_models(limits)
        cameras = {
            name: camera for name, camera in cell.cameras.items() if camera.task == "surface"
        }
        for model in inspector.iter_models():
            card, path = model.card, model.file.path
            for name, camera in cameras.items():
                if reason := check_simulated_model(
                    str(path),
                    f"cameras.{name}",
                    model_simulated=card.simulated,
                    target_simulated=camera.kind == "simulated",
                ):
                    raise BurnishError(reason.message)
            yield f"{path.name}: {card.kind} by {card.method}, from {card.specimens} specimens"

    def start(self) -> None:
        self.run_periodic()

    def run_periodic(self) -> None:
        """Load a switched model between frames, and report a missing one before a frame arrives."""
        with suppress(BurnishError):
            self._get_inspector(ModelHashes())

    def on_features(self, surface: SurfaceFeatures) -> Iterator[RoughnessMeasured]:
        limits = self._limits.get(surface.recipe or "", _NO_LIMITS)
        if surface.refused:
            fields = surface.model_dump(include={"refused", "reason_code"})
            fields["model"] = surface.models.model
            inspector = Inspector()
            with suppress(BurnishError):  # The image's refusal stands even without a model.
                inspector = self._get_inspector(surface.models)
        else:
            inspector = self._get_inspector(surface.models)
            setup = Setup.from_state(
                self.cell.state, surface.station_calibration, surface.station_check
            )
            fields = inspector.inspect_surface(
                surface.features,
                limits,
                simulated=surface.simulated,
                setup=setup,
                suspect_colour=surface.suspect_colour,
            )
        measurand = inspector.get_measurand(limits, fields.get("finish"))
        fields |= get_parameter_field(measurand)
        fields[f"min_{measurand.quantity}"], fields[f"max_{measurand.quantity}"] = limits.bounds_um
        yield RoughnessMeasured.answering(
            surface,
            **fields,
            confidence_level=limits.confidence_level,
            expected_finish=limits.finish,
            file=surface.file,
            detail={
                "settings": limits.model_dump(exclude_none=True),
                "models": surface.models.model_dump(),
                "measurand": measurand.model_dump(exclude_none=True),
            },
        )

    def _get_inspector(self, hashes: ModelHashes) -> Inspector:
        with self.report_errors():
            settings = self.cell.need("roughness", self.cell.roughness)
            return _build_inspector(settings, hashes, self._models.get_model)


def _build_inspector(
    settings: RoughnessSettings,
    hashes: ModelHashes,
    open_model: Callable[[Path, _Load, str | None], Any],
) -> Inspector:
    general, finish = settings.model, settings.finish_model
    return Inspector(
        open_model(general, RoughnessModel, hashes.model) if general else None,
        open_model(finish, FinishModel, hashes.finish_model) if finish else None,
        {
            label: open_model(path, RoughnessModel, hashes.models_by_finish.get(label))
            for label, path in settings.models_by_finish.items()
        },
    )
