"""`burnish spot`: locate a laser spot in images, and teach the beam."""

import argparse
from dataclasses import asdict, fields
from pathlib import Path
from typing import get_args

import cv2

from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.files.images import Image, read_image
from burnish.reasons import ReasonCode
from burnish.spot import locating
from burnish.spot.result import Method, Refusal, Spot
from burnish_services.cli.file_arguments import add_files_argument
from burnish_services.cli.output import Row, enable_subcommands, print_rows, process_files, warn
from burnish_services.cli.validation import check_outputs, require_suffix

_COLUMNS = (
    "file", "x_px", "y_px", "uncertainty_px", "major_px", "minor_px", "angle_deg", "complete",
    "saturated", "refused",
)  # fmt: skip
_MAX_PLOTTED_FRAMES = 12


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    command = add_subcommand(
        "locate", run_locate, plot=f"the first {_MAX_PLOTTED_FRAMES} frames and their spots"
    )
    add_files_argument(command)
    command.add_argument("--reference", metavar="IMAGE", help="an image of the complete beam")
    command.add_argument(
        "--method",
        choices=get_args(Method),
        default="auto",
        help="auto fits a beam model; hu-moments is the paper's method",
    )
    command = add_subcommand("teach", run_teach, plot="the taught beam")
    add_files_argument(command, "images", "images of the complete beam")
    command.add_argument(
        "--out", type=Path, metavar="FILE.png", help="save their average, for use as a reference"
    )


def run_locate(arguments: argparse.Namespace) -> int:
    """Locate the beam's centre in each image, even if the beam is truncated."""
    check_outputs([arguments.plot], filter(None, [*arguments.images, arguments.reference]))
    reference = locating.read_reference(arguments.reference) if arguments.reference else None
    spots: dict[str, Spot | Refusal] = {}
    status = process_files(
        arguments.images,
        lambda file: locating.locate(read_image(file), reference, arguments.method),
        lambda spot: [_build_row(spot)],
        arguments.json,
        _COLUMNS,
        spots if arguments.plot else None,
    )
    _plot_results(
        arguments.plot,
        [(file, read_image(file), spots[file]) for file in [*spots][:_MAX_PLOTTED_FRAMES]],
    )
    return status


def run_teach(arguments: argparse.Namespace) -> None:
    """Validate images of the complete beam, and average them into a reference."""
    output_path: Path | None = arguments.out
    check_outputs(
        [output_path and require_suffix(output_path, ".png"), arguments.plot], arguments.images
    )
    first_reference, *other_references = references = [
        locating.read_reference(file) for file in arguments.images
    ]
    for file, reference in zip(arguments.images[1:], other_references, strict=True):
        if isinstance(locating.locate(reference.frame.pixels, first_reference), Refusal):
            raise BurnishError(
                f"{file}: the beam does not match that in {arguments.images[0]}. Omit the image.",
                ReasonCode.BEAM_MISMATCH,
            )
    image = locating.average_references(references)
    spot, name = locating.teach(image).spot, str(output_path or arguments.images[0])
    if output_path:
        with write_atomically(output_path) as output_file:
            output_file.write(cv2.imencode(".png", image)[1].tobytes())
    if spot.saturated:
        warn("The beam is saturated, so its core is clipped. Teach it at a shorter exposure.")
    print_rows([{"file": name, **_build_row(spot)}], arguments.json, _COLUMNS)
    _plot_results(arguments.plot, [(name, image, spot)])


def _build_row(result: Spot | Refusal) -> Row:
    if isinstance(result, Spot):
        return {**asdict(result), "refused": None, "reason_code": None}
    empty = dict.fromkeys(field.name for field in fields(Spot))
    return {**empty, "refused": result.reason, "reason_code": result.reason_code}


def _plot_results(path: Path | None, results: list[tuple[str, Image, Spot | Refusal]]) -> None:
    if path and results:
        from burnish.spot.plot import plot_spots

        plot_spots(path, results)
