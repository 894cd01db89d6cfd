"""`burnish backup`: archive a cell's configuration and state in one zip file."""

import argparse
from pathlib import Path

from burnish.config.cell import read_cell
from burnish.messages.base import get_utc_now
from burnish.records.backup import back_up, verify_backup
from burnish_services.cli.cell_options import add_cell_argument
from burnish_services.cli.output import print_rows, set_handler, warn


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_backup)
    add_cell_argument(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE.zip",
        help="a new file or an existing directory (default: the working directory)",
    )
    parser.add_argument(
        "--no-images", action="store_true", help="omit images, except gauged and training images"
    )
    parser.add_argument(
        "--verify",
        type=Path,
        metavar="FILE.zip",
        help="check that an existing backup would restore whole, instead of writing one",
    )


def run_backup(arguments: argparse.Namespace) -> None:
    cell, output_path = read_cell(arguments.cell), arguments.verify or arguments.out or Path()
    if arguments.verify:
        manifest = verify_backup(output_path)
        if manifest.cell != cell.name:
            warn(f"{output_path} is a backup of cell {manifest.cell!r}, not {cell.name!r}.")
    else:
        if output_path.is_dir():
            output_path /= f"{cell.site}-{cell.name}-{get_utc_now():%Y%m%dT%H%M%SZ}.zip"
        manifest = back_up(arguments.cell, output_path, images=not arguments.no_images, warn=warn)
    row = {
        "file": str(output_path),
        **manifest.model_dump(),
        "size_mb": output_path.stat().st_size / 1e6,
    }
    print_rows([row], arguments.json, ["file", "results", "files", "size_mb"])
