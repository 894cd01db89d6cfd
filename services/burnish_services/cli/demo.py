"""`burnish demo`: runs a simulated cell of each type in one process, with one console."""

import argparse
import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.runtime.client import Client
from burnish.storage.journal import Journal
from burnish.users.passwords import hash_password
from burnish.users.roles import Role
from burnish.users.store import UserStore
from burnish_services.cli.output import print_rows, set_handler, warn
from burnish_services.demo import KINDS, load_demo, prepared_cell
from burnish_services.in_process import running

_USERS = {"visitor": Role.QUALITY_ENGINEER, "operator": Role.OPERATOR, "viewer": Role.VIEWER}


def configure(parser: argparse.ArgumentParser) -> None:
    set_handler(parser, run_demo)
    mode_group = parser.add_mutually_exclusive_group()
    mode_group.add_argument(
        "--headless", action="store_true", help="run each cell's parts, then exit"
    )
    mode_group.add_argument(
        "--stay", action="store_true", help="serve the console even if stdout is not a terminal"
    )
    parser.add_argument("--state", type=Path, metavar="DIR", help="store models and records in DIR")
    parser.add_argument(
        "--only", action="append", choices=KINDS, help="run only this cell type (repeatable)"
    )
    parser.add_argument(
        "--port", type=_parse_port, default=0, help="the console's port (default: any free port)"
    )


def run_demo(arguments: argparse.Namespace) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(name)s: %(message)s")
    cell_types = list(dict.fromkeys(arguments.only or KINDS))
    with ExitStack() as stack:
        directory = arguments.state or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if arguments.stay or (sys.stdout.isatty() and not arguments.headless):
            previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, previous_handler)
            with suppress(KeyboardInterrupt):
                _serve_cells(cell_types, directory, arguments, stack)
            return
        for cell_type in cell_types:
            warn(f"Simulated {cell_type} cell")
            with running(prepared_cell(cell_type, directory / cell_type)) as client:
                _run_demo_parts(cell_type, client, arguments.json)


def _serve_cells(
    cell_types: Sequence[str], directory: Path, arguments: argparse.Namespace, stack: ExitStack
) -> None:
    address, add_cell = _start_console(directory, arguments.port, stack)
    for cell_type in cell_types:
        warn(f"Simulated {cell_type} cell")
        client = stack.enter_context(running(prepared_cell(cell_type, directory / cell_type)))
        add_cell(client)
        if cell_type == cell_types[0]:
            warn(f"  The console is at {address}")
            _open_browser(address)
        try:
            _run_demo_parts(cell_type, client, arguments.json)
        except BurnishError as error:  # The user may have started or stopped a job in the console.
            warn(f"  {error}")
    warn(f"Run more parts at {address}\nCtrl-C ends the demo.")
    threading.Event().wait()


def _start_console(
    directory: Path, port: int, stack: ExitStack
) -> tuple[str, Callable[[Client], None]]:
    """Return the console's URL, which includes a login, and a function that adds a cell to it."""
    from burnish_services.console.app import create_app
    from burnish_services.console.cell_monitor import CellMonitor
    from burnish_services.console.logins import LoginStore
    from burnish_services.console.server import WebServer

    monitors: dict[str, CellMonitor] = {}
    password = secrets.token_hex(10)
    login_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    users, password_hash = UserStore(login_directory), hash_password(password)
    for name, role in _USERS.items():
        users.add_user(name, role, password_hash)
    logins = LoginStore(users, login_directory, expiry_hours=24)
    app = create_app(monitors, logins, allowed_hosts=())
    server = stack.enter_context(closing(WebServer(app, "127.0.0.1", port)))

    def add_cell(client: Client) -> None:
        monitors[client.cell.name] = stack.enter_context(closing(CellMonitor(client)))

    return f"{server.address}/#name=visitor&password={password}", add_cell


def _open_browser(address: str) -> None:
    """Open `address` only if there is a display, since a text browser would block the terminal."""
    has_display = (
        sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    )
    if has_display and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def _parse_port(argument: str) -> int:
    if not (argument.isdecimal() and int(argument) < 65536):
        raise argparse.ArgumentTypeError(f"{argument!r} is not a port, from 0 to 65535")
    return int(argument)


def _run_demo_parts(cell_type: str, client: Client, as_json: bool) -> None:
    for row in load_demo(cell_type).run_parts(client, _create_part_ids(cell_type, client.cell)):
        if as_json:
            print_rows([{"cell": cell_type, "simulated": True, **row}], as_json)
        else:
            print(f"  {row['part']:<15}{row['verdict']:<9}{row['summary']}", flush=True)


def _create_part_ids(cell_type: str, cell: Cell) -> list[str]:
    """Continue the numbering of earlier demos, so that every part id is new."""
    with Journal(cell.state) as journal:
        part_count = journal.parts.count_ids()
    return [
        f"{cell_type}-{part_count + 1 + index}" for index in range(load_demo(cell_type).PART_COUNT)
    ]
