"""profile-cleaner: measures tube sections in stripe images and in batches of profiles."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

import numpy as np

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.learning.simulation import check_simulated_model
from burnish.messages.base import Work
from burnish.messages.frames import StripeFrame
from burnish.messages.profile import MAX_BATCH_PROFILES, ProfileBatch, SectionMeasured
from burnish.messages.records import ResultBatch
from burnish.parallel import count_cores
from burnish.profile.bend import Cut
from burnish.profile.cleaning import clean_profile, clean_profiles
from burnish.profile.layout import mask_missing
from burnish.profile.scanning import build_record_fields, measure_stripe
from burnish.profile.section import CrossSection
from burnish.profile.settings import TubeRecipe
from burnish.profile.triangulation import Calibration
from burnish.reasons import ReasonCode
from burnish.runtime.bus import Bus
from burnish.runtime.service import Service

_NO_LIMITS = TubeRecipe(kind="tube")
_WARM_UP_RECIPE = TubeRecipe(kind="tube", max_ovality=0.5)  # A pass runs one more kernel.
_POINTS_PER_CHUNK = 32_000  # One thread's task: a few milliseconds, and within the CPU cache.


class ProfileCleaner(Service):
    """Reads the camera's calibration for each frame, so a replaced file applies immediately."""

    replicated = True

    def __init__(self, cell: Cell, bus: Bus) -> None:
        super().__init__(cell, bus)
        # `stop` can precede the end of a handler, whose batch a shutdown would refuse permanently.
        # The threads exit when the pool is garbage-collected.
        self._pool = ThreadPoolExecutor(count_cores())

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        for name in _list_stripe_cameras(cell):
            error = _load_calibration(
                cell, name, cell.cameras[name].kind == "simulated"
            ).scale_error
            yield f"cameras.{name} is calibrated, with a scale error of at most {error:.3%}"

    def start(self) -> None:
        angle = np.linspace(0.2, 2.9, 200)
        for recipe in [_WARM_UP_RECIPE, *self.cell.recipes.values()]:
            if isinstance(recipe, TubeRecipe):
                clean_profile(np.cos(angle), np.sin(angle), recipe)
        self.run_periodic()

    def run_periodic(self) -> None:
        with suppress(BurnishError), self.report_errors():
            list(self.run_checks(self.cell))

    def on_stripe(self, frame: StripeFrame) -> Iterator[SectionMeasured]:
        recipe = self._get_recipe(frame)
        calibration = _load_calibration(self.cell, frame.source or "", frame.simulated)
        along_mm, cut = None, Cut()
        if recipe.bend and frame.at_x_mm is not None and frame.at_y_mm is not None:
            along_mm, _, _, cut = recipe.bend.find_nearest_position(frame.at_x_mm, frame.at_y_mm)
        fields = measure_stripe(self.arrays.fetch(frame.array), calibration, recipe, cut)
        yield SectionMeasured.answering(frame, along_mm=along_mm, **fields)

    def on_batch(self, batch: ProfileBatch) -> Iterator[ResultBatch]:
        recipe, profiles = self._get_recipe(batch), self.arrays.fetch(batch.array)
        if (
            profiles.ndim != 3
            or profiles.shape[2] != 2
            or not 0 < len(profiles) <= MAX_BATCH_PROFILES
        ):
            raise BurnishError(
                f"Expected a batch of shape (1 to {MAX_BATCH_PROFILES}, n_points, 2), "
                f"but received {profiles.shape}"
            )
        if len(batch.along_mm) not in (0, len(profiles)):
            raise BurnishError(
                f"along_mm has {len(batch.along_mm)} values for {len(profiles)} profiles"
            )

        def measure_chunk(start: int) -> list[SectionMeasured]:
            chunk = profiles[start : start + chunk_size]
            xs, zs = np.ascontiguousarray(np.moveaxis(chunk, 2, 0), float)
            sections = clean_profiles(zip(xs, mask_missing(zs), strict=True), recipe)
            return [build_result(index, section) for index, section in enumerate(sections, start)]

        def build_result(index: int, section: CrossSection) -> SectionMeasured:
            fields = shared_fields | build_record_fields(section, recipe)
            along_mm = batch.along_mm[index] if batch.along_mm else None
            fields.update(index=index, along_mm=along_mm)
            return SectionMeasured.model_validate(fields)

        template = SectionMeasured.answering(batch, array=None)
        shared_fields = template.model_dump(exclude={"id"}, exclude_unset=True)
        chunk_size = 1 + _POINTS_PER_CHUNK // max(profiles.shape[1], 1)
        chunks = self._pool.map(measure_chunk, range(0, len(profiles), chunk_size))
        yield ResultBatch(results=list(chain.from_iterable(chunks)), cause=batch.id)

    def _get_recipe(self, work: Work) -> TubeRecipe:
        return self.cell.get_recipe(work.recipe, TubeRecipe) if work.recipe else _NO_LIMITS


def _list_stripe_cameras(cell: Cell) -> list[str]:
    recipe_cameras = {r.camera for r in cell.recipes.values() if isinstance(r, TubeRecipe)}
    return [
        name
        for name, camera in cell.cameras.items()
        if camera.task == "stripe" or name in recipe_cameras
    ]


def _load_calibration(cell: Cell, camera: str, simulated: bool) -> Calibration:
    path = cell.profile.calibrations.get(camera) if cell.profile else None
    if not path:
        raise BurnishError(
            f"cameras.{camera} has no calibration. Create one with "
            "`burnish profile calibrate`, and add it to [profile.calibrations].",
            ReasonCode.NOT_CALIBRATED,
        )
    calibration = Calibration.read(path)
    if reason := check_simulated_model(
        str(path),
        f"cameras.{camera}",
        model_simulated=calibration.simulated,
        target_simulated=simulated,
    ):
        raise BurnishError(
            f"{path} is a simulated calibration, but cameras.{camera} is real. "
            "Calibrate it with `burnish profile calibrate`.",
            reason.code,
        )
    return calibration
