"""Tables that pair images with a measured Ra or a class."""

import hashlib
import os.path
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from burnish.errors import BurnishError
from burnish.files.repeats import average_roughness, find_reading_columns, parse_reading
from burnish.files.table_headers import normalise_label
from burnish.files.tables import Table, read_table

Target = Literal["ra_um", "label"]

IMAGE_ALIASES = (
    *("image", "images", "file", "filename", "image file", "image path", "image name", "path"),
    *("photo", "picture"),
)
# Missing this column would leak a specimen across validation folds.
_SPECIMEN_ALIASES = tuple(
    f"{name} {suffix}".strip()
    for name in ("specimen", "specimens", "sample", "part")
    for suffix in ("", "id", "no", "nr", "number", "name")
)
TARGET_ALIASES = {"ra_um": ("ra_um", "roughness_um"), "label": ("label", "class", "finish")}
_MAX_REPORTED_ERRORS = 20


@dataclass(frozen=True)
class Labels:
    """One entry per image. `values` holds the roughness in µm, or class names.

    A roughness is the mean of the image's `readings`. Without a specimen column, each image is a
    separate specimen.
    """

    path: Path
    images: list[Path]
    values: NDArray[Any]
    specimens: NDArray[np.str_]
    row_numbers: list[int]
    readings: list[list[float]] = field(default_factory=list, kw_only=True)

    def __len__(self) -> int:
        return len(self.images)

    def create_row_error(self, index: int, message: str) -> BurnishError:
        return BurnishError(f"{self.path} row {self.row_numbers[index]}: {message}")


def read_labels(path: Path | str, target: Target) -> Labels:
    """Read and validate a table of training labels.

    `target` selects the value column. Image paths are relative to the table. Repeated readings of
    Ra are averaged. One `BurnishError` lists the invalid rows, one per line.
    """
    aliases = TARGET_ALIASES[target]
    table = read_table(path, expected=IMAGE_ALIASES + aliases)
    table.require_column(*IMAGE_ALIASES)
    if target == "ra_um":
        columns = find_reading_columns(table, *aliases) or [table.require_column(*aliases)]
        return collect_readings(table, columns, parse_roughness, "Ra")
    column = table.require_column(*aliases)
    images, specimens, errors = _read_images(table)
    errors += _find_image_errors(table, images, range(len(table)))
    _raise_row_errors(table, errors + _find_empty_cells(table, column))
    values = _merge_spellings(table.texts(column))
    _require_variety(table, specimens, "specimen")
    _require_variety(table, values, "class")
    return Labels(table.path, images, np.array(values), np.array(specimens), table.row_numbers)


def collect_readings(
    table: Table,
    columns: Sequence[str],
    parse_cell: Callable[[Table, int, str, str], float],
    parameter: str,
) -> Labels:
    """Return each image's mean over its rows and `columns`, which hold readings of `parameter`.

    `parse_cell(table, index, column, cell)` returns one reading in µm.
    """
    images, specimens, specimen_errors = _read_images(table)
    first_indices: dict[tuple[Path, str], int] = {}
    readings: defaultdict[int, list[float]] = defaultdict(list)
    errors: list[tuple[int, BurnishError]] = []
    for index, key in enumerate(zip(images, specimens, strict=True)):
        first_index = first_indices.setdefault(key, index)
        cells = [(column, table.get_text(index, column)) for column in columns]
        for column, cell in [pair for pair in cells if pair[1]] or cells[:1]:
            try:
                readings[first_index].append(parse_cell(table, index, column, cell))
            except BurnishError as error:
                errors.append((index, error))
    values = []
    for index, repeats in readings.items():
        try:
            values += [average_roughness(repeats)] if repeats else []
        except BurnishError as error:
            errors.append((index, table.create_row_error(index, str(error))))
    indices = list(first_indices.values())
    _raise_row_errors(
        table, [*_find_image_errors(table, images, indices), *errors, *specimen_errors]
    )
    _require_variety(table, specimens, "specimen")
    _require_variety(table, values, parameter)
    return Labels(
        table.path,
        [images[index] for index in indices],
        np.array(values),
        np.array(specimens)[indices],
        [table.row_numbers[index] for index in indices],
        readings=list(readings.values()),
    )


def parse_roughness(table: Table, index: int, column: str, cell: str) -> float:
    """Return a cell's positive value in µm."""
    value_um = parse_reading(table, index, column, cell, "um")
    if value_um <= 0:
        raise table.create_row_error(
            index, f"{column} is {cell}, but a roughness must be positive. Correct it."
        )
    return value_um


def _read_images(table: Table) -> tuple[list[Path], list[str], list[tuple[int, BurnishError]]]:
    """Return each row's image and specimen, and the errors of empty specimens."""
    image_column = table.require_column(*IMAGE_ALIASES)
    images = table.paths(image_column)
    if (column := table.find(*_SPECIMEN_ALIASES)) and any(table.texts(column)):
        return images, _merge_spellings(table.texts(column)), _find_empty_cells(table, column)
    return images, [name.replace("\\", "/") for name in table.texts(image_column)], []


def _raise_row_errors(table: Table, errors: list[tuple[int, BurnishError]]) -> None:
    if errors:
        errors.sort(key=lambda entry: entry[0])
        lines = list(dict.fromkeys(str(error) for _, error in errors))
        if len(lines) > _MAX_REPORTED_ERRORS:
            overflow = f"{table.path}: and {len(lines) - _MAX_REPORTED_ERRORS} more"
            lines[_MAX_REPORTED_ERRORS:] = [overflow]
        raise BurnishError("\n".join(lines), errors[0][1].code)


def _find_image_errors(
    table: Table, images: Sequence[Path], indices: Sequence[int]
) -> Iterator[tuple[int, BurnishError]]:
    """Yield errors for missing images, and for duplicates, which would leak across folds."""
    by_size = defaultdict(list)
    image_names = table.texts(table.require_column(*IMAGE_ALIASES))
    for index in indices:
        image = images[index]
        if not image_names[index]:
            yield (
                index,
                table.create_row_error(
                    index, "the image path is empty. Fill it in or delete the row."
                ),
            )
        elif not os.path.isfile(image):  # noqa: PTH113 - is_file raises on a name that is too long
            message = f"image {str(image)!r} not found. Paths are relative to the table."
            yield index, table.create_row_error(index, message)
        else:
            by_size[image.stat().st_size].append(index)
    for same_size_indices in by_size.values():
        index_by_digest: dict[bytes, int] = {}
        for index in same_size_indices if len(same_size_indices) > 1 else ():
            with images[index].open("rb") as file:
                first_index = index_by_digest.setdefault(
                    hashlib.file_digest(file, "sha1").digest(), index
                )
            if first_index != index:
                row = table.row_numbers[first_index]
                message = (
                    f"{image_names[index]} is a duplicate of row {row}'s image. Delete one row."
                )
                yield index, table.create_row_error(index, message)


def _find_empty_cells(table: Table, column: str) -> list[tuple[int, BurnishError]]:
    return [
        (index, table.create_row_error(index, f"{column} is empty. Fill it in or delete the row."))
        for index, cell in enumerate(table.texts(column))
        if not cell
    ]


def _merge_spellings(names: Sequence[str]) -> list[str]:
    """Replace names that differ only in case or spacing with their most frequent spelling."""
    keys = {name: normalise_label(name) for name in names}
    spelling: dict[str, str] = {}
    for name, _ in Counter(names).most_common():
        spelling.setdefault(keys[name], name)
    return [spelling[keys[name]] for name in names]


def _require_variety(table: Table, values: Sequence[object], quantity: str) -> None:
    if len(set(values)) == 1:
        first_row, last_row = table.row_numbers[0], table.row_numbers[-1]
        rows = f"rows {first_row} to {last_row}" if last_row > first_row else f"row {first_row}"
        raise BurnishError(
            f'{table.path} {rows}: there is only one {quantity}, "{values[0]}". '
            "Training needs at least two."
        )
