"""The models' label tables, images and masks, which lie outside the state directory.

A backup stores each under `training/` in the state directory, at its original absolute path.
"""

import csv
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from burnish.config.cell import Cell
from burnish.errors import BurnishError, WarningHandler
from burnish.files.paths import is_image, resolve_path
from burnish.files.tables import Table, read_table
from burnish.learning.model_file import Card, read_model
from burnish.learning.store import ModelStore
from burnish.messages.audit import ModelTrained
from burnish.records.slots import get_slots
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.storage.queries import read_latest


class _SourceCard(Card):
    label_table: str | None = None
    training_images: tuple[str, ...] = ()


def find_label_table(state_directory: Path, path: Path) -> Path:
    """Return `path` or, if it is missing, its copy from a restored backup."""
    copy = state_directory / _get_copy_name(path)
    return next(filter(Path.exists, (path, Path(f"{copy}.tsv"), copy)), path)


def iter_training_files(cell: Cell, warn: WarningHandler) -> Iterator[tuple[str, Path | str]]:
    """Yield each file's name in the state directory, and its path or its text."""
    paths = [path.resolve() for path in cell.recorder.backup_labels]
    if (cell.state / JOURNAL_FILE).exists():
        with Journal(cell.state) as journal:
            details = (training.detail for training in read_latest(journal, ModelTrained))
            paths += [Path(detail["labels"]) for detail in details if "labels" in detail]
    cards = list(_iter_cards(cell))
    paths += _iter_model_tables(cell, cards)
    for path in dict.fromkeys(paths):
        if path.exists():
            yield from _iter_table_files(path, warn)
        elif find_label_table(cell.state, path) == path:
            warn(f"The label table {path} is missing, so it is not in the backup.")
    yield from _iter_model_images(cell, cards, warn)


def _iter_cards(cell: Cell) -> Iterator[tuple[_SourceCard, bool]]:
    """Yield each active or stored model's card, and whether to warn of its missing files."""
    active_paths = list(get_slots(cell).values())
    for model_path in [*active_paths, *sorted(ModelStore(cell.state).directory.glob("*.burnish"))]:
        with suppress(BurnishError):
            card = read_model(model_path, _SourceCard).card
            yield card, model_path in active_paths and not card.simulated


def _iter_model_images(
    cell: Cell, cards: list[tuple[_SourceCard, bool]], warn: WarningHandler
) -> Iterator[tuple[str, Path]]:
    """Yield the images and masks that a card lists itself, as a rust model's does."""
    missing_paths = set()
    for card, is_expected in cards:
        for path in (_locate_file(cell, Path(name)) for name in card.training_images):
            # A foreign model must not add any other file to a backup.
            if path.is_file() and is_image(path.resolve().name):
                yield _get_copy_name(path), path
            elif is_expected and not (cell.state / _get_copy_name(path)).exists():
                missing_paths.add(path)
    if missing_paths:
        warn(
            f"{len(missing_paths)} training images or masks, such as {min(missing_paths)}, are "
            "missing, so they are not in the backup."
        )


def _iter_model_tables(cell: Cell, cards: list[tuple[_SourceCard, bool]]) -> Iterator[Path]:
    for card, is_expected in cards:
        with suppress(BurnishError):
            if not card.label_table:
                continue
            path = _locate_file(cell, Path(card.label_table))
            if path.exists():
                _read_label_table(path)  # A foreign model must not add any other file to a backup.
                yield path
            elif is_expected:
                yield path


def _locate_file(cell: Cell, path: Path) -> Path:
    """Return `path` or its longest suffix under the cell's directory, as a container mounts it."""
    directories = [cell.source.path.parent] if cell.source else []
    suffixes = [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
    candidates = (directory / suffix for directory in directories for suffix in suffixes)
    return next(filter(Path.is_file, chain([path], candidates)), path)


def _read_label_table(path: Path) -> tuple[Table, str]:
    """Return the table, and the name of its image column."""
    from burnish.files.labels import IMAGE_ALIASES  # Imports NumPy.

    table = read_table(path, IMAGE_ALIASES, lambda _: None)
    return table, table.require_column(*IMAGE_ALIASES)


def _iter_table_files(path: Path, warn: WarningHandler) -> Iterator[tuple[str, Path | str]]:
    yield _get_copy_name(path), path
    try:
        table, image_column = _read_label_table(path)
    except BurnishError as error:
        warn(f"The images of a label table are not in the backup: {error}")
        return
    columns, missing_count = [list(column) for column in table.columns], 0
    for name, cells in zip(table.names, columns, strict=True):
        # Any column can name files, such as an instrument's.
        for index, text in enumerate(cells):
            file = resolve_path(path.parent, text)
            if os.path.isfile(file):  # noqa: PTH113 - is_file raises on a name that is too long
                yield _get_copy_name(file), file
                if file != path.parent / text or Path(text).is_absolute():
                    cells[index] = os.path.relpath(file, path.parent)
            else:
                missing_count += name == image_column
    if missing_count:
        warn(f"{missing_count} images of {path} are missing, so they are not in the backup.")
    if columns != table.columns:  # Absolute paths would not lead to the copies.
        text_file = io.StringIO()
        csv.writer(text_file, "excel-tab").writerows([table.names, *zip(*columns, strict=True)])
        yield f"{_get_copy_name(path)}.tsv", text_file.getvalue()


def _get_copy_name(path: Path) -> str:
    return f"training{os.path.abspath(path)}"  # noqa: PTH100 - resolve would follow links
