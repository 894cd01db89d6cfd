"""Writes the systemd units that run a cell and its broker without containers."""

import grp
import shutil
import sys
from pathlib import Path

from burnish.config.cell import Cell
from burnish.files.atomic import write_atomically

_DEVICE_GROUPS = ("dialout", "video")

_UNIT_TEMPLATE = """\
# Written by `burnish init`. Customise it with `systemctl edit`, which survives regeneration.
[Unit]
Description={description}
{dependencies}
StartLimitIntervalSec=0

[Service]
User={user_id}
ExecStart={command}
Restart=always
RestartSec=2
NoNewPrivileges=yes
{options}
[Install]
WantedBy=multi-user.target
"""


def write_units(cell: Cell, cell_file: Path) -> list[Path]:
    """Write the units into `systemd` beside `cell_file`, and return their paths.

    They run as the cell file's owner. A cell on another host's broker gets no broker unit.
    """
    cell_file = cell_file.resolve()
    name = f"burnish-{cell.site}-{cell.name}"
    broker_unit = f"{name}-broker.service"
    existing_groups = {group.gr_name for group in grp.getgrall()}
    groups = " ".join(group for group in _DEVICE_GROUPS if group in existing_groups)
    units = {
        f"{name}.service": {
            "description": f"Burnish cell {cell.site}/{cell.name}",
            # Not Requires=: the services must outlive a broker restart, to keep the beam off.
            "dependencies": f"Wants={broker_unit}\nAfter=network.target {broker_unit}",
            "command": _format_command(sys.executable, "-m", "burnish_services", "up", cell_file),
            # The supervisor alone gets SIGTERM, so that it stops the services in order.
            "options": f"SupplementaryGroups={groups}\nKillMode=mixed\nTimeoutStopSec=150\n",
        }
    }
    if cell.broker.host in ("127.0.0.1", "localhost"):
        mosquitto = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        units[broker_unit] = {
            "description": f"MQTT broker of Burnish cell {cell.site}/{cell.name}",
            "dependencies": "After=network.target",
            "command": _format_command(mosquitto, "-c", cell_file.parent / "broker/mosquitto.conf"),
            "options": "",
        }
    else:
        units[f"{name}.service"]["dependencies"] = "After=network.target"
    (directory := cell_file.parent / "systemd").mkdir(exist_ok=True)
    for unit_name, fields in units.items():
        with write_atomically(directory / unit_name) as file:
            file.write(_UNIT_TEMPLATE.format(user_id=cell_file.stat().st_uid, **fields).encode())
    return [directory / unit_name for unit_name in units]


def _format_command(*arguments: str | Path) -> str:
    """Quote for systemd, which expands `%` specifiers and `$` variables even inside quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"})
    return " ".join(f'"{str(argument).translate(escapes)}"' for argument in arguments)
