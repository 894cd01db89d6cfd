"""`burnish refill`: copy the journal and the archives to a replaced InfluxDB."""

import argparse
import sys
from collections import Counter
from contextlib import closing

from burnish.config.cell import read_cell
from burnish.storage.influx import InfluxClient
from burnish.storage.influx_copy import copy_rows
from burnish.storage.journal import Journal
from burnish_services.cli.cell_options import add_cell_argument
from burnish_services.cli.output import print_rows, set_handler, warn


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_refill)
    add_cell_argument(parser)
    parser.epilog = "The cell may be running. A point that InfluxDB already has is not duplicated."


def run_refill(arguments: argparse.Namespace) -> int:
    cell = read_cell(arguments.cell)
    result_count = part_count = 0
    rejections: Counter[str] = Counter()
    with closing(InfluxClient(cell)) as influx, Journal(cell.state) as journal:
        influx.prepare_database()
        # Rows recorded meanwhile are copied too, so that no stale status replaces a newer one.
        last_row = 0
        while rows := [*journal.iter_entries(after_row=last_row, newest_first=True, limit=1)]:
            new_rows = range(last_row + 1, rows[0].row + 1)
            for batch in copy_rows(journal, influx, new_rows):
                result_count += batch.result_count
                part_count += batch.part_count
                rejections.update(batch.rejections)
                if sys.stderr.isatty():
                    print(f"Row {batch.last_row:,} of {rows[0].row:,}", end="\r", file=sys.stderr)
            if last_row:
                break
            last_row = rows[0].row
    row = {"results": result_count, "parts": part_count, "rejected": rejections.total()}
    print_rows([row], arguments.json)
    for reason, count in rejections.most_common(5):
        warn(f"InfluxDB rejected {count} points: {reason}")
    return int(bool(rejections))
