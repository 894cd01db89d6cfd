"""Translates the page's controls into commands and records."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from burnish.calibration.settings import StationRecipe
from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.files.numbers import parse_entered_number
from burnish.messages.frames import ResynchronizeCamera
from burnish.messages.jobs import ControlJob, JobAccepted, StartJob
from burnish.messages.machine import Arm, ResetGantry, ResetLaser
from burnish.reasons import ReasonCode
from burnish.records.decisions import create_override, create_rework, create_withdrawal
from burnish.records.gauging import gauge_reading, resolve_quantity
from burnish.runtime.client import Client
from burnish.users.roles import Role
from burnish_services.clients.machine import disarm_laser
from burnish_services.console.history import read_status
from burnish_services.console.instrument_files import UploadedFile, remove_directories, save_uploads
from burnish_services.console.permissions import get_required_role

Action = Literal[
    "start", "dry-run", "pause", "resume", "abort", "confirm",
    "arm", "disarm", "reset-laser", "reset-gantry", "resynchronize",
    "gauge", "withdraw", "rework", "override",
]  # fmt: skip
FormText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]

# These only make the cell safer, so they are accepted from a stale page.
SAFETY_ACTIONS = ("pause", "abort", "disarm")
_RESET_TIMEOUT_S = 15


class ControlRequest(BaseModel):
    """The body of a POST to `/cells/CELL/control`.

    `page_time` is the console's Unix time, in seconds, of the state that the page displayed.
    `run` and `sequence` identify the displayed part status.
    """

    action: Action
    page_time: float = 0
    part: Annotated[str, StringConstraints(max_length=200)] = ""
    lot: FormText = ""
    recipe: FormText = ""
    quantity: str = ""
    value: FormText = ""
    files: list[UploadedFile] = Field(default_factory=list, max_length=20)
    view: str = ""
    run: str = ""
    sequence: int | None = None
    reading: str = ""
    status: Literal["pass", "fail"] | None = None
    reason: str = ""


def resolve_role(cell: Cell, request: ControlRequest) -> tuple[Role, str]:
    """Return the role that `request` needs, and a name for its effect."""
    recipe = cell.recipes.get(request.recipe)
    is_start = request.action in ("start", "dry-run")
    if is_start and isinstance(recipe, StationRecipe) and recipe.action != "check":
        # It replaces the reference of later measurements, and clears a failed station check.
        return Role.QUALITY_ENGINEER, "calibration"
    if request.action == "start":
        return resolve_run_role(cell, request.part, request.recipe)
    if request.action != "rework":
        return get_required_role(request.action), request.action
    # The decision is refused unless `sequence` is still current, so it cannot clear a later fail.
    status = read_status(cell.state, request.part)
    is_known = status is not None and (request.sequence or 0) <= status.sequence
    return get_required_role("rework", status if is_known else None), "rework that clears a fail"


def resolve_run_role(cell: Cell, part: str, recipe_name: str) -> tuple[Role, str]:
    """Return the role that a run of `part` needs, and a name for its effect.

    A run under other limits could pass a part that awaits the gauge, as an override does.
    """
    part = part.strip()  # As the run will record it.
    status, recipe = read_status(cell.state, part), cell.recipes.get(recipe_name)
    if recipe and status and status.status == "measure" and status.recipe != recipe_name:
        previous = cell.recipes.get(status.recipe or "")
        if previous and previous.kind == recipe.kind:
            return Role.QUALITY_ENGINEER, (
                f"{part} awaits the gauge under the recipe {status.recipe}. Without a recorded "
                f"rework, running it under {recipe_name}"
            )
    return Role.OPERATOR, "a run"


def execute_control(client: Client, request: ControlRequest, by: str) -> str:
    """Execute `request` as the operator `by`, and return a confirmation or raise `BurnishError`."""
    if connection_error := client.bus.get_connection_error():
        raise BurnishError(f"not sent: {connection_error}", ReasonCode.INVALID_STATE)
    match request.action:
        case "start" | "dry-run":
            return _start_job(client, request, by)
        case "pause" | "resume" | "abort" | "confirm":
            client.send_command(ControlJob(action=request.action, by=by))
            return "Pausing at the next safe point." if request.action == "pause" else "Done."
        case "arm":
            client.send_command(Arm(by=by))
            return "The laser is armed."
        case "disarm":
            disarm_laser(client, by)
            return "The laser is off and disarmed."
        case "reset-laser":
            client.send_command(ResetLaser(by=by), timeout_s=_RESET_TIMEOUT_S)
            return "The laser is reset, and disarmed."
        case "reset-gantry":
            client.send_command(ResetGantry(by=by), timeout_s=_RESET_TIMEOUT_S)
            return "The gantry is reset. The next job homes it."
        case "resynchronize":
            for name, camera in client.cell.cameras.items():
                if camera.kind == "folder" and camera.play == "watch":
                    client.send_command(ResynchronizeCamera(camera=name, by=by))
            return "The overdue images are no longer expected. Inspect the refused parts again."
        case "gauge":
            return _record_gauge_reading(client, request, by)
        case "withdraw" | "rework" | "override":
            return _record_decision(client, request, by)


def parse_part_id(text: str) -> str:
    if not text.strip():
        raise BurnishError("the part id is empty. Enter it first.")
    return text.strip()


def _start_job(client: Client, request: ControlRequest, by: str) -> str:
    recipe, is_dry_run = client.cell.recipes.get(request.recipe), request.action == "dry-run"
    # A station job has no part, and is recorded under its recipe's name.
    part = request.recipe if recipe and recipe.kind == "station" else parse_part_id(request.part)
    if not request.recipe:
        raise BurnishError("no recipe is selected. Choose one first.")
    lot = request.lot or None
    start = StartJob(recipe=request.recipe, part=part, lot=lot, dry_run=is_dry_run, by=by)
    client.send_command(start, JobAccepted)
    return f"Started {'a dry run of ' * is_dry_run}{part}."


def _record_decision(client: Client, request: ControlRequest, by: str) -> str:
    if request.sequence is None:
        raise BurnishError("sequence is missing: send that of the displayed status")
    cell, part = client.cell, request.part
    fields: dict[str, Any] = {"by": by, "reason": request.reason, "sequence": request.sequence}
    if request.action == "withdraw":
        client.record(create_withdrawal(cell, part, request.reading, **fields))
    elif request.action == "rework":
        client.record(create_rework(cell, part, **fields))
    elif request.status:
        client.record(create_override(cell, part, request.status, **fields))
    else:
        raise BurnishError("status is missing: choose pass or fail")
    status = read_status(cell.state, part)
    return f"Recorded. The status of {part} is {status.status}." if status else "Recorded."


def _record_gauge_reading(client: Client, request: ControlRequest, by: str) -> str:
    if not request.run:
        raise BurnishError("run is missing: send the id of the displayed run")
    quantity = resolve_quantity(client.cell, request.part, request.quantity or None)
    texts = request.value.split(";") if request.value or not request.files else []
    values = [parse_entered_number(text.strip(), quantity) for text in texts]
    warnings: list[str] = []
    with save_uploads(request.files) as paths:
        reading = gauge_reading(
            client.cell,
            request.part,
            [*values, *paths],
            quantity,
            by=by,
            run=request.run,
            view=request.view or None,
            warn=warnings.append,
        )
    client.record(reading)
    value = reading.value
    notes = remove_directories("".join(f" {text}" for text in warnings), paths)
    if reading.inside is False:
        return (
            f"Recorded {value:g}, outside the prediction interval "
            f"{reading.low:.3g} to {reading.high:.3g}. "
            f"If it is wrong, a quality engineer can withdraw it.{notes}"
        )
    return f"Recorded {value:g}.{notes}"
