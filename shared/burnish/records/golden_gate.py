"""Edits the golden set, and refuses models and calibrations that would pass one of its bad parts.

Commands call `check_candidate` before a change. The recorder's `GoldenGate` covers every other
route, such as a replaced file or an edited cell file, by blocking passes.
"""

from collections.abc import Sequence
from dataclasses import asdict

from burnish import __version__
from burnish.config.cell import Cell
from burnish.config.version import Configuration, read_configuration, read_file_hash
from burnish.errors import BurnishError, format_quoted, get_reason
from burnish.files.json_hash import hash_json
from burnish.files.signature import read_signature
from burnish.messages.quality import GoldenSetChanged, GoldenSetReplayed
from burnish.reasons import ReasonCode
from burnish.records.golden_replay import (
    Candidate,
    GoldenOutcome,
    is_bad_part,
    read_active_calibrations,
    read_active_candidate,
    replay_golden_parts,
)
from burnish.records.golden_set import (
    GoldenPart,
    copy_golden_part,
    get_golden_path,
    read_golden_file,
    read_golden_set,
    read_recorded_ids,
    write_golden_set,
)
from burnish.records.slots import get_slot_kind
from burnish.runtime.job_lock import hold_job_lock
from burnish.storage.journal import Journal
from burnish.storage.queries import parse_results, read_latest

_SEARCHED_REPLAY_COUNT = 20


def add_golden_parts(cell: Cell, parts: Sequence[str], *, by: str) -> list[GoldenOutcome]:
    """Add gauged `parts` to the golden set, and return their outcomes with the models in use.

    A part that is in the set already is replaced by its latest run. `by` is the person to record.
    """
    with hold_job_lock(cell.state), Journal(cell.state, writable=True) as journal:
        entries = {entry.part: entry for entry in read_golden_file(cell)}
        recorded_ids = read_recorded_ids(cell)
        added = [copy_golden_part(cell, journal, part) for part in dict.fromkeys(parts)]
        active = read_active_candidate(cell)
        outcomes = replay_golden_parts(cell, added, active)
        for entry, outcome in zip(added, outcomes, strict=True):
            if outcome.error:
                raise BurnishError(f"{entry.part!r} cannot be replayed: {outcome.error}")
            if previous := entries.get(entry.part):
                # Adding it again must not lift a block.
                if is_bad_part(cell, previous) and not outcome.is_bad:
                    raise BurnishError(
                        f"{entry.part!r} is a bad part of the golden set, but its latest run is "
                        "good. Remove it first, with a reason.",
                        ReasonCode.INVALID_STATE,
                    )
                entry.passed_by, entry.added_row = previous.passed_by, previous.added_row
            elif outcome.is_false_accept and entry.part not in recorded_ids:
                (newest,) = journal.iter_entries(newest_first=True, limit=1)
                entry.passed_by, entry.added_row = dict(active.models), newest.row
            entries[entry.part] = entry
        names = [entry.part for entry in added]
        journal.commit(
            [GoldenSetChanged(action="add", parts=names, by=by, simulated=cell.simulated)]
        )
        write_golden_set(cell, entries.values())
    return outcomes


def remove_golden_parts(cell: Cell, parts: Sequence[str], *, by: str, reason: str) -> None:
    """Remove `parts` from the golden set, and record the person `by` and the `reason`."""
    if not reason.strip():
        raise BurnishError("reason is empty. Say why the parts are removed.")
    with hold_job_lock(cell.state), Journal(cell.state, writable=True) as journal:
        entries = read_golden_file(cell)
        known_ids = read_recorded_ids(cell) | {entry.part for entry in entries}
        if unknown := sorted(set(parts) - known_ids):
            raise BurnishError(
                f"Not in the golden set: {format_quoted(unknown)}.", ReasonCode.UNIDENTIFIED_PART
            )
        change = GoldenSetChanged(
            action="remove", parts=list(parts), by=by, reason=reason, simulated=cell.simulated
        )
        journal.commit([change])
        write_golden_set(cell, (entry for entry in entries if entry.part not in parts))


def check_candidate(cell: Cell, candidate: Candidate) -> GoldenSetReplayed | None:
    """Replay the golden set's bad parts with `candidate`. Return None if there is no such part.

    The record's `failure` is set if one would pass, or cannot be replayed.
    """
    if not (parts := _list_bad_parts(cell, candidate)):
        return None
    key = _compute_key(cell, candidate)
    outcomes, failure = replay_golden_parts(cell, parts, candidate), None
    if accepted := [outcome.part for outcome in outcomes if outcome.is_false_accept]:
        failure = f"known bad parts of the golden set would pass: {format_quoted(accepted)}"
    elif broken := next((outcome for outcome in outcomes if outcome.error), None):
        failure = f"golden part {broken.part!r} cannot be replayed: {broken.error}"
    return GoldenSetReplayed(
        key=key,
        models=dict(candidate.models),
        bad_count=len(parts),
        failure=failure,
        reason_code=ReasonCode.GOLDEN_SET_FAILED if failure else None,
        simulated=cell.simulated,
    )


def _list_bad_parts(cell: Cell, candidate: Candidate) -> list[GoldenPart]:
    bad_parts = [part for part in read_golden_set(cell) if is_bad_part(cell, part)]
    return [part for part in bad_parts if not _is_exempt(cell, part, candidate)]


def _is_exempt(cell: Cell, part: GoldenPart, candidate: Candidate) -> bool:
    """Models that passed `part` when it was added may stay, but not return after better ones."""
    if part.passed_by != candidate.models:
        return False
    with Journal(cell.state) as journal:
        entries = journal.iter_entries(kind="golden_replay", after_row=part.added_row)
        replays = list(parse_results(GoldenSetReplayed, (entry.fields for entry in entries)))
    return all(replay.failure or replay.models == part.passed_by for replay in replays)


def _compute_key(cell: Cell, candidate: Candidate) -> str:
    golden_hash, settings = read_file_hash(get_golden_path(cell)), read_configuration(cell).settings
    names = [part.part for part in _list_bad_parts(cell, candidate)]
    inputs = __version__, golden_hash, settings, asdict(candidate), names
    return hash_json(inputs)


class GoldenGate:
    """Replays the golden set whenever it, the configuration or a calibration has changed."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._signature: object = None
        self._is_set_absent = False
        self.failure: str | None = None

    def update_failure(self, cell: Cell, configuration: Configuration) -> list[GoldenSetReplayed]:
        """Set `failure` for the models of `configuration`, and return any record to commit.

        Without a golden set, this costs one `stat`.
        """
        golden_path = get_golden_path(cell)
        set_signature = read_signature(golden_path)
        if self._is_set_absent and not set_signature:
            return []
        self._is_set_absent = False
        # An image that is restored must clear the failure that its loss caused.
        images_signature = read_signature(golden_path.parent / "images")
        # A model file may have been replaced again since `configuration` was read.
        models = {key: value for key, value in configuration.files.items() if get_slot_kind(key)}
        candidate = Candidate(models, read_active_calibrations(cell))
        signature = set_signature, images_signature, configuration.version, candidate
        if signature == self._signature:
            return []
        self._signature, record = signature, None
        try:
            if not self._is_approved(_compute_key(cell, candidate)):
                record = check_candidate(cell, candidate)
            cause = record.failure if record else None
            self._is_set_absent = not set_signature
        except (BurnishError, OSError) as error:
            cause = get_reason(error).message.removesuffix(".")
        self.failure = cause and (
            f"No part can pass with this model and calibration, because {cause}. Restore the "
            "previous model, or see `burnish quality golden check`."
        )
        return [record] if record else []

    def _is_approved(self, key: str) -> bool:
        """An earlier replay spares the recorder from loading the models."""
        replays = read_latest(self._journal, GoldenSetReplayed, _SEARCHED_REPLAY_COUNT)
        return any(replay.key == key and not replay.failure for replay in replays)
