"""`burnish features`."""

import argparse
from functools import partial
from pathlib import Path
from typing import get_args

from burnish.errors import BurnishError
from burnish.files.images import read_image
from burnish.texture.extractor import Extractor, Features, prepare
from burnish.texture.recipe import HANDCRAFTED_GROUPS, Group
from burnish_services.cli.file_arguments import add_files_argument
from burnish_services.cli.output import Row, process_files, set_handler
from burnish_services.cli.validation import check_outputs, require_suffix


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_features)
    add_files_argument(parser)
    parser.add_argument(
        "--group",
        action="append",
        choices=get_args(Group),
        metavar="GROUP",
        help="a feature group, repeatable: %(choices)s; by default "
        f"{', '.join(HANDCRAFTED_GROUPS)}, and depth with --network",
    )
    add_network_argument(parser)
    parser.add_argument(
        "--csv",
        type=Path,
        metavar="FILE.csv",
        help="also save a table with a row for each image",
    )


def add_network_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--network",
        metavar="FILE.onnx:LAYER,LAYER",
        help="take the network's features from these layers, in place of ResNet-18's",
    )


def run_features(arguments: argparse.Namespace) -> int:
    check_outputs([arguments.csv and require_suffix(arguments.csv, ".csv")], arguments.images)
    default_groups: tuple[Group, ...] = (
        (*HANDCRAFTED_GROUPS, "depth") if arguments.network else HANDCRAFTED_GROUPS
    )
    extractor = prepare(arguments.group or default_groups, arguments.network)
    features_by_file: dict[str, Features] = {}

    def to_rows(values: Features) -> list[Row]:
        if arguments.json:
            return [{"features": values, "reason_code": None}]
        return [{"feature": name, "value": value} for name, value in values.items()]

    extractor.warm()  # Once, and not in every worker.
    status = process_files(
        arguments.images,
        partial(extract_file, extractor),
        to_rows,
        arguments.json,
        measurements=features_by_file if arguments.csv else None,
    )
    if features_by_file:
        from burnish.files.tables import write_table

        names = list({name: None for values in features_by_file.values() for name in values})
        rows = (
            [file, *map(features_by_file[file].get, names)]
            for file in arguments.images
            if file in features_by_file
        )
        write_table(arguments.csv, ["file", *names], rows)
    return status


def extract_file(extractor: Extractor, file: str) -> Features:
    """Return the features of the image `file`. An error names the file."""
    image = read_image(file)
    try:
        return extractor(image)
    except BurnishError as error:
        raise BurnishError(f"{file}: {error}", error.code) from error
