"""`burnish export`: write the journal's results as CSV, JSON lines or AQDEF."""

import argparse
import sys
from pathlib import Path

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.files.tables import open_csv_output
from burnish.records.export import ResultSelection, write_csv
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import Selection
from burnish_services.cli.cell_options import add_cell_argument
from burnish_services.cli.output import print_rows, set_handler, warn
from burnish_services.cli.record_options import add_time_range
from burnish_services.cli.validation import require_suffix

_MAX_SPREADSHEET_ROWS = 1_048_575


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_export)
    add_cell_argument(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="a .csv file of results, or a .dfq file (Q-DAS AQDEF) of one reading per part "
        "(default: CSV on standard output)",
    )
    parser.add_argument(
        "--kind", help="only results of this kind, such as part, roughness or gauge"
    )
    parser.add_argument("--part", help="only this part's results")
    parser.add_argument("--lot", help="only this lot's parts, in a .dfq file")
    add_time_range(parser)


def run_export(arguments: argparse.Namespace) -> None:
    output_path = arguments.out and require_suffix(arguments.out, ".csv", ".dfq")
    if output_path and output_path.suffix.lower() == ".dfq":
        _export_aqdef(arguments)
        return
    if arguments.lot is not None:
        raise BurnishError("--lot applies only to a .dfq file. Filter the CSV by its lot column.")
    state_directory = read_cell(arguments.cell).state
    with Journal(state_directory) as journal:
        kinds = journal.list_kinds()
    if arguments.kind not in (None, *kinds):
        raise BurnishError(
            f"no result of kind {arguments.kind!r} is recorded. Recorded kinds: {', '.join(kinds)}."
        )
    filters = {name: getattr(arguments, name) for name in ("kind", "part", "since", "until")}
    selection = ResultSelection(state_directory, **filters)
    if output_path:
        with open_csv_output(output_path) as stream:
            result_count = write_csv(selection, stream)
        print_rows([{"file": str(output_path), "results": result_count}], arguments.json)
    elif arguments.json:
        sys.stdout.writelines(selection.map_pages(lambda page: "\n".join([*page, ""]), "Exporting"))
        return
    else:
        result_count = write_csv(selection, sys.stdout)
    if not result_count:
        warn("No result matches.")
    elif result_count > _MAX_SPREADSHEET_ROWS:
        warn(
            f"{result_count:,} rows exceed the spreadsheet limit of {_MAX_SPREADSHEET_ROWS:,}. "
            "Narrow the export with --since and --until."
        )


def _export_aqdef(arguments: argparse.Namespace) -> None:
    from burnish.records.aqdef_export import export_aqdef

    if arguments.kind or arguments.part:
        raise BurnishError("--kind and --part do not apply to a .dfq file. Use --lot or --since.")
    cell = read_cell(arguments.cell)
    with write_atomically(arguments.out) as file:
        selection = Selection(arguments.since, arguments.until, arguments.lot)
        part_count = export_aqdef(cell, selection, file)
    print_rows([{"file": str(arguments.out), "parts": part_count}], arguments.json)
