"""The golden set: parts of known quality, kept with their inputs in `STATE/golden`.

It holds copies, so that pruning images and archiving results cannot weaken it.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from burnish.config.cell import Cell
from burnish.errors import BurnishError, format_quoted
from burnish.files.atomic import write_atomically
from burnish.kinds import get_kind
from burnish.messages.quality import GoldenSetChanged
from burnish.reasons import ReasonCode
from burnish.records.gauging import list_gauge_readings
from burnish.storage.images import find_stored_array
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.storage.queries import drop_superseded, get_latest_run, read_latest, read_part

MAX_RESULTS_PER_PART = 2000


class GoldenReading(BaseModel):
    """A gauge reading, with the limits that applied when it was taken."""

    quantity: str
    value: float
    minimum: float | None = None
    maximum: float | None = None


class GoldenPart(BaseModel):
    """One run of a part, with its `results` as recorded and its `files` by input id.

    `is_rejected` marks a part that a person overrode to `fail`. `passed_by` holds the models that
    already passed this bad part when it was added: keeping those in use is not a change.
    `added_row` is the journal's last row at that time.
    """

    part: str
    recipe: str | None = None
    readings: list[GoldenReading]
    is_rejected: bool = False
    results: list[dict[str, Any]]
    files: dict[str, str] = {}
    passed_by: dict[str, str] | None = None
    added_row: int = 0


class _GoldenSetFile(BaseModel):
    format_version: Literal[1] = 1
    parts: list[GoldenPart]


def get_golden_path(cell: Cell) -> Path:
    return cell.state / "golden" / "parts.json"


def read_golden_set(cell: Cell) -> list[GoldenPart]:
    """Return the cell's golden parts. A damaged or incomplete set raises, and admits no change."""
    parts = read_golden_file(cell)
    if missing := read_recorded_ids(cell) - {part.part for part in parts}:
        raise BurnishError(
            f"{get_golden_path(cell)} lacks {format_quoted(sorted(missing))}, which the journal "
            "lists in the golden set. Restore its directory from a backup, or add or remove those "
            "parts with `burnish quality golden`.",
            ReasonCode.GOLDEN_SET_FAILED,
        )
    return parts


def read_recorded_ids(cell: Cell) -> set[str]:
    """Return the ids of the parts that the journal records as added, and not as removed since."""
    ids: set[str] = set()
    if (cell.state / JOURNAL_FILE).exists():
        with Journal(cell.state) as journal:
            for change in read_latest(journal, GoldenSetChanged):
                ids = ids | {*change.parts} if change.action == "add" else ids - {*change.parts}
    return ids


def read_golden_file(cell: Cell) -> list[GoldenPart]:
    """Return the parts in the set's file, without comparing them with the journal."""
    path = get_golden_path(cell)
    try:
        return _GoldenSetFile.model_validate_json(path.read_bytes()).parts
    except FileNotFoundError:
        return []
    except (OSError, ValueError) as error:
        raise BurnishError(
            f"{path}: the golden set is damaged, unreadable or of a newer release. Restore it from "
            "a backup, or delete it and add its parts again.",
            ReasonCode.GOLDEN_SET_FAILED,
        ) from error


def write_golden_set(cell: Cell, parts: Iterable[GoldenPart]) -> None:
    """Replace the set, and delete the images that it no longer uses."""
    path, content = get_golden_path(cell), _GoldenSetFile(parts=list(parts))
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as file:
        file.write(content.model_dump_json().encode())
    used_names = {name for part in content.parts for name in part.files.values()}
    for image_path in path.parent.glob("images/*"):
        if image_path.name not in used_names:
            image_path.unlink()


def get_image_path(cell: Cell, name: str) -> Path:
    return get_golden_path(cell).parent / "images" / Path(name).name


def copy_golden_part(cell: Cell, journal: Journal, part: str) -> GoldenPart:
    """Copy the images of the latest run of `part` to the set's directory, and return its entry."""
    record = read_part(journal, part)
    history = record.history
    run = get_latest_run(history)
    run_results = record.results[run.id]
    readings = drop_superseded(list_gauge_readings(run_results))
    is_rejected = bool(history.rejection and history.rejection.row > history.cleared_row)
    if not (readings or is_rejected):
        raise BurnishError(
            f"The latest run of {part!r} has no gauge reading and no override to fail, so its "
            "quality is unknown. Run `burnish gauge` first.",
            ReasonCode.INVALID_STATE,
        )
    results = [
        result
        for result in run_results
        if "verdict" in result and get_kind(result["kind"]).load_model
    ]
    if not 0 < len(results) <= MAX_RESULTS_PER_PART:
        raise BurnishError(
            f"{part!r} has {len(results)} results from a model, expected 1 to "
            f"{MAX_RESULTS_PER_PART}.",
            ReasonCode.INVALID_STATE,
        )
    files = {}
    # Several tiles of a plate may refer to one image.
    images = (result.get("detail", {}).get("image", result) for result in results)
    for input_id in {image["input_id"] for image in images if "array" in image}:
        if not (source := find_stored_array(cell.state, input_id)):
            raise BurnishError(
                f"An image of {part!r} is no longer stored. Inspect and gauge the part again.",
                ReasonCode.UNREADABLE_FILE,
            )
        files[input_id] = source.name
        destination = get_image_path(cell, source.name)
        destination.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as original, write_atomically(destination) as copy:
            shutil.copyfileobj(original, copy)
    return GoldenPart(
        part=part,
        recipe=run.recipe,
        readings=[GoldenReading.model_validate(vars(reading)) for reading in readings],
        is_rejected=is_rejected,
        results=results,
        files=files,
    )
