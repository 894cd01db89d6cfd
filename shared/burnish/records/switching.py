"""Activates and rolls back models. Running services detect the replaced file and reload it."""

import zipfile
from dataclasses import replace
from pathlib import Path

from burnish.config.cell import Cell
from burnish.config.version import read_file_hash
from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.kinds import get_kind
from burnish.learning.model_file import Card, ModelFile, read_model
from burnish.learning.simulation import check_simulated_model
from burnish.learning.store import ModelStore
from burnish.messages.audit import ModelChanged
from burnish.reasons import ReasonCode
from burnish.records.golden_gate import check_candidate
from burnish.records.golden_replay import read_active_candidate
from burnish.records.model_suitability import require_suitable_model
from burnish.records.slots import get_slot_kind, get_slots
from burnish.runtime.job_lock import hold_job_lock
from burnish.storage.journal import Journal
from burnish.storage.queries import read_latest


def choose_slot(cell: Cell, requested: str | None, *kinds: str) -> str:
    """Return the slot whose key or kind is `requested`, or the only one that takes `kinds`."""
    candidates = [slot for slot in get_slots(cell) if not kinds or get_slot_kind(slot) in kinds]
    matches = (
        [requested]
        if requested in candidates
        else [slot for slot in candidates if requested in (None, get_slot_kind(slot))]
    )
    if not candidates:
        raise BurnishError(f"the cell file of {cell.name} names no {' or '.join(kinds)} model")
    if len(matches) != 1:
        raise BurnishError(f"specify the model with --slot: {', '.join(candidates)}")
    return str(matches[0])


def find_model(cell: Cell, name: str) -> ModelFile[Card]:
    """Read the model file `name`, or the stored model whose hash begins with `name`."""
    if not Path(name).exists() and name.isalnum() and len(name) >= 4:
        stored_paths = list(ModelStore(cell.state).directory.glob(f"{name}*.burnish"))
        if len(stored_paths) != 1:
            raise BurnishError(
                f"{name} is neither a file nor the hash of exactly one stored model. "
                "See `burnish model list`."
            )
        return read_model(stored_paths[0], Card)
    return read_model(name, Card)


def read_model_changes(journal: Journal, slot: str | None = None) -> list[ModelChanged]:
    """Return the recorded model changes of `slot`, or of all slots, oldest first."""
    return [change for change in read_latest(journal, ModelChanged) if slot in (None, change.slot)]


def use_model(cell: Cell, name: str, slot: str | None = None, *, by: str) -> ModelChanged:
    """Copy a model into its slot once no job is running, and return the recorded change.

    `name` is a model file, or a prefix of a stored model's hash. `slot` is its key in the cell
    file, required if several slots take this kind of model. `by` is the person to record.
    A model that would pass a known bad part of the golden set raises `BurnishError`.
    """
    model = find_model(cell, name)
    return _switch_model(cell, choose_slot(cell, slot, model.card.kind), model, "use", by)


def roll_back(cell: Cell, slot: str | None = None, *, by: str) -> ModelChanged:
    """Restore the model that the active one replaced, and return the recorded change.

    Repeated calls undo earlier changes. `slot` restricts this to one key of the cell file.
    `by` is the person to record.
    """
    with Journal(cell.state) as journal:
        history = read_model_changes(journal, slot and choose_slot(cell, slot))
    for change in reversed(history):
        path = get_slots(cell).get(change.slot)
        if (
            change.action == "use"
            and change.replaced
            and path
            and read_file_hash(path) == change.model
        ):
            previous_model = read_model(ModelStore(cell.state).get_path(change.replaced), Card)
            return _switch_model(cell, change.slot, previous_model, "rollback", by)
    raise BurnishError(
        "there is no change to roll back. `burnish model use` activates any stored model."
    )


def _switch_model(
    cell: Cell, slot: str, model: ModelFile[Card], action: str, by: str
) -> ModelChanged:
    path, store = get_slots(cell)[slot], ModelStore(cell.state)
    if read_file_hash(path) == model.hash:
        raise BurnishError(f"{slot} is already {model.hash}")
    _validate_model(cell, model)
    require_suitable_model(cell, slot, model.path)
    change = ModelChanged.model_validate(
        {
            "slot": slot,
            "action": action,
            "model": store.add_model(model.path),
            "replaced": store.add_model(path) if path.exists() else None,
            "by": by,
            "simulated": cell.simulated,
        }
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        hold_job_lock(cell.state),  # A change takes effect between runs.
        Journal(cell.state, writable=True) as journal,
    ):
        _require_golden_approval(cell, journal, change)
        with write_atomically(path) as file:
            file.write(store.get_path(change.model).read_bytes())
            file.flush()
            # Recorded first, so that no power cut can leave a change without its record.
            journal.commit([change])
    return change


def _require_golden_approval(cell: Cell, journal: Journal, change: ModelChanged) -> None:
    active = read_active_candidate(cell)
    candidate = replace(active, models={**active.models, change.slot: change.model})
    if replay := check_candidate(cell, candidate):
        journal.commit([replay])
        if replay.failure:
            raise BurnishError(
                f"Model {change.model} is refused, because {replay.failure}. The model in use is "
                "unchanged.",
                ReasonCode.GOLDEN_SET_FAILED,
            )


def _validate_model(cell: Cell, model: ModelFile[Card]) -> None:
    """Raise if the model is corrupt, cannot be loaded, or would refuse every part."""
    if reason := check_simulated_model(
        str(model.path),
        cell.name,
        model_simulated=model.card.simulated,
        target_simulated=cell.simulated,
    ):
        raise BurnishError(reason.message, reason.code)
    with zipfile.ZipFile(model.path) as archive:
        if archive.testzip():
            raise BurnishError(f"{model.path}: the model file is corrupt. Copy it again.")
    if load_model := get_kind(model.card.kind).load_model:
        load_model(model.path)
