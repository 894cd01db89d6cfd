"""`burnish restore`: restore a cell's state from a backup."""

import argparse
from pathlib import Path

from burnish.records.backup import restore as restore_cell
from burnish_services.cli.cell_options import add_cell_argument
from burnish_services.cli.output import print_rows, set_handler, warn


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_restore)
    add_cell_argument(parser)
    parser.add_argument("backup", type=Path, metavar="BACKUP", help="a file from `burnish backup`")
    parser.epilog = "If CELL does not exist, the backup's cell file is written to that path."


def run_restore(arguments: argparse.Namespace) -> None:
    if arguments.backup.suffix == ".toml":  # Accept the operands in either order.
        arguments.cell, arguments.backup = arguments.backup, arguments.cell
    manifest, differing_paths = restore_cell(arguments.backup, arguments.cell)
    row = {**manifest.model_dump(), "kept": list(map(str, differing_paths))}
    print_rows([row], arguments.json, ["cell", "taken_at", "results", "files"])
    for path in differing_paths:
        warn(f"{path} differs from the version in the backup, and was not overwritten.")
