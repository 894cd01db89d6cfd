"""Options and output shared by the commands on recorded parts."""

import argparse
from collections.abc import Iterable
from datetime import datetime

from burnish.config.cell import Cell
from burnish.messages.parts import Decision, PartStatus
from burnish.storage.journal import Journal
from burnish.storage.queries import require_history, require_status
from burnish_services.cli.cell_options import add_by_argument, add_cell_argument
from burnish_services.cli.output import print_rows

_STATUS_COLUMNS = ["part", "status", "lot", "decided_by", "by", "time", "summary"]


def add_time_range(parser: argparse.ArgumentParser, help_prefix: str = "") -> None:
    for option, relation in ("--since", "from"), ("--until", "before"):
        parser.add_argument(
            option,
            type=_parse_time,
            metavar="TIME",
            help=f"{help_prefix}{relation} this local time: 2026-03-31T06:00",
        )


def add_decision_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_argument(parser)
    parser.add_argument("part", metavar="PART", help="the part id")
    parser.add_argument("--reason", required=True, metavar="TEXT", help="the reason to record")
    add_by_argument(parser)


def commit_decision(cell: Cell, decision: Decision, as_json: bool) -> None:
    """Write `decision` to the journal, and print the part's new status."""
    with Journal(cell.state, writable=True) as journal:
        journal.commit([decision])
        print_statuses([require_status(require_history(journal, decision.part))], as_json)


def print_statuses(statuses: Iterable[PartStatus], as_json: bool) -> None:
    rows = (
        status.model_dump(mode="json")
        | ({} if as_json else {"time": f"{status.time.astimezone():%Y-%m-%d %H:%M:%S}"})
        for status in statuses
    )
    print_rows(rows, as_json, _STATUS_COLUMNS)


def _parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError) as error:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an ISO 8601 time, such as 2026-03-31T06:00"
        ) from error
