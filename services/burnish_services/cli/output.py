"""Command handlers and their output: a table, or JSON Lines."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from burnish.errors import BurnishError
from burnish.rounding import format_numbers

Row = Mapping[str, Any]
Handler = Callable[[argparse.Namespace], int | None]


def set_handler(
    parser: argparse.ArgumentParser, handler: Handler, *, plot: str | None = None
) -> None:
    """Make `parser` dispatch to `handler`, and add `--json`. `plot` describes a `--plot` option."""
    parser.set_defaults(run=handler)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    if plot:
        parser.add_argument("--plot", type=Path, metavar="FILE.png", help=f"draw {plot}")


def enable_subcommands(parser: argparse.ArgumentParser) -> Callable[..., argparse.ArgumentParser]:
    """Return `add_subcommand(name, handler, plot=None)`, which returns the subcommand's parser.

    The handler's docstring is the subcommand's help text. `plot` is as for `set_handler`.
    """
    subparsers = parser.add_subparsers(metavar="ACTION", required=True)

    def add_subcommand(
        name: str, handler: Handler, *, plot: str | None = None
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        set_handler(subparser, handler, plot=plot)
        return subparser

    return add_subcommand


def print_rows(
    rows: Iterable[Row],
    as_json: bool,
    columns: Sequence[str] | None = None,
    limits: Sequence[float | None] = (),
) -> None:
    """Print each row as a JSON object, or else `columns` (default: all) as a table.

    The table rounds no number onto or across one of `limits`.
    """
    if as_json:
        for row in rows:
            print(json.dumps(row, allow_nan=False), flush=True)
    elif row_list := list(rows):
        names = columns or list(dict.fromkeys(name for row in row_list for name in row))
        names = [name for name in names if any(row.get(name) is not None for row in row_list)]
        cells = ([format_value(row.get(name), limits) for name in names] for row in row_list)
        lines = [names, *cells]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            print("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())


def process_files[Measured](
    files: Sequence[str],
    measure: Callable[[str], Measured],
    to_rows: Callable[[Measured], Iterable[Row]],
    as_json: bool,
    columns: Sequence[str] | None = None,
    measurements: dict[str, Measured] | None = None,
    limits: Sequence[float | None] = (),
) -> int:
    """Measure `files` in worker processes, and print their rows with a `file` column.

    `measure` and `to_rows` run in the workers. A file that raises `BurnishError` is reported on
    stderr, the others are still processed, and the returned exit status is 1. If `measurements` is
    given, each file's measurement is stored in it. `limits` is as for `print_rows`.
    """
    failed_files = []

    def process_file(file: str) -> tuple[list[Row], Measured | None] | BurnishError:
        try:
            measurement = measure(file)
            rows: list[Row] = [{"file": file, **row} for row in to_rows(measurement)]
        except BurnishError as error:
            return error
        return rows, None if measurements is None else measurement

    def iter_rows() -> Iterator[Row]:
        from burnish.parallel import map_in_processes  # Most commands read no batch of files.

        outcomes = map_in_processes(process_file, files, None if as_json else "Reading")
        for outcome, file in zip(outcomes, files, strict=True):
            if isinstance(outcome, BurnishError):
                failed_files.append(file)
                warn(str(outcome))
                continue
            rows, measurement = outcome
            if measurements is not None and measurement is not None:
                measurements[file] = measurement
            yield from rows

    print_rows(iter_rows(), as_json, columns, limits)
    return 1 if failed_files else 0


def warn(message: str) -> None:
    """Print `message` on stderr, so that stdout holds only results."""
    print(message, file=sys.stderr, flush=True)


def format_value(value: object, limits: Sequence[float | None] = ()) -> str:
    """Format `value` for a table cell, with enough digits to keep it on its side of `limits`."""
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case float() if 1000 <= abs(value) < 1e9:
            return format_numbers([value], limits, 2, "f")[0].rstrip("0").rstrip(".")
        case float():
            return format_numbers([value], limits, 5)[0]
        case _:
            return str(value)
