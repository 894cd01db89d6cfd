"""Retrains a cell's model on its gauged parts."""

import tempfile
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from burnish.config.cell import Cell
from burnish.errors import BurnishError, WarningHandler
from burnish.kinds import KINDS
from burnish.kinds.retraining import LabelledSample, RetrainingRequest
from burnish.learning.model_file import Card, read_model
from burnish.learning.store import ModelStore
from burnish.messages.audit import ModelTrained
from burnish.records.comparison import MIN_PART_COUNT
from burnish.records.labelled_samples import (
    create_held_out_filter,
    find_training,
    read_samples,
)
from burnish.records.slots import get_slot_kind, get_slots
from burnish.records.switching import choose_slot
from burnish.records.training_files import find_label_table
from burnish.storage.journal import Journal

_HOLD_OUT_STRIDE = 3


def retrain(
    cell: Cell,
    slot: str | None = None,
    *,
    by: str,
    labels: Path | None = None,
    method: str | None = None,
    hold_out: bool = True,
    warn: WarningHandler = lambda _: None,
) -> ModelTrained:
    """Train a new model, add it to the model store and record it, without activating it.

    Parameters
    ----------
    cell : Cell
    slot : str, optional
        The active model's key in the cell file. Required if several can be retrained.
    by : str
        The person to record.
    labels : Path, optional
        A label table of additional images. Defaults to the one that the active model was
        retrained with.
    method : str, optional
        The training method. Defaults to the active model's.
    hold_out : bool, default True
        Hold out a third of the parts that the active model was not trained on, for `compare`.
    warn : callable, optional
        Receives each warning's text.
    """
    factories = {
        name: kind.create_retrainer for name, kind in KINDS.items() if kind.create_retrainer
    }
    slot = choose_slot(cell, slot, *factories)
    store = ModelStore(cell.state)
    current = read_model(store.get_path(store.add_model(get_slots(cell)[slot])), Card)
    retrainer = factories[str(get_slot_kind(slot))](current.path)
    with Journal(cell.state) as journal:
        gauged_samples = read_samples(cell, journal, slot)
        previous_training = find_training(journal, current.hash)
        is_held_out = create_held_out_filter(journal, current, assume_held_out=False)
    for reason, count in Counter(
        filter(None, map(retrainer.get_exclusion_reason, gauged_samples))
    ).items():
        warn(f"{count} of the gauged parts are excluded: {reason}.")
    usable = [sample for sample in gauged_samples if not retrainer.get_exclusion_reason(sample)]
    if not usable:
        raise BurnishError(
            f"no gauged part is usable for training {slot}. Enter readings with `burnish gauge`."
        )
    held_out_parts = (
        _select_held_out_parts(list(filter(is_held_out, usable)), retrainer.get_group_key)
        if hold_out
        else set()
    )
    if previous_training and "labels" in previous_training.detail:
        labels = labels or Path(previous_training.detail["labels"])
    request = RetrainingRequest(
        [sample for sample in usable if sample.part not in held_out_parts],
        [sample for sample in usable if sample.part in held_out_parts],
        previous_training.parts if previous_training else [],
        labels and find_label_table(cell.state, labels),
        method,
        any(sample.results[0].get("simulated") for sample in usable),
        warn,
        cell.state,
    )
    with tempfile.TemporaryDirectory() as directory:
        parts = retrainer.retrain_model(request, model_path := Path(directory) / "model.burnish")
        training = ModelTrained(
            slot=slot,
            model=store.add_model(model_path),
            parent=current.hash,
            by=by,
            parts=sorted(set(parts)),
            simulated=request.simulated,
            detail={"labels": str(labels.resolve())} if labels else {},
        )
    with Journal(cell.state, writable=True) as journal:
        journal.commit([training])
    return training


def _select_held_out_parts(
    candidates: Sequence[LabelledSample], get_group_key: Callable[[LabelledSample], Hashable]
) -> set[str]:
    """Select every third group, counting from the newest, so that both sets span any drift."""
    groups = [get_group_key(sample) for sample in candidates]
    if len(set(groups)) < _HOLD_OUT_STRIDE * MIN_PART_COUNT:
        # With too few groups, such as a booth's repeated settings, split by part instead.
        groups = [sample.part for sample in candidates]
    held_out_groups = set(list(dict.fromkeys(reversed(groups)))[1::_HOLD_OUT_STRIDE])
    return {
        sample.part
        for sample, group in zip(candidates, groups, strict=True)
        if group in held_out_groups
    }
