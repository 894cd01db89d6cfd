"""spot-aligner: measures the beam's centre, and its offset from the target, in each frame."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress

from burnish.config.cell import Cell
from burnish.config.cleaning import CleaningRecipe
from burnish.errors import BurnishError
from burnish.messages.frames import SpotFrame
from burnish.messages.spot import SpotLocated
from burnish.runtime.service import Service
from burnish.spot.locating import warm_up
from burnish.spot.recording import Locator
from burnish.spot.settings import AlignmentRecipe, SpotSettings, View

_STORE_INTERVAL_S = 1


class SpotAligner(Service):
    """Only measures; the alignment job moves the gantry. A replaced reference is reloaded."""

    replicated = True

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        locator = Locator(cell.spot or SpotSettings())
        for camera in locator.settings.references:
            if camera not in cell.cameras:
                raise BurnishError(f"spot.references: {camera!r} is not in [cameras]")
            locator.load_reference(camera)
            yield f"cameras.{camera} has a taught beam"

    def start(self) -> None:
        self._locator = Locator(self.cell.spot or SpotSettings())
        self._last_stored_s: dict[str | None, float] = {}
        warm_up(self._locator.settings.method)
        self.run_periodic()

    def run_periodic(self) -> None:
        with suppress(BurnishError), self.report_errors():
            for camera in self._locator.settings.references:
                self._locator.load_reference(camera)

    def on_frame(self, frame: SpotFrame) -> Iterator[SpotLocated]:
        pixels = self.arrays.fetch(frame.array)
        fields = self._locator.build_fields(
            pixels, frame.source or "", frame.region, self._select_view(frame)
        )
        if frame.job:
            fields["verdict"] = None  # A job judges only the final position.
        elif not self._should_store_image(frame):
            fields["array"] = None
        yield SpotLocated.answering(frame, **fields)

    def _should_store_image(self, frame: SpotFrame) -> bool:
        """Rate-limit stored images, because a free-running camera would fill the disk."""
        if time.monotonic() - self._last_stored_s.get(frame.source, -math.inf) < _STORE_INTERVAL_S:
            return False
        self._last_stored_s[frame.source] = time.monotonic()
        return True

    def _select_view(self, frame: SpotFrame) -> View | None:
        """Return the view that the job names, or else this camera's finest view."""
        recipe = self.cell.recipes.get(frame.recipe or "")
        if isinstance(recipe, CleaningRecipe) and recipe.alignment:
            recipe = self.cell.recipes.get(recipe.alignment)
        if not isinstance(recipe, AlignmentRecipe):
            return None
        views = {name: view for name, view in recipe.views.items() if view.camera == frame.source}
        return views.get(frame.step or "") or views.get("refine") or views.get("search")
