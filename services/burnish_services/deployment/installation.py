"""Writes a new cell's files: the cell file, random secrets, and the broker's logins and ACL."""

import base64
import hashlib
import re
import secrets
import stat
from pathlib import Path

from burnish.config.cell import Cell
from burnish.files.atomic import write_atomically
from burnish_services.demo import read_demo_cell_file
from burnish_services.deployment.acl import ROLES, get_topic_filters

SECRETS = (*ROLES, "arrays", "influxdb", "influxdb-admin", "grafana")
_SIMULATOR_URLS = {"gantry": "socket://simulator:5701", "laser": "socket://simulator:5702"}
_BROKER_FILE_LINE = re.compile(
    r"^(password_file|acl_file) (?P<path>.*/broker/(?P<name>\w+))$", re.MULTILINE
)
_LOOPBACK_PORT = re.compile(r"(?<=^listener )\d+(?= 127\.0\.0\.1$)", re.MULTILINE)

_HEADER_TEMPLATE = """\
# A Burnish cell, initially simulated. To use real devices, replace their sections, remove
# `simulator` from [services], and run `burnish check` on this file. Paths are relative to it.
site = "{site}"
name = "{name}"
# state = "state" # The journal, the images and every model that was used.
# secrets = "secrets" # One file for each password.
"""

_SERVERS_TEMPLATE = """
[broker]
host = "127.0.0.1"
port = {port}
# tls = true
# ca_file = "plant-ca.pem"

[influxdb] # Without this section, results stay in the journal.
url = "http://127.0.0.1:8086"
database = "burnish"

[recorder]
keep_images = "sampled" # Or "all", "not-passed" or "none".
image_budget_gb = 50 # Written in 24 hours.
image_quota_mb = 5000
"""

_CONTAINER_ARRAYS = """
[arrays]
sockets = ".sockets" # Shared with the containers, so that a scanner on this host reaches them.
"""

_MOSQUITTO_TEMPLATE = """\
listener {port} 127.0.0.1
allow_anonymous false
password_file {directory}/passwords
acl_file {directory}/acl
set_tcp_nodelay true
max_packet_size 2000000
"""


def render_cell_file(
    cell_type: str, site: str, name: str, port: int, *, in_containers: bool
) -> str:
    """Return the demo's cell file with a new name, a console, and sections for the servers."""
    body = read_demo_cell_file(cell_type).partition("\n")[2]  # The first line is the demo's name.
    body = body.replace("recorder = 1\n", "recorder = 1\nconsole = 1\n")
    if in_containers:  # Containers cannot share a pseudo-terminal.
        body = re.sub(r"state/(gantry|laser)\.tty", lambda match: _SIMULATOR_URLS[match[1]], body)
    header = _HEADER_TEMPLATE.format(site=site, name=name)
    arrays = _CONTAINER_ARRAYS if in_containers else ""
    return header + body + _SERVERS_TEMPLATE.format(port=port) + arrays


def write_secrets(cell: Cell) -> None:
    """Generate the missing secrets.

    Only the directory is private, so that a single file can be mounted into any user's container.
    """
    cell.secrets.mkdir(parents=True, exist_ok=True)
    cell.secrets.chmod(0o700)
    for name in SECRETS:
        if not cell.read_secret(name):
            _write_file(cell.secrets / name, secrets.token_hex(24))


def write_broker_files(cell: Cell, directory: Path) -> None:
    """Write Mosquitto's password file, ACL and configuration into `directory`."""
    directory.mkdir(exist_ok=True)
    directory.chmod(0o755)  # Whatever the umask: Mosquitto reads it after dropping root.
    root = f"{cell.broker.prefix}/{cell.site}/{cell.name}"
    passwords, rules = [], []
    for role in ROLES:
        passwords.append(f"{cell.get_login(role)}:{_hash_password(cell.read_secret(role) or '')}\n")
        rules.append(f"user {cell.get_login(role)}\ntopic read {root}/#\n")
        rules += [f"topic write {root}/{topic}\n" for topic in get_topic_filters(role)]
    _write_file(directory / "passwords", "".join(passwords))
    _write_file(directory / "acl", "".join(rules))
    _write_mosquitto_config(directory.resolve(), cell.broker.port)


def _write_mosquitto_config(directory: Path, port: int) -> None:
    """Create the file, or else update only its loopback port and any path that is now invalid."""

    def repair_path(line: re.Match[str]) -> str:
        return line[0] if Path(line["path"]).exists() else f"{line[1]} {directory / line['name']}"

    if not (path := directory / "mosquitto.conf").exists():
        _write_file(path, _MOSQUITTO_TEMPLATE.format(port=port, directory=directory))
        # Started as root, Mosquitto needs to traverse the cell's directory as its own user.
        directory.parent.chmod(directory.parent.stat().st_mode | stat.S_IXOTH)
        return
    old_config = path.read_text()
    new_config = _LOOPBACK_PORT.sub(str(port), _BROKER_FILE_LINE.sub(repair_path, old_config), 1)
    if new_config != old_config:
        _write_file(path, new_config)


def _hash_password(password: str) -> str:
    """Hash in Mosquitto's PBKDF2 format. Few rounds suffice, since the passwords are random."""
    salt, rounds = secrets.token_bytes(12), 101
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, rounds)
    return f"$7${rounds}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def _write_file(path: Path, content: str) -> None:
    with write_atomically(path) as file:
        file.write(content.encode())
    path.chmod(0o644)
