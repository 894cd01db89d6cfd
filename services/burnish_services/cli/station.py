"""`burnish station`: calibrate and check a camera, from image files or in a cell."""

import argparse
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from burnish.calibration.measurement import calibrate_station, check_station
from burnish.calibration.record import StationCalibration
from burnish.calibration.settings import StationSettings
from burnish.calibration.store import read_calibration, write_calibration
from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError
from burnish.files.images import Image, read_image
from burnish.messages.frames import ResynchronizeCamera
from burnish.messages.station import StationMeasured
from burnish.records.station import StationProcedure, list_references
from burnish.storage.journal import Journal
from burnish.subject import Reference
from burnish_services.cli.bit_depth import add_bit_depth_argument
from burnish_services.cli.cell_options import DEFAULT_CELL, add_by_argument, add_cell_argument
from burnish_services.cli.output import Row, enable_subcommands, print_rows, warn
from burnish_services.cli.station_camera import capture_references
from burnish_services.cli.validation import check_outputs, parse_positive, require_suffix

_REFERENCE_OPTIONS = {
    "grey_reflectance": "the card's reflectance",
    "paper_reflectance": "the reflectance of the target's paper, or of the white card",
    "print_scale": "the measured length of the target's ruler over its nominal length",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    target_parser = add_subcommand("target", run_target)
    calibrate_parser = add_subcommand(
        "calibrate", run_calibrate, plot="the flat field and the tone curve"
    )
    check_parser = add_subcommand("check", run_check, plot="each change against its limit")
    resynchronize_parser = add_subcommand("resynchronize", run_resynchronize)
    status_parser = add_subcommand("status", run_status, plot="the camera's calibration")
    target_parser.add_argument("out", type=Path, metavar="FILE", help="a .pdf or .png to write")
    target_parser.add_argument(
        "--field-mm",
        type=_parse_field,
        required=True,
        metavar="WIDTH[xHEIGHT]",
        help="the approximate field of view in mm (default height: 3/4 of the width)",
    )
    calibrate_parser.add_argument("--card", type=Path, metavar="IMAGE", help="the grey card")
    calibrate_parser.add_argument(
        "--grid-pitch-mm",
        type=parse_positive,
        metavar="MM",
        help="the target is a bought grid of dots or lines with this pitch, as for a microscope",
    )
    calibrate_parser.add_argument(
        "--white", type=Path, metavar="IMAGE", help="the white card, which a grid needs"
    )
    for subparser in calibrate_parser, check_parser:
        subparser.add_argument(
            "cell",
            nargs="?",
            type=Path,
            metavar="CELL",
            help=f"the cell file (default: {DEFAULT_CELL}, unless a calibration file is named)",
        )
        subparser.add_argument(
            "--target", type=Path, metavar="IMAGE", help="the target (default: capture an image)"
        )
        add_by_argument(subparser)
        add_bit_depth_argument(subparser)
    add_cell_argument(status_parser)
    add_cell_argument(resynchronize_parser)
    add_by_argument(resynchronize_parser)
    for subparser in calibrate_parser, check_parser, status_parser, resynchronize_parser:
        subparser.add_argument(
            "--camera", metavar="NAME", help="the camera; required if the cell has several"
        )
    for subparser in calibrate_parser, status_parser:
        subparser.add_argument("--out", type=Path, metavar="FILE.json", help="save the calibration")
    check_parser.add_argument(
        "--calibration",
        type=Path,
        metavar="FILE",
        help="a calibration file to use instead of a cell",
    )
    for name, description in _REFERENCE_OPTIONS.items():
        default = StationSettings.model_fields[name].default
        calibrate_parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=parse_positive,
            metavar="RATIO",
            help=f"{description} (default: the cell's, or {default})",
        )


def run_target(arguments: argparse.Namespace) -> None:
    """draw the printable target for a field of view"""
    from burnish.calibration.printing import RULER_MM, plan_target, write_target

    check_outputs([require_suffix(arguments.out, ".pdf", ".png")], [])
    layout = plan_target(arguments.field_mm)
    write_target(arguments.out, layout)
    row = {"file": str(arguments.out), "page": layout.page, "pitch_mm": layout.pitch_mm}
    print_rows(
        [{**row, "min_printer_dpi": layout.min_printer_dpi, "reason_code": None}], arguments.json
    )
    warn(f"Print it at 100% on matt white paper. Its ruler must measure {RULER_MM} mm.")


def run_calibrate(arguments: argparse.Namespace) -> None:
    """measure scale, flat field, white balance, tone response and focus"""
    _validate_outputs(arguments, [arguments.card, arguments.white, arguments.target])
    pitch_mm = arguments.grid_pitch_mm
    if arguments.white and not pitch_mm:
        raise BurnishError("--white needs --grid-pitch-mm: a printed target has its own white")
    if arguments.print_scale and pitch_mm:
        raise BurnishError("--print-scale does not apply to a grid: omit it or --grid-pitch-mm")
    names = list_references(pitch_mm)
    options = {name: value for name in _REFERENCE_OPTIONS if (value := vars(arguments)[name])}
    if arguments.out and not arguments.cell:
        settings = StationSettings(**options).model_dump(include=set(_REFERENCE_OPTIONS))
        images = _read_references(arguments, names)
        calibration = calibrate_station(
            images["card"],
            images["target"],
            camera=arguments.camera or arguments.out.stem,
            by=arguments.by,
            grid_pitch_mm=pitch_mm,
            white=images.get("white"),
            **settings,
        )
    else:
        cell = _read_cell(arguments, "--out")
        station = StationSettings(**cell.station.model_dump() | options)
        procedure = _create_procedure(cell.model_copy(update={"station": station}), arguments)
        images, taken_at = _acquire_references(procedure, arguments, names)
        calibration = procedure.calibrate_camera(
            images["card"],
            images["target"],
            taken_at,
            grid_pitch_mm=pitch_mm,
            white=images.get("white"),
        )
    _write_outputs(calibration, arguments)
    row = {"camera": calibration.camera, "calibration": calibration.id}
    row["image"] = calibration.describe_format()
    _show_fields({**row, **calibration.get_values()}, arguments.json)


def run_check(arguments: argparse.Namespace) -> int:
    """compare an image of the target with the calibration"""
    check_outputs([arguments.plot], filter(None, [arguments.target, arguments.calibration]))
    if arguments.calibration and arguments.cell:
        raise BurnishError(
            "specify CELL or --calibration, not both: a cell has its own calibration"
        )
    if arguments.calibration:
        calibration = read_calibration(arguments.calibration)
        images = _read_references(arguments, ["target"])
        result = check_station(calibration, images["target"])
    else:
        procedure = _create_procedure(_read_cell(arguments, "--calibration"), arguments)
        calibration = procedure.cell.open_station(procedure.camera).get_calibration()
        images, taken_at = _acquire_references(procedure, arguments, ["target"])
        result = procedure.check_camera(images["target"], taken_at)
    failure = result.failure
    if arguments.json:
        row = {"camera": calibration.camera, "calibration": calibration.id, "passed": not failure}
        row |= {"failure": failure and failure.message, "reason_code": failure and failure.code}
        print_rows(
            [{**row, "changes": {change.quantity: change.value for change in result.changes}}], True
        )
    else:
        rows = [
            {
                "quantity": change.quantity,
                "change": f"{change.value:+.1%}",
                "limit": f"{change.limit:.1%}",
                "ok": not change.exceeds_limit,
            }
            for change in result.changes
        ]
        print_rows(rows, False)
        print(f"The check failed: {failure.message}" if failure else "The check passed.")
    if arguments.plot:
        from burnish.calibration.plots import draw_check

        draw_check(arguments.plot, images["target"], result)
    return 1 if failure else 0


def run_status(arguments: argparse.Namespace) -> int:
    """show each camera's calibration and last check"""
    _validate_outputs(arguments, [])
    cell = read_cell(arguments.cell)
    cameras = list(cell.cameras)
    if arguments.camera or arguments.out or arguments.plot or not cameras:
        cameras = [_select_camera(cell, arguments.camera)]
    if arguments.out or arguments.plot:
        _write_outputs(cell.open_station(cameras[0]).get_calibration(), arguments)
    statuses = {name: cell.open_station(name).get_status() for name in cameras}
    rows = [{"camera": name, **state.to_fields()} for name, state in statuses.items()]
    columns = ["camera", "check", "calibration", "checked_at", "checked_by", "expires_at", "reason"]
    print_rows(rows, arguments.json, columns)
    return 1 if any(state.check == "failed" for state in statuses.values()) else 0


def run_resynchronize(arguments: argparse.Namespace) -> None:
    """declare that a watched directory's overdue images will never arrive"""
    from burnish.runtime.client import connected

    cell = read_cell(arguments.cell)
    camera = _select_camera(cell, arguments.camera)
    with connected(cell) as client:
        client.send_command(ResynchronizeCamera(camera=camera, by=arguments.by))
    print_rows([{"camera": camera, "resynchronized_by": arguments.by}], arguments.json)


def _parse_field(text: str) -> tuple[float, float]:
    width, separator, height = text.lower().partition("x")
    return parse_positive(width), parse_positive(height) if separator else 0.75 * parse_positive(
        width
    )


def _read_cell(arguments: argparse.Namespace, file_option: str) -> Cell:
    if not arguments.cell and not DEFAULT_CELL.exists():
        raise BurnishError(f"name a cell file, or a calibration file with {file_option}")
    return read_cell(arguments.cell or DEFAULT_CELL)


def _select_camera(cell: Cell, name: str | None) -> str:
    if name is None and len(cell.cameras) == 1:
        return next(iter(cell.cameras))
    if name not in cell.cameras:
        camera_names = ", ".join(cell.cameras) or "none"
        raise BurnishError(f"name one of the cameras of {cell.name} with --camera: {camera_names}")
    return str(name)


def _create_procedure(cell: Cell, arguments: argparse.Namespace) -> StationProcedure:
    def commit_result(result: StationMeasured) -> None:
        with Journal(cell.state, writable=True) as journal:
            journal.commit([result])

    return StationProcedure(
        cell, _select_camera(cell, arguments.camera), arguments.by, commit_result
    )


def _acquire_references(
    procedure: StationProcedure, arguments: argparse.Namespace, references: Sequence[Reference]
) -> tuple[dict[Reference, Image], datetime | None]:
    """Return the images, and the time of the target's file if they come from files."""
    cell, camera = procedure.cell, procedure.camera
    if not any(vars(arguments)[reference] for reference in references):
        return capture_references(cell, camera, references), None
    images = _read_references(
        arguments, references, getattr(cell.cameras[camera], "bit_depth", None)
    )
    return images, datetime.fromtimestamp(arguments.target.stat().st_mtime, UTC)


def _read_references(
    arguments: argparse.Namespace, references: Sequence[Reference], bit_depth: int | None = None
) -> dict[Reference, Image]:
    if missing := [f"--{name} IMAGE" for name in references if not vars(arguments)[name]]:
        raise BurnishError(f"specify {' and '.join(missing)}")
    return {name: read_image(vars(arguments)[name], bit_depth) for name in references}


def _validate_outputs(arguments: argparse.Namespace, inputs: Sequence[Path | None]) -> None:
    check_outputs([arguments.out, arguments.plot], filter(None, inputs))
    if arguments.out and require_suffix(arguments.out, ".json").exists():
        try:
            read_calibration(arguments.out)
        except BurnishError as error:
            raise BurnishError(
                f"{arguments.out}: this file exists and is not a calibration. Give a new name."
            ) from error


def _write_outputs(calibration: StationCalibration, arguments: argparse.Namespace) -> None:
    if arguments.out:
        write_calibration(calibration, arguments.out)
    if arguments.plot:
        from burnish.calibration.plots import draw_calibration

        draw_calibration(arguments.plot, calibration)


def _show_fields(row: Row, as_json: bool) -> None:
    rows = [{"quantity": name, "value": value} for name, value in row.items()]
    print_rows([{**row, "reason_code": None}] if as_json else rows, as_json)
