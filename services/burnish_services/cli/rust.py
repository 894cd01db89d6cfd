"""`burnish rust grade|train`."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

from pydantic import ValidationError

from burnish.calibration.record import StationCalibration
from burnish.calibration.store import read_calibration
from burnish.errors import BurnishError, format_validation_error
from burnish.files.images import Image, read_image
from burnish.parallel import map_in_threads
from burnish.rounding import format_numbers
from burnish.rust.colour import downsample_image
from burnish.rust.grades import DEFAULT_LIMITS, GradeLimits
from burnish.rust.grading import RustResult, grade_rust, load_segmenter
from burnish_services.cli.file_arguments import add_files_argument
from burnish_services.cli.output import Row, enable_subcommands, print_rows, process_files, warn
from burnish_services.cli.validation import check_outputs

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    grade_parser = add_subcommand("grade", run_grade, plot="each image with its rust outlined")
    add_files_argument(grade_parser)
    grade_parser.add_argument(
        "--model", type=Path, help="a model from `burnish rust train` (default: colour rules)"
    )
    grade_parser.add_argument(
        "--limits",
        type=_parse_limits,
        default=DEFAULT_LIMITS,
        metavar="A,B,C",
        help="the maximum rust fraction of grades A, B and C (default: 0.01,0.05,0.5)",
    )
    train_parser = add_subcommand(
        "train", run_train, plot="the training images with the rust that the model finds"
    )
    add_files_argument(
        train_parser, "images", "images, or one table with the columns image and mask"
    )
    train_parser.add_argument(
        "--masks",
        type=Path,
        metavar="FOLDER",
        help="masks named as their images are, white on rust (default: ../masks from each image)",
    )
    train_parser.add_argument(
        "--out", type=Path, required=True, metavar="MODEL", help="the model file to write"
    )
    train_parser.add_argument(
        "--method",
        choices=("auto", "pixel-network", "dinov2-fast", "dinov2"),
        default="auto",
        help="the segmenter (default: pixel-network or dinov2, by held-out IoU). "
        "dinov2-fast takes a tenth of the time of dinov2, and misses more rust",
    )
    for action in grade_parser, train_parser:
        action.add_argument(
            "--calibration",
            type=Path,
            metavar="FILE",
            help="the camera's calibration, from `burnish station calibrate`",
        )


def run_grade(arguments: argparse.Namespace) -> int:
    """Measure each image's rust area fraction, and grade it from A to D."""
    check_outputs([arguments.plot], arguments.images)
    grade_image = partial(
        grade_rust,
        segmenter=load_segmenter(arguments.model),
        limits=arguments.limits,
        calibration=_read_calibration(arguments),
    )
    graded: dict[str, Row] = {}
    status = process_files(
        arguments.images,
        lambda file: grade_image(read_image(file)).to_fields(),
        lambda fields: [fields],
        arguments.json,
        measurements=graded if arguments.plot else None,
        limits=[*arguments.limits.model_dump().values()],
    )
    if graded:
        _plot_results(arguments.plot, list(graded), grade_image, arguments.limits)
    return status


def run_train(arguments: argparse.Namespace) -> None:
    """Train a rust segmenter for your illumination, from a few images and their masks."""
    from burnish.rust.dataset import read_example
    from burnish.rust.training import MIN_IOU_GAIN, fit_model

    pairs = _list_image_mask_pairs(list(map(Path, arguments.images)), arguments.masks)
    check_outputs([arguments.out, arguments.plot], chain(arguments.images, *pairs))
    calibration = _read_calibration(arguments)
    examples = list(map_in_threads(lambda pair: read_example(*pair, calibration), pairs, "Reading"))
    model = fit_model(examples, arguments.method, warn=warn).save(arguments.out)
    card = model.card
    metrics = card.validation
    row = {"model": str(arguments.out), "method": card.method, "images": card.images, **metrics}
    print_rows([row], arguments.json)
    if (held_out_iou := metrics.get("held_out_iou")) is None:
        warn("The model is not validated: one frame leaves none to hold out. Add images.")
    elif held_out_iou < metrics["baseline_iou"] + MIN_IOU_GAIN:
        warn(
            f"The model has no skill: its IoU on held-out frames is {held_out_iou:.2f}, and "
            f"predicting rust everywhere gives {metrics['baseline_iou']:.2f}. Check the masks."
        )
    elif held_out_iou < metrics["untrained_iou"]:
        warn("The untrained default fits these masks better. Add images, or grade without --model.")
    if arguments.plot:
        grade_image = partial(grade_rust, segmenter=model, calibration=calibration)
        _plot_results(
            arguments.plot, [str(image) for image, _ in pairs], grade_image, DEFAULT_LIMITS
        )


def _read_calibration(arguments: argparse.Namespace) -> StationCalibration | None:
    return read_calibration(arguments.calibration) if arguments.calibration else None


def _list_image_mask_pairs(images: list[Path], masks: Path | None) -> list[tuple[Path, Path]]:
    if len(images) == 1 and images[0].suffix.lower() in _TABLE_SUFFIXES:
        from burnish.files.tables import read_table

        table = read_table(images[0], expected=("image", "mask"))
        return list(zip(table.paths("image"), table.paths("mask"), strict=True))
    return [(image, _find_mask(image, masks or image.parent / ".." / "masks")) for image in images]


def _find_mask(image: Path, mask_directory: Path) -> Path:
    same_stem = [file for file in mask_directory.glob("*") if file.stem == image.stem]
    mask_paths = [file for file in same_stem if file.resolve() != image.resolve()]
    if len(mask_paths) != 1:
        raise BurnishError(
            f"{image}: {mask_directory} holds {len(mask_paths)} masks named {image.stem}, not one. "
            "Name the mask directory with --masks."
        )
    return mask_paths[0]


def _parse_limits(text: str) -> GradeLimits:
    fractions = text.split(",")
    if len(fractions) != 3:
        raise argparse.ArgumentTypeError("expected three fractions, such as 0.01,0.05,0.5")
    try:
        return GradeLimits.model_validate(dict(zip("abc", fractions, strict=True)))
    except ValidationError as error:
        raise argparse.ArgumentTypeError(format_validation_error(error)) from error


def _summarize_result(rust: RustResult, limits: GradeLimits) -> str:
    if rust.refused:
        return f"refused: {rust.reason_code}"
    percentages = [100 * (fraction or 0) for fraction in (rust.fraction, rust.low, rust.high)]
    limits_percent = [100 * limit for limit in limits.model_dump().values()]
    value, low, high = format_numbers(percentages, limits_percent, 1, "f")
    return f"grade {rust.grade}: {value}% rust ({low}% to {high}%)"


def _plot_results(
    path: Path, files: list[str], grade_image: Callable[[Image], RustResult], limits: GradeLimits
) -> None:
    from burnish.rust.plots import MAX_PANEL_COUNT, plot_masks

    panels = []
    for file in files[:MAX_PANEL_COUNT]:
        image = read_image(file)
        rust = grade_image(image)
        summary = _summarize_result(rust, limits)
        panels.append((f"{Path(file).name}\n{summary}", downsample_image(image), rust.mask))
    plot_masks(path, panels)
    if len(files) > MAX_PANEL_COUNT:
        warn(f"{path} shows the first {MAX_PANEL_COUNT} of {len(files)} images.")
