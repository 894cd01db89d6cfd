"""Splits a text file or a workbook into rows of cells."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from burnish.errors import BurnishError, WarningHandler, format_quoted
from burnish.files.notation import NUMBER, Notation
from burnish.files.paths import wrap_read_errors
from burnish.reasons import ReasonCode

MAX_BYTES = 128_000_000
MAX_ROWS = 2_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_CELLS = 12_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

# Without a configured handler, as in a command, logging writes a warning to standard error.
log_warning: WarningHandler = logging.getLogger("tables").warning

_SPACES = " "
_SAMPLE_LINES = 24
_QUOTED = re.compile(r'"[^"]*"')
_BREAKS = re.compile(r"[\s;|]+")


@dataclass(frozen=True)
class Rows:
    """The non-empty rows, with stripped cells. `row_numbers` are 1-based, as in an editor."""

    path: Path
    cells: list[list[str]]
    row_numbers: list[int]
    delimiter: str = ""
    sheet_name: str = ""

    @cached_property
    def notation(self) -> Notation:
        return Notation.from_rows(self.cells, self.delimiter)

    def parse_number(self, cell: str) -> float:
        """Parse `cell` in this file's notation. Empty gives NaN; non-numeric raises ValueError."""
        return self.notation.parse_number(cell) if cell else float("nan")


def read_rows(path: Path | str) -> Rows:
    """Read a text file, or a workbook's longest sheet, as text. Rows may differ in length."""
    sheets, hidden_names = read_sheets(Path(path))
    selected = max(sheets, key=lambda sheet: len(sheet.cells))
    report_skipped_sheets(selected, sheets, hidden_names, log_warning)
    return selected


def read_sheets(path: Path) -> tuple[list[Rows], list[str]]:
    """Return the non-empty visible sheets and the hidden sheets' names. Text is one sheet."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        from burnish.files.workbooks import read_workbook

        visible, hidden_names = read_workbook(path)
        sheets = [
            replace(_collect_rows(path, enumerate(rows, 1)), sheet_name=name)
            for name, rows in visible.items()
        ]
    else:
        sheets, hidden_names = [split_lines(path, read_lines(path))], []
    if non_empty := [sheet for sheet in sheets if sheet.cells]:
        return non_empty, hidden_names
    raise BurnishError(f"{path}: the file is empty", ReasonCode.UNREADABLE_FILE)


def report_skipped_sheets(
    selected: Rows, sheets: Sequence[Rows], hidden_names: Sequence[str], warn: WarningHandler
) -> None:
    """Call `warn` with the name of every sheet other than `selected`, if there is one."""
    skipped = [format_quoted([sheet.sheet_name]) for sheet in sheets if sheet is not selected]
    skipped += [f"{format_quoted([name])} (hidden)" for name in hidden_names]
    if skipped:
        warn(
            f"{selected.path}: only sheet {format_quoted([selected.sheet_name])} was read. "
            f"Skipped: {', '.join(skipped)}. To include their rows, copy them into that sheet."
        )


def read_lines(path: Path) -> list[str]:
    try:
        with wrap_read_errors(path), path.open(encoding="utf-8-sig") as file:
            too_large = path.stat().st_size > MAX_BYTES
            text = "" if too_large else file.read(MAX_BYTES + 1)
    except UnicodeDecodeError as error:
        raise _create_encoding_error(path) from error
    if "\0" in text:
        raise _create_encoding_error(path)
    if too_large or len(text) > MAX_BYTES or _has_long_line(text):
        raise create_size_error(path)
    lines = text.split("\n", MAX_ROWS + 1)
    if len(lines) > MAX_ROWS + 1:
        raise create_size_error(path)
    return lines


def split_lines(path: Path, lines: Sequence[str], delimiter: str = "") -> Rows:
    delimiter = delimiter or detect_delimiter(lines)
    if delimiter == _SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    return _collect_rows(path, _iter_records(path, lines, delimiter), delimiter)


def detect_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter that splits the last lines most consistently, ignoring any preamble."""
    non_empty_lines = (
        line for line in reversed(lines) if line.strip() and not line.startswith("#")
    )
    votes = Counter(
        chain.from_iterable(map(_list_delimiter_candidates, islice(non_empty_lines, _SAMPLE_LINES)))
    )
    best = max(votes, key=lambda vote: (votes[vote], -"\t;|, ".index(vote[0])), default=(",", 0))
    return best[0]


def create_size_error(path: Path) -> BurnishError:
    return BurnishError(
        f"{path}: the table exceeds the limit of {MAX_ROWS:,} rows, {MAX_CELLS:,} cells, "
        f"{MAX_BYTES // 10**6} MB or {MAX_LINE_LENGTH:,} characters per row. Split the file."
    )


def _has_long_line(text: str) -> bool:
    start = 0
    while len(text) - start > MAX_LINE_LENGTH:
        if not (start := text.rfind("\n", start, start + MAX_LINE_LENGTH + 1) + 1):
            return True
    return False


def _list_delimiter_candidates(line: str) -> list[tuple[str, int]]:
    """Return each possible delimiter of `line`, with its number of occurrences."""
    unquoted_line = _QUOTED.sub("q", line[:2000]) if '"' in line else line[:2000]
    marks = [mark for mark in "\t;|," if mark in unquoted_line.strip()]
    if "," in marks and _has_only_decimal_commas(unquoted_line):
        marks.remove(",")
    if not marks and len(tokens := unquoted_line.split()) > 1:
        return [(_SPACES, len(tokens))]
    return [(mark, unquoted_line.count(mark)) for mark in marks]


def _has_only_decimal_commas(line: str) -> bool:
    tokens = _BREAKS.split(line.strip())
    return len(tokens) > 1 and all(NUMBER.fullmatch(token) for token in tokens if "," in token)


def _iter_records(
    path: Path, lines: Sequence[str], delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    # The sentinel line becomes part of a record only if a quotation mark is unclosed.
    terminated_lines = (line + "\n" for line in chain(lines, [""]))
    reader = csv.reader(terminated_lines, delimiter=delimiter, skipinitialspace=True)
    row_number = 1
    try:
        for record in reader:
            if row_number <= len(lines) < reader.line_num:
                raise csv.Error
            yield row_number, record
            row_number = reader.line_num + 1
    except csv.Error as error:
        raise BurnishError(
            f"{path} row {row_number}: unterminated quoted cell. Close its quotation mark."
        ) from error


def _collect_rows(
    path: Path, records: Iterable[tuple[int, list[str]]], delimiter: str = ""
) -> Rows:
    rows = Rows(path, [], [], delimiter)
    cell_count = 0
    for row_number, record in records:
        cells = [*map(str.strip, record)]
        if delimiter == _SPACES and cells[:1] == ["#"]:
            cells[:2] = [" ".join(cells[:2])]
        if any(cells):
            rows.cells.append(cells)
            rows.row_numbers.append(row_number)
            cell_count += len(cells)
        if cell_count > MAX_CELLS:
            raise create_size_error(path)
    return rows


def _create_encoding_error(path: Path) -> BurnishError:
    message = f'{path}: not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.'
    return BurnishError(message, ReasonCode.UNREADABLE_FILE)
