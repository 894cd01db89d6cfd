"""`burnish camera`: calibrate a camera's scale, orientation and offset on the gantry."""

import argparse
import sys
from pathlib import Path

from burnish.calibration.settings import StationRecipe
from burnish.cleaning.calibration_mark import DEFAULT_DIAMETER_MM
from burnish.cleaning.camera_geometry import check_mismatch_latch, load_camera_geometry
from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError
from burnish.messages.base import Stop
from burnish.messages.jobs import ControlJob, JobState, StartJob
from burnish.reasons import ReasonCode
from burnish.runtime.client import connected
from burnish_services.cell_types.cleaning.cameras import check_geometry
from burnish_services.cli.cell_options import add_by_argument, add_cell_argument
from burnish_services.cli.output import Row, enable_subcommands, print_rows, warn
from burnish_services.cli.validation import parse_positive, require_suffix
from burnish_services.job_runner.operating import run_part


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    mark_parser = add_subcommand("mark", run_mark)
    mark_parser.add_argument("out", type=Path, metavar="FILE", help="a .pdf or .png to write")
    mark_parser.add_argument(
        "--diameter-mm",
        type=parse_positive,
        default=DEFAULT_DIAMETER_MM,
        metavar="MM",
        help="the ring's diameter, about a third of the field's height (default: %(default)g)",
    )
    calibrate_parser = add_subcommand("calibrate", run_calibrate)
    add_cell_argument(calibrate_parser)
    calibrate_parser.add_argument(
        "--camera", metavar="NAME", help="the camera (default: cleaning.camera)"
    )
    add_by_argument(calibrate_parser)
    add_cell_argument(add_subcommand("status", run_status))


def run_mark(arguments: argparse.Namespace) -> None:
    """write the calibration mark, for printing"""
    from burnish.cleaning.mark_printing import write_mark

    require_suffix(arguments.out, ".pdf", ".png")
    write_mark(arguments.out, arguments.diameter_mm)
    print_rows([{"file": str(arguments.out), "diameter_mm": arguments.diameter_mm}], arguments.json)


def run_calibrate(arguments: argparse.Namespace) -> None:
    """calibrate a camera to the gantry of a running cell, with prompts; the gantry moves"""
    cell = read_cell(arguments.cell)
    camera = arguments.camera or cell.need("cleaning", cell.cleaning).camera
    recipe = _find_recipe(cell, camera)
    with connected(cell) as client:

        def prompt_operator(state: JobState) -> None:
            if state.stage == "waiting":
                warn(f"{state.step} Press Enter to confirm.")
                action = "confirm" if sys.stdin.readline() else "abort"
                client.send_command(ControlJob(action=action, by=arguments.by))

        try:
            command = StartJob(recipe=recipe, part=recipe, by=arguments.by)
            job_result = run_part(client, command, prompt_operator)
        except KeyboardInterrupt:
            client.send(Stop(by=arguments.by))
            raise
    if job_result.ending != "finished":
        raise BurnishError(job_result.summary, job_result.reason_code)
    print_rows([_describe_camera(cell, camera)], arguments.json, ["camera", "summary"])


def run_status(arguments: argparse.Namespace) -> None:
    """print each camera's stored scale, rotation, mirroring, offset and focus score"""
    cell = read_cell(arguments.cell)
    rows = [_describe_camera(cell, camera) for camera in cell.cameras]
    print_rows(rows, arguments.json, ["camera", "calibrated_at", "by", "summary"])


def _find_recipe(cell: Cell, camera: str) -> str:
    if camera not in cell.cameras:
        raise BurnishError(f"Unknown camera {camera!r}. Cameras: {', '.join(cell.cameras)}.")
    for name, recipe in cell.recipes.items():
        if isinstance(recipe, StationRecipe) and (recipe.camera, recipe.action) == (
            camera,
            "gantry",
        ):
            return name
    raise BurnishError(
        f"No recipe calibrates camera {camera} to the gantry. Add one to the cell file, with "
        f'kind = "station", camera = "{camera}" and action = "gantry".',
        ReasonCode.UNKNOWN_RECIPE,
    )


def _describe_camera(cell: Cell, camera: str) -> Row:
    geometry = load_camera_geometry(cell.state, camera)
    try:
        check_mismatch_latch(cell.state, camera)
        if not geometry:
            return {"camera": camera, "summary": "not calibrated to the gantry"}
        check_geometry(cell, camera, geometry)
    except BurnishError as error:
        return {"camera": camera, "summary": str(error)}
    return {
        "camera": camera,
        **geometry.to_values(),
        "mirrored": geometry.mirrored,
        "calibrated_at": geometry.calibrated_at and f"{geometry.calibrated_at:%FT%TZ}",
        "by": geometry.by,
        "summary": geometry.format_summary(),
    }
