"""Predictions paired with reference gauge readings, for bias and linearity."""

from dataclasses import dataclass

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.audit import GaugeRead
from burnish.quality import Linearity, compute_linearity
from burnish.reasons import ReasonCode
from burnish.records.slots import get_active_hashes
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import Selection
from burnish.storage.queries import drop_superseded, read_latest


@dataclass(frozen=True)
class Agreement:
    """The gauge `readings` of one quantity that have a prediction by a model now in use.

    `refused_count` is the number of gauged parts without a prediction.
    """

    quantity: str
    readings: list[GaugeRead]
    refused_count: int

    @property
    def references(self) -> list[float]:
        return [reading.value for reading in self.readings]

    @property
    def predictions(self) -> list[float]:
        return [reading.predicted or 0.0 for reading in self.readings]

    def compute_linearity(self, level: float = 0.9) -> Linearity:
        parts = [reading.part for reading in self.readings]
        return compute_linearity(self.predictions, self.references, parts, level=level)


def read_agreements(
    cell: Cell, journal: Journal, selection: Selection, recipe: str | None = None
) -> dict[str, Agreement]:
    """Return the selected gauge readings of `recipe`, or of all recipes, by quantity."""
    models = get_active_hashes(cell)
    by_quantity: dict[str, list[GaugeRead]] = {}
    for reading in drop_superseded(read_latest(journal, GaugeRead)):
        if (
            reading.model in (None, *models)
            and recipe in (None, reading.recipe)
            and selection.lot in (None, reading.lot)
            and (selection.since is None or reading.time >= selection.since)
            and (selection.until is None or reading.time < selection.until)
        ):
            by_quantity.setdefault(reading.quantity, []).append(reading)
    agreements = {}
    for quantity, readings in by_quantity.items():
        paired = [reading for reading in readings if reading.predicted is not None]
        refused = {reading.part for reading in readings} - {reading.part for reading in paired}
        agreements[quantity] = Agreement(quantity, paired, len(refused))
    return agreements


def select_agreement(agreements: dict[str, Agreement], quantity: str | None) -> Agreement:
    """Return the agreement of `quantity`, or the only one if that is None."""
    if not agreements:
        raise BurnishError(
            "No part that the models in use measured has a gauge reading. Run `burnish gauge`.",
            ReasonCode.TOO_FEW_POINTS,
        )
    if quantity is None and len(agreements) == 1:
        return next(iter(agreements.values()))
    if quantity not in agreements:
        raise BurnishError(f"Choose a --quantity from: {', '.join(agreements)}")
    return agreements[quantity]
