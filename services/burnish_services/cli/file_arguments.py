"""Arguments that accept files, or directories of files."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from burnish.files.paths import is_image
from burnish_services.cli.bit_depth import add_bit_depth_argument


def add_files_argument(
    parser: argparse.ArgumentParser,
    name: str = "images",
    description: str = "images",
    *,
    name_filter: Callable[[str], bool] = is_image,
    nargs: str = "+",
) -> None:
    """Add a positional argument. A directory expands to its sorted files that pass the filter."""
    parser.add_argument(
        name,
        nargs=nargs,
        type=partial(_expand_path, name_filter),
        action=_FlattenAction,
        metavar=name[:-1].upper(),
        help=f"{description}; a directory expands to the files in it",
    )
    if name_filter is is_image:
        add_bit_depth_argument(parser)


def _expand_path(name_filter: Callable[[str], bool], argument: str) -> list[str]:
    if not os.path.isdir(argument):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        return [argument]
    matching_paths = sorted(path for path in Path(argument).glob("[!.]*") if name_filter(path.name))
    if files := [str(path) for path in matching_paths if not path.is_dir()]:
        return files
    raise argparse.ArgumentTypeError(f"directory {argument} contains no matching files")


class _FlattenAction(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, [file for files in values for file in files])
