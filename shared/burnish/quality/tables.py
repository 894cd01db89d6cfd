"""Reads the tables of gauge studies and of process values."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from burnish.errors import BurnishError, WarningHandler
from burnish.files.table_headers import split_unit
from burnish.files.tables import Table, read_table
from burnish.quality.control import MAX_SUBGROUP_SIZE
from burnish.quality.validation import Floats
from burnish.reasons import ReasonCode

PART_NAMES = "part", "part id", "specimen"
OPERATOR_NAMES = "operator", "appraiser", "inspector"
REFERENCE_NAMES = "reference", "master"

_SUBGROUP_NAMES = "subgroup", "sample"
_BASELINE_NAMES = "baseline", "trial"
_LABEL_NAMES = (
    *(*PART_NAMES, *OPERATOR_NAMES, *REFERENCE_NAMES, *_SUBGROUP_NAMES, *_BASELINE_NAMES),
    *("batch", "lot", "reading", "replicate", "run", "index", "time", "date"),
)
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_value_table(
    path: Path, column: str | None, warn: WarningHandler
) -> tuple[Table, str, Floats]:
    """Return the table, and the name and numbers of its value column.

    That is `column`, or else `value`, or else the only column that is not a label such as `part`.
    """
    table = read_table(path, [column or "value", "part", "operator"], warn)
    if not (name := table.require_column(column) if column else table.find("value")):
        labels = {table.find(alias) for alias in _LABEL_NAMES}
        others = [name for name in table.names if name not in labels]
        name = others[0] if len(others) == 1 else table.find("reading") if not others else None
    name = name or table.require_column("value")
    return table, name, table.numbers(name)


def read_references(table: Table, value_column: str) -> Floats:
    """Return the reference column, in the unit of `value_column` if both headers have a length."""
    name = table.require_column(*REFERENCE_NAMES)
    unit, value_unit = split_unit(name)[1], split_unit(value_column)[1]
    return table.numbers(name, value_unit if unit and unit != value_unit else "")


def read_labels(table: Table, name: str) -> list[str]:
    """Return a column of labels. Those that differ only in case or spacing are made equal."""
    spellings: dict[str, str] = {}
    labels = [" ".join(text.split()) for text in table.texts(name)]
    if "" in labels:
        raise table.create_row_error(labels.index(""), f"{name} is empty. Fill it in.")
    return [spellings.setdefault(label.casefold(), label) for label in labels]


def find_subgroup_size(table: Table) -> int:
    """Return the number of consecutive rows with one subgroup label, or 1 without that column."""
    if not (name := table.find(*_SUBGROUP_NAMES)):
        return 1
    runs = [(label, len(list(rows))) for label, rows in groupby(read_labels(table, name))]
    size, seen_labels = runs[0][1], set()
    for label, count in runs:
        if count != size or size > MAX_SUBGROUP_SIZE or label in seen_labels:
            raise BurnishError(
                f"{name} {label} has {count} consecutive rows, and {name} {runs[0][0]} has {size}. "
                f"Subgroups must be adjacent rows, of one size up to {MAX_SUBGROUP_SIZE}. Correct "
                "the table, or pass --subgroup-size.",
                ReasonCode.UNBALANCED_STUDY,
            )
        seen_labels.add(label)
    return size


def find_baseline_length(table: Table) -> int | None:
    """Return the number of leading rows that a true/false column marks as the baseline, if any."""
    name = table.find(*_BASELINE_NAMES)
    flags: Sequence[bool | None] = (
        [_FLAGS.get(t.casefold()) for t in table.texts(name)] if name else []
    )
    if not flags or None in flags or not any(flags):
        return None  # A `trial` column may hold trial numbers instead.
    if not all(flags[: (length := flags.count(True))]):
        raise BurnishError(f"The rows whose {name} is true must come first, as the baseline.")
    return length
