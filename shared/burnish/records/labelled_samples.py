"""Reads gauged parts from the journal as labelled samples, to train and evaluate models."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from burnish.config.cell import Cell
from burnish.config.version import read_file_hash
from burnish.kinds.retraining import LabelledSample
from burnish.learning.model_file import Card, ModelFile
from burnish.messages.audit import GaugeRead, ModelTrained, SettingsRecorded
from burnish.parts.measurements import Fields
from burnish.records.gauging import sample_evenly
from burnish.records.slots import get_slot_kind, get_slots
from burnish.records.switching import read_model_changes
from burnish.storage.images import find_stored_array
from burnish.storage.journal import Journal
from burnish.storage.queries import drop_superseded, read_by_ids, read_latest


def read_samples(cell: Cell, journal: Journal, slot: str) -> list[LabelledSample]:
    """Return the gauged parts that were measured by the model in `slot`, oldest first."""
    by_results: defaultdict[tuple[str, ...], list[GaugeRead]] = defaultdict(list)
    for reading in drop_superseded(read_latest(journal, GaugeRead)):
        by_results[tuple(reading.of)].append(reading)
    is_in_slot = _create_slot_filter(cell, journal, slot)
    labelled_samples = []
    for ids, readings in by_results.items():
        part = str(readings[0].part)
        if (results := read_by_ids(journal, part, ids)) and is_in_slot(results[-1]):
            trainable = (result for result in sample_evenly(results) if _is_trainable_image(result))
            paths = (_find_gauged_image(cell.state, result) for result in trainable)
            gauged = {reading.quantity: reading.value for reading in readings}
            details = {reading.quantity: reading.detail for reading in readings}
            labelled_samples.append(
                LabelledSample(part, gauged, results, list(filter(None, paths)), details)
            )
    return sorted(labelled_samples, key=lambda sample: sample.seen_at)


def find_training(journal: Journal, model_hash: str) -> ModelTrained | None:
    trainings = read_latest(journal, ModelTrained)
    return next((training for training in trainings if training.model == model_hash), None)


def create_held_out_filter(
    journal: Journal, model: ModelFile[Card], *, assume_held_out: bool
) -> Callable[[LabelledSample], bool]:
    """Return a predicate for the samples that `model` cannot have been trained on.

    The journal lists the training parts of a model that was retrained from it. Any other model may
    have been trained on any part that predates it, unless `assume_held_out` is set.
    """
    if training := find_training(journal, model.hash):
        training_parts = {part.casefold() for part in training.parts}
        return lambda sample: sample.part.casefold() not in training_parts
    return lambda sample: assume_held_out or sample.seen_at > model.card.trained_at


def _create_slot_filter(cell: Cell, journal: Journal, slot: str) -> Callable[[Fields], bool]:
    """With one model per finish, a part belongs to the slot whose model measured it."""
    kind = get_slot_kind(slot)
    if [get_slot_kind(name) for name in get_slots(cell)].count(kind) == 1:
        return lambda result: result["kind"] == kind
    lineage = {read_file_hash(get_slots(cell)[slot])}
    lineage |= {
        model_hash
        for change in read_model_changes(journal, slot)
        for model_hash in (change.model, change.replaced)
    }
    lineage |= {record.files.get(slot) for record in read_latest(journal, SettingsRecorded)}
    return lambda result: result["kind"] == kind and result.get("model", "") in lineage


def _find_gauged_image(state_directory: Path, result: Fields) -> Path | None:
    """Prefer the link in `gauged`: a running recorder deletes the other path after a reading."""
    if not (path := find_stored_array(state_directory, result.get("input_id", ""))):
        return None
    gauged_path = state_directory / "images" / "gauged" / path.name
    return gauged_path if gauged_path.exists() else path


def _is_trainable_image(result: Fields) -> bool:
    """A blurred or dark image does not show its Ra, but an out-of-distribution one does."""
    return not result.get("refused") or bool(result.get("unfamiliar"))
