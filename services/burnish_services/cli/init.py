"""`burnish init`. A second run regenerates derived files, but not the cell file or the secrets."""

import argparse
import shlex
from pathlib import Path

import tomlkit

from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish_services.cli.output import warn
from burnish_services.cli.user import create_first_user
from burnish_services.demo import KINDS, load_demo
from burnish_services.deployment.installation import (
    render_cell_file,
    write_broker_files,
    write_secrets,
)
from burnish_services.deployment.systemd_units import write_units

# Holds the cell type until its simulated models exist, so that an interrupted run is resumed.
_PENDING_FILE = ".init-pending"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run_init)
    add_argument = parser.add_argument
    add_argument("directory", type=Path, metavar="FOLDER", help="the directory for the new cell")
    add_argument("--kind", choices=KINDS, help="the cell type (default: inspection)")
    add_argument("--site", help="the site's name (default: plant)")
    add_argument("--name", help="the cell's name (default: its type)")
    add_argument(
        "--port", type=int, help="the broker's port, also of an existing cell (default: 1883)"
    )
    add_argument("--compose", action="store_true", help="configure the cell for Docker Compose")
    add_argument(
        "--user",
        metavar="NAME",
        help="the first console user, a quality engineer (default: the login name)",
    )


def run_init(arguments: argparse.Namespace) -> None:
    directory = arguments.directory
    path = directory / "cell.toml"
    if arguments.port is not None and not 0 < arguments.port < 65536:
        raise BurnishError(f"--port is {arguments.port}, but must be from 1 to 65535")
    if path.exists():
        _update_cell_file(path, arguments)
    else:
        _create_cell_file(path, arguments)
    if (pending_path := directory / _PENDING_FILE).exists():
        load_demo(pending_path.read_text()).prepare_files(directory)
        pending_path.unlink()
    cell = read_cell(path)
    write_secrets(cell)
    write_broker_files(cell, directory / "broker")
    create_first_user(cell, arguments.user)
    if not arguments.compose:
        units = shlex.join(map(str, write_units(cell, path)))
        broker_config = directory / "broker" / "mosquitto.conf"
        print(f"Start the broker:  mosquitto -c {shlex.quote(str(broker_config))}")
        print(f"Start the cell:    burnish up {shlex.quote(str(path))}")
        print(f"Or at every boot:  sudo systemctl enable --now {units}")


def _create_cell_file(path: Path, arguments: argparse.Namespace) -> None:
    cell_type, site = arguments.kind or "inspection", arguments.site or "plant"
    name, port = arguments.name or cell_type, arguments.port or 1883
    Cell.model_validate({"site": site, "name": name})
    path.parent.mkdir(parents=True, exist_ok=True)
    content = render_cell_file(cell_type, site, name, port, in_containers=arguments.compose)
    with write_atomically(path.with_name(_PENDING_FILE)) as file:
        file.write(cell_type.encode())
    with write_atomically(path) as file:
        file.write(content.encode())


def _update_cell_file(path: Path, arguments: argparse.Namespace) -> None:
    """Apply `--port`, and refuse any other option that disagrees with the existing file."""
    cell = read_cell(path)
    for key in ("site", "name"):
        if (requested := getattr(arguments, key)) not in (None, getattr(cell, key)):
            raise BurnishError(
                f"{path} has {key} = {getattr(cell, key)!r}, but --{key} is {requested!r}. "
                "Edit the file, or choose another directory."
            )
    cell_types = {recipe.kind for recipe in cell.recipes.values()} & set(KINDS)
    if arguments.kind and cell_types and arguments.kind not in cell_types:
        raise BurnishError(
            f"{path} has no {arguments.kind} recipe, only {', '.join(sorted(cell_types))}. "
            "To start another type of cell, move that directory or choose another."
        )
    if arguments.port in (None, cell.broker.port):
        warn(f"{path} exists, and is used unchanged.")
        return
    document = tomlkit.parse(path.read_bytes().decode("utf-8-sig"))
    document.setdefault("broker", {})["port"] = arguments.port
    with write_atomically(path.resolve()) as file:
        file.write(document.as_string().encode())
    warn(f"{path}: broker.port is now {arguments.port}. If the broker is running, restart it.")
