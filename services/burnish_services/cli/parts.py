"""`burnish parts`: each recorded part's status."""

import argparse
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import cast, get_args

from burnish.config.cell import read_cell
from burnish.messages.parts import PartStatus
from burnish.storage.journal import Journal
from burnish.storage.part_selection import PartFilters
from burnish.storage.part_table import PartTable
from burnish.storage.queries import require_history, require_status
from burnish.verdict import Verdict
from burnish_services.cli.cell_options import add_cell_argument
from burnish_services.cli.output import print_rows, set_handler, warn
from burnish_services.cli.record_options import add_time_range, print_statuses
from burnish_services.cli.validation import require_suffix

TABLE_ROW_COUNT = 50
_BATCH_SIZE = 1000
_FILTER_NAMES = ("status", "lot", "recipe", "search", "since", "until", "awaiting_gauge")


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_parts)
    add_cell_argument(parser)
    parser.add_argument("--status", choices=get_args(Verdict), help="only parts with this status")
    parser.add_argument("--lot", help="only this lot's parts")
    parser.add_argument("--recipe", help="only parts whose latest run used this recipe")
    parser.add_argument(
        "--search", metavar="TEXT", help="only parts with this text in their id, in any case"
    )
    parser.add_argument(
        "--awaiting-gauge",
        action="store_true",
        help="only parts that await the reference gauge, oldest first",
    )
    add_time_range(parser, "only parts last inspected ")
    parser.add_argument("--part", help="only this part, without other filters")
    parser.add_argument(
        "--limit",
        type=_parse_count,
        metavar="N",
        help=f"parts per page (default: {TABLE_ROW_COUNT}, or all with --json)",
    )
    parser.add_argument(
        "--page",
        type=_parse_count,
        metavar="CURSOR",
        help="the cursor printed after the previous page",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--count", action="store_true", help="print the number of matching parts of each status"
    )
    output.add_argument(
        "--out", type=Path, metavar="FILE.csv", help="write all matching parts to this CSV file"
    )
    parser.set_defaults(wrong_usage=parser.error)


def run_parts(arguments: argparse.Namespace) -> None:
    filters = cast(PartFilters, {name: getattr(arguments, name) for name in _FILTER_NAMES})
    has_all_matches = arguments.count or arguments.out
    if arguments.part is not None and (any(filters.values()) or has_all_matches):
        arguments.wrong_usage("--part cannot be combined with a filter, --count or --out")
    if has_all_matches and (arguments.limit or arguments.page):
        arguments.wrong_usage("--count and --out cover all pages: omit --limit and --page")
    if arguments.since and arguments.until and arguments.since >= arguments.until:
        arguments.wrong_usage("--since must be earlier than --until")
    with Journal(read_cell(arguments.cell).state) as journal:
        if arguments.part is not None:
            status = require_status(require_history(journal, arguments.part))
            print_statuses([status], arguments.json)
        elif arguments.count:
            counts = journal.parts.count_statuses(**filters)
            row = {"parts": sum(counts.values())} | {str(name): counts[name] for name in counts}
            print_rows([row], arguments.json)
        elif arguments.out:
            _export_parts(journal.parts, filters, arguments)
        else:
            _print_page(journal.parts, filters, arguments)


def _export_parts(table: PartTable, filters: PartFilters, arguments: argparse.Namespace) -> None:
    from burnish.files.tables import open_csv_output  # Imports NumPy.
    from burnish.report.part_list import iter_csv_chunks

    output_path, counter = require_suffix(arguments.out, ".csv"), count()
    statuses = (status for status, _ in zip(table.iter_statuses(**filters), counter, strict=False))
    with open_csv_output(output_path) as stream:
        stream.writelines(iter_csv_chunks(statuses))
    print_rows([{"file": str(output_path), "parts": next(counter)}], arguments.json)


def _print_page(table: PartTable, filters: PartFilters, arguments: argparse.Namespace) -> None:
    limit = arguments.limit or (None if arguments.json else TABLE_ROW_COUNT)
    cursor, shown_count = arguments.page, 0

    def read_statuses() -> Iterator[PartStatus]:
        nonlocal cursor, shown_count
        while shown_count != limit:
            batch_size = min(_BATCH_SIZE, limit - shown_count) if limit else _BATCH_SIZE
            statuses, cursor = table.list_page(**filters, before=cursor, limit=batch_size)
            shown_count += len(statuses)
            yield from statuses
            if cursor is None:
                return

    print_statuses(read_statuses(), arguments.json)
    if not shown_count:
        warn("No part matches.")
    elif cursor and arguments.json:  # A script reads every page, so it would pay for each count.
        warn(f"For the next page, add --page {cursor}")
    elif cursor:
        match_count = sum(table.count_statuses(**filters).values())
        warn(f"{shown_count:,} of {match_count:,} parts. For the next page, add --page {cursor}")


def _parse_count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**62):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)
