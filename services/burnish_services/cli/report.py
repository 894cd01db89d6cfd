"""`burnish report`: write one part's record as a self-contained HTML file."""

import argparse
from pathlib import Path

from burnish.config.cell import read_cell
from burnish.files.atomic import write_atomically
from burnish.report.file_name import build_file_name
from burnish.report.page import render_report
from burnish_services.cli.cell_options import add_cell_argument
from burnish_services.cli.output import print_rows, set_handler
from burnish_services.cli.validation import require_suffix


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_report)
    add_cell_argument(parser)
    parser.add_argument("part", metavar="PART", help="the part id")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(),
        metavar="FILE.html",
        help="a file or an existing directory (default: the working directory)",
    )


def run_report(arguments: argparse.Namespace) -> None:
    output_path, part = arguments.out, arguments.part
    output_path = (
        output_path / build_file_name(part)
        if output_path.is_dir()
        else require_suffix(output_path, ".html", ".htm")
    )
    page = render_report(read_cell(arguments.cell), part)
    with write_atomically(output_path) as file:
        file.write(page.encode())
    print_rows([{"part": part, "file": str(output_path)}], arguments.json)
