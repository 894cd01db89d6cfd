"""Options and checks shared by the commands that train on labelled images."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from burnish_services.cli.bit_depth import add_bit_depth_argument
from burnish_services.cli.features import add_network_argument
from burnish_services.cli.output import warn
from burnish_services.cli.validation import check_outputs

if TYPE_CHECKING:
    from burnish.files.labels import Labels, Target
    from burnish.learning.model_file import ModelFile


def add_label_arguments(parser: argparse.ArgumentParser, target: Target, *, training: bool) -> None:
    parser.set_defaults(target=target, out=None)
    parser.add_argument(
        "labels", type=Path, metavar="LABELS", help=f"a table of image, {target} and specimen"
    )
    add_network_argument(parser)
    add_bit_depth_argument(parser)
    if training:
        parser.add_argument(
            "--out", type=Path, required=True, metavar="MODEL", help="the model file to write"
        )
        parser.add_argument(
            "--simulated",
            action="store_true",
            help="mark the images as simulated: a real camera refuses the model",
        )


def read_checked_labels(arguments: argparse.Namespace) -> Labels:
    """Read the label table, and check that the outputs are writable and overwrite no input."""
    from burnish.files.labels import read_labels

    labels = read_labels(arguments.labels, arguments.target)
    check_outputs([arguments.out, getattr(arguments, "plot", None)], [labels.path, *labels.images])
    return labels


def warn_if_simulated(model: ModelFile[Any]) -> None:
    if model.card.simulated:
        warn(f"{model.path} was trained on simulated images, so it is invalid for real ones.")
