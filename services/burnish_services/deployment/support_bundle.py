"""A zip file for diagnosing a cell: versions, configuration, recent logs and health."""

import json
import os
import platform
import shutil
import time
import tomllib
import zipfile
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from burnish import __version__
from burnish.config.cell import Cell, read_cell
from burnish.config.version import read_configuration
from burnish.errors import BurnishError, format_error
from burnish.files.atomic import write_atomically
from burnish.files.paths import wrap_read_errors
from burnish.messages.base import get_utc_now
from burnish.messages.status import HEARTBEAT_S, Status
from burnish.redaction import redact_text, redact_values
from burnish.runtime.client import connected


def write_support_bundle(cell_file: Path, output_path: Path) -> list[str]:
    """Write the bundle, and return its members' names. It holds no secret, image or result.

    An invalid cell file or an unreachable broker is recorded in the bundle, and is not an error.
    """
    if output_path.exists():
        raise BurnishError(f"{output_path}: the file already exists. Choose another output path.")
    with wrap_read_errors(cell_file):
        settings_text = cell_file.read_text("utf-8-sig", errors="replace")
    reports: dict[str, Any] = {"versions": _list_versions()}
    try:
        cell = read_cell(cell_file)
        configuration = read_configuration(cell)
        reports["configuration"] = {
            "version": configuration.version,
            "files": configuration.files,
            "settings": redact_values(cell.model_dump(mode="json", exclude_none=True)),
        }
        reports["health"] = _read_health(cell)
    except BurnishError as error:
        reports["configuration"] = {"error": format_error(error)}
        cell = _guess_directories(cell_file, settings_text)
    members = {f"{name}.json": json.dumps(report, indent=2) for name, report in reports.items()}
    for path in sorted(cell.state.glob("logs/*.log*")):
        members[f"logs/{path.name}"] = redact_text(path.read_text("utf-8", errors="replace"))
    secrets = list(_iter_secrets(cell))
    with (
        write_atomically(output_path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, text in members.items():
            for secret in secrets:
                text = text.replace(secret, "[secret]")
            archive.writestr(name, text)
    return list(members)


def _list_versions() -> dict[str, Any]:
    return {
        "burnish": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpu_count": os.process_cpu_count(),
        "time": get_utc_now().isoformat(),
        "packages": dict(sorted((item.name, item.version) for item in distributions())),
    }


def _read_health(cell: Cell) -> dict[str, Any]:
    usage = shutil.disk_usage(next(path for path in (cell.state / "_").parents if path.exists()))
    health: dict[str, Any] = {"disk_total_mb": usage.total >> 20, "disk_free_mb": usage.free >> 20}
    statuses = {}
    try:
        with connected(cell) as client, client.subscribe_to(Status) as subscription:
            deadline = time.monotonic() + 1.5 * HEARTBEAT_S
            while status := subscription.poll_message(deadline - time.monotonic()):
                statuses[status.get_topic()] = status.model_dump(mode="json")
    except BurnishError as error:
        health["broker_error"] = format_error(error)
    return health | {"services": list(statuses.values())}


def _guess_directories(cell_file: Path, settings_text: str) -> Cell:
    """Return a stand-in for an invalid cell file, with its state and secrets directories."""
    try:
        settings = tomllib.loads(settings_text)
    except tomllib.TOMLDecodeError:
        settings = {}
    paths = {key: cell_file.parent / str(settings.get(key, key)) for key in ("state", "secrets")}
    return Cell.model_validate({"name": "invalid", **paths})


def _iter_secrets(cell: Cell) -> Iterator[str]:
    for path in cell.secrets.glob("*"):
        if path.is_file() and (secret := path.read_text(errors="replace").strip()):
            yield secret
