"""`burnish support CELL`."""

import argparse
from pathlib import Path

from burnish.messages.base import get_utc_now
from burnish_services.cli.cell_options import add_cell_argument
from burnish_services.cli.output import print_rows, set_handler
from burnish_services.deployment.support_bundle import write_support_bundle


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_support)
    add_cell_argument(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE.zip", help="the file to create (default: named by time)"
    )


def run_support(arguments: argparse.Namespace) -> None:
    output_path = arguments.out or Path(f"burnish-support-{get_utc_now():%Y%m%dT%H%M%SZ}.zip")
    members = write_support_bundle(arguments.cell, output_path)
    print_rows([{"file": str(output_path), "members": len(members)}], arguments.json)
