"""`burnish gauge`: record reference gauge readings of inspected parts."""

import argparse
from pathlib import Path
from statistics import fmean

from burnish.config.cell import Cell, read_cell
from burnish.files.numbers import parse_entered_number
from burnish.messages.audit import GaugeRead
from burnish.records.drift import compute_gauge_checks
from burnish.records.gauge_table import read_gauge_table
from burnish.records.gauging import gauge_reading, resolve_quantity
from burnish.storage.journal import Journal
from burnish.storage.queries import require_history, require_status
from burnish.topography.file_readings import parse_file_reference
from burnish_services.cli.cell_options import add_by_argument, split_cell_operand
from burnish_services.cli.filter_options import add_filter_arguments, get_stated_settings
from burnish_services.cli.output import print_rows, set_handler, warn

_COLUMNS = ["part", "quantity", "value", "predicted", "low", "high", "inside", "verdict", "status"]


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_gauge)
    parser.usage = "%(prog)s [CELL] PART VALUE... [options]\n       %(prog)s [CELL] TABLE [options]"
    parser.add_argument(
        "operands",
        nargs="+",
        metavar="PART VALUE... | TABLE",
        help="a part and its readings, which are averaged, each a number or an instrument's file; "
        "or a table with the column `part` and a column for each quantity",
    )
    parser.add_argument(
        "--of", metavar="QUANTITY", help="the measured quantity, if the part has several"
    )
    parser.add_argument(
        "--at",
        nargs=2,
        type=float,
        metavar=("X", "Y"),
        help="the position in mm (default: the whole part)",
    )
    parser.add_argument("--view", metavar="NAME", help="the view that was gauged (default: all)")
    parser.add_argument(
        "--run", dest="run_id", metavar="ID", help="refuse unless this is the part's latest run"
    )
    add_filter_arguments(parser)
    add_by_argument(parser)
    parser.set_defaults(wrong_usage=parser.error)


def run_gauge(arguments: argparse.Namespace) -> None:
    cell_file, operands = split_cell_operand(arguments.operands)
    if not operands or (len(operands) == 1 and not Path(operands[0]).suffix):
        arguments.wrong_usage("expected PART VALUE, or the path of a table")
    if len(operands) == 1 and (arguments.at or arguments.view or arguments.run_id):
        arguments.wrong_usage("for a table, use the columns x_mm, y_mm, view and run_id")
    cell = read_cell(cell_file)
    if len(operands) == 1:
        readings = read_gauge_table(
            cell, Path(operands[0]), arguments.by, warn, get_stated_settings(arguments)
        )
    else:
        readings = [_parse_reading(cell, operands[0], operands[1:], arguments)]
    with Journal(cell.state, writable=True) as journal:
        journal.commit(readings)
        warnings = [
            check.summary for check in compute_gauge_checks(cell, journal) if check.drifting
        ]
        statuses = [
            require_status(require_history(journal, str(reading.part))) for reading in readings
        ]
    rows = [
        reading.model_dump(mode="json") | {"status": status.status}
        for reading, status in zip(readings, statuses, strict=True)
    ]
    limits = {limit for reading in readings for limit in (reading.minimum, reading.maximum)}
    print_rows(rows, arguments.json, _COLUMNS, [*limits])
    for reading in readings:
        for file in reading.detail.get("files", []):
            warn(f"{file['name']}: {file['value']:.4g} µm, {file['conditions']}.")
        if repeats := reading.detail.get("readings"):
            warn(
                f"{reading.part!r}: {len(repeats)} readings, whose mean is {fmean(repeats):.4g} "
                f"and standard deviation {reading.detail['std']:.2g}."
            )
    for reading in filter(_is_outlier, readings):
        warn(
            f"{reading.part!r}: {reading.value:g} is far outside the prediction interval "
            f"({reading.low:.3g} to {reading.high:.3g}). If it is wrong, run `burnish withdraw`."
        )
    unreleased = {
        status.part: status
        for reading, status in zip(readings, statuses, strict=True)
        if reading.verdict == "pass" and status.status != "pass"
    }
    for status in unreleased.values():
        warn(f"{status.part!r} is still {status.status}: {status.summary}")
    for warning in warnings:
        warn(f"Drift in {warning}")


def _parse_reading(
    cell: Cell, part: str, value_texts: list[str], arguments: argparse.Namespace
) -> GaugeRead:
    quantity = resolve_quantity(cell, part, arguments.of)
    values = [
        parse_file_reference(text, Path()) or parse_entered_number(text, quantity, "the reading")
        for text in value_texts
    ]
    at_mm = arguments.at and tuple(arguments.at)
    return gauge_reading(
        cell,
        part,
        values,
        quantity,
        by=arguments.by,
        at_mm=at_mm,
        view=arguments.view,
        run=arguments.run_id,
        settings=get_stated_settings(arguments),
        warn=warn,
    )


def _is_outlier(reading: GaugeRead) -> bool:
    """Return whether the reading is more than one interval width outside its interval."""
    if reading.low is None or reading.high is None:
        return False
    width = reading.high - reading.low
    return not reading.low - width <= reading.value <= reading.high + width
