"""`burnish machine`: manual control of a running cell's gantry and laser."""

import argparse
from collections.abc import Callable

from pydantic import ValidationError

from burnish.config.cell import Cell, read_cell
from burnish.devices.scan_head import Sweep
from burnish.errors import BurnishError, format_validation_error
from burnish.messages.machine import (
    Arm,
    GantryState,
    Guide,
    Home,
    Jog,
    LaserState,
    MoveTo,
    ResetGantry,
    ResetLaser,
)
from burnish.runtime.client import Client, ReplyTimeoutError, connected
from burnish_services.cli.cell_options import add_by_argument
from burnish_services.cli.output import Row, enable_subcommands, print_rows, warn
from burnish_services.clients import machine

_RESET_TIMEOUT_S = 15
_STOP_TIMEOUT_S = 8


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    commands = {
        "status": run_status,
        "arm": run_arm,
        "disarm": run_disarm,
        "stop": run_stop,
        "reset": run_reset,
        "home": run_home,
        "jog": run_jog,
        "move": run_move,
        "guide": run_guide,
    }
    parsers = {run: add_subcommand(name, run) for name, run in commands.items()}
    for subparser in parsers.values():
        subparser.add_argument("cell", metavar="CELL", help="the cell file")
    for run in (run_arm, run_disarm, run_stop, run_reset):
        add_by_argument(parsers[run])
    for run, prefix, quantity in ((run_jog, "D", "distance"), (run_move, "", "position")):
        for axis in "xy":
            name = f"{prefix}{axis.upper()}"
            parsers[run].add_argument(axis, metavar=name, type=float, help=f"{quantity} in mm")
        parsers[run].add_argument(
            "--speed", type=float, help="speed in mm/s (default: gantry.max_speed_mm_s)"
        )
    parsers[run_arm].add_argument(
        "--sweep",
        nargs=2,
        type=float,
        metavar=("WIDTH_MM", "SPEED_MM_S"),
        help="the setting shown on the scan head's controller; required once for each new setting",
    )
    parsers[run_guide].add_argument("switch", choices=("on", "off"), help="the state to set")


def run_status(arguments: argparse.Namespace) -> None:
    """Show the state of the gantry and the laser."""
    _run_action(arguments, None, lambda _: None)


def run_arm(arguments: argparse.Namespace) -> None:
    """Permit emission until a job ends or the idle timeout expires."""
    sweep = Sweep(*arguments.sweep) if arguments.sweep else None
    _run_action(
        arguments, "laser", lambda client: client.send_command(Arm(by=arguments.by, sweep=sweep))
    )


def run_disarm(arguments: argparse.Namespace) -> None:
    """Stop emission and revoke the arming."""
    _run_action(arguments, "laser", lambda client: machine.disarm_laser(client, arguments.by))


def run_stop(arguments: argparse.Namespace) -> None:
    """Stop emission, motion and the job. This is not an emergency stop."""

    def send_stop(client: Client) -> None:
        warn(machine.stop_cell(client, arguments.by, _STOP_TIMEOUT_S))

    _run_action(arguments, None, send_stop)


def run_reset(arguments: argparse.Namespace) -> None:
    """Clear latched faults, once their cause is removed. It neither arms nor moves."""

    def reset_devices(client: Client) -> None:
        refusals = []
        for device_settings, command_type in (
            (client.cell.laser, ResetLaser),
            (client.cell.gantry, ResetGantry),
        ):
            try:
                if device_settings:
                    client.send_command(command_type(by=arguments.by), timeout_s=_RESET_TIMEOUT_S)
            except BurnishError as error:
                refusals.append(str(error))
        if refusals:
            raise BurnishError(" Also, ".join(refusals))

    _run_action(arguments, None, reset_devices)


def run_home(arguments: argparse.Namespace) -> None:
    """Home the gantry against its limit switches."""
    _run_action(arguments, "gantry", lambda client: machine.move_gantry(client, Home()))


def run_jog(arguments: argparse.Namespace) -> None:
    """Move the gantry by a distance, with the beam off."""

    def send_jog(client: Client) -> None:
        command = Jog(dx_mm=arguments.x, dy_mm=arguments.y, speed_mm_s=arguments.speed)
        machine.move_gantry(client, command)

    _run_action(arguments, "gantry", send_jog)


def run_move(arguments: argparse.Namespace) -> None:
    """Move the gantry to a position, with the beam off."""

    def send_move(client: Client) -> None:
        command = MoveTo(x_mm=arguments.x, y_mm=arguments.y, speed_mm_s=arguments.speed)
        machine.move_gantry(client, command)

    _run_action(arguments, "gantry", send_move)


def run_guide(arguments: argparse.Namespace) -> None:
    """Switch the guide beam. Switching it on disarms."""
    _run_action(
        arguments, "laser", lambda client: client.send_command(Guide(on=arguments.switch == "on"))
    )


def _run_action(
    arguments: argparse.Namespace,
    device: str | None,
    action: Callable[[Client], object],
) -> None:
    """Run `action` on `device` (None: the whole machine), then print the resulting state."""
    cell = read_cell(arguments.cell)
    _require_device(cell, device)
    with connected(cell) as client:
        try:
            action(client)
        except ValidationError as error:
            raise BurnishError(format_validation_error(error)) from error
        device_names = [
            name for name in _DEVICE_QUERIES if getattr(cell, name) and device in (None, name)
        ]
        rows = [_query_device(client, name) for name in device_names]
    columns = ("device", "state", "x_mm", "y_mm", "armed_by", "guide_on", "alarms", "problem")
    print_rows(rows, arguments.json, columns)


def _require_device(cell: Cell, device: str | None) -> None:
    if device:
        cell.need(device, getattr(cell, device))
    else:
        cell.need("gantry", cell.gantry or cell.laser)


def _query_device(client: Client, device: str) -> Row:
    try:
        return {"device": device, **_DEVICE_QUERIES[device](client)}
    except ReplyTimeoutError as error:
        return {"device": device, "state": "unknown", "problem": str(error)}


def _query_gantry(client: Client) -> Row:
    gantry = machine.query_state(client, GantryState, timeout_s=3)
    x_mm, y_mm = gantry.position_mm or (None, None)
    problem = gantry.problem or (gantry.gate_problem if client.cell.laser else None)
    return {"state": gantry.state, "x_mm": x_mm, "y_mm": y_mm, "problem": problem}


def _query_laser(client: Client) -> Row:
    laser = machine.query_state(client, LaserState, timeout_s=3)
    fields = laser.model_dump(include={"state", "armed_by", "guide_on", "problem"})
    return {**fields, "alarms": ", ".join(laser.alarms) or None}


_DEVICE_QUERIES = {"gantry": _query_gantry, "laser": _query_laser}
