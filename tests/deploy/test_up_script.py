"""Runs deploy/up with the real `burnish init` and Compose's parser, and a stand-in engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from burnish.runtime.job_lock import hold_job_lock

pytestmark = pytest.mark.integration

REPOSITORY = Path(__file__).parents[2]

DOCKER = f"""#!/bin/sh
echo "$*" >> commands.log
case "$1 $2 $4" in
"compose config "*) shift; exec docker-compose "$@" ;;
"compose exec influxdb") shift 4; SECRETS_DIRECTORY=cell/secrets exec "$@" ;;
"run "*) shift 9; exec {sys.executable} -m burnish_services init cell "$@" ;;
esac
"""
# It knows one token, as a server that was set up earlier does.
INFLUX = r"""#!/bin/sh
echo "influx $*" >> commands.log
case "$1 $2" in
"bucket list") [ "$4" = server-token ] ||
    { echo "${INFLUX_ERROR:-401 Unauthorized}" >&2; exit 1; } ;;
"auth list") printf "01\tadmin's Token\n02\tAnother cell\n" ;;
"auth create") printf '{\n\t"token": "server-token",\n\t"status": "active"\n}\n' ;;
esac
"""


@pytest.fixture
def run_up(tmp_path):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")
    shutil.copytree(REPOSITORY / "deploy", tmp_path / "deploy")
    shutil.copy(REPOSITORY / "docker-compose.yml", tmp_path)
    for name, script in {"docker": DOCKER, "influx": INFLUX}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    def run(*arguments, **variables):
        (tmp_path / "commands.log").write_text("")
        process = subprocess.run([tmp_path / "deploy/up", *arguments], env=environment | variables)
        return process.returncode, (tmp_path / "commands.log").read_text()

    return run


def test_up_initialises_rotates_and_keeps_user_settings(run_up, tmp_path):
    (tmp_path / ".env").write_text("COMPOSE_PROFILES=tube\nLASER_DEVICE=/dev/null\n")
    status, commands = run_up("alignment")
    settings = dict(line.split("=") for line in (tmp_path / ".env").read_text().splitlines())
    assert status == 0 and settings["COMPOSE_PROFILES"] == "alignment,simulated,dashboards"
    assert settings["LASER_GROUP"] == str(Path("/dev/null").stat().st_gid)
    assert not settings["BURNISH_USER"].startswith("0:")
    assert commands.index("--profile * down") < commands.index("compose up --detach\n")
    assert (tmp_path / "cell/secrets/influxdb").read_text() == "server-token"
    assert "auth delete --id 01" in commands and "--id 02" not in commands
    assert "reset-admin-password" in commands

    status, commands = run_up()
    assert status == 0 and "auth create" not in commands

    (tmp_path / "cell/secrets/influxdb").write_text("plant-token")
    with (tmp_path / ".env").open("a") as file:
        file.write("INFLUXDB_URL=http://plant:8086\n")
    assert run_up()[0] == 0 and (tmp_path / "cell/secrets/influxdb").read_text() == "plant-token"

    with hold_job_lock(tmp_path / "cell/state"):
        status, commands = run_up()
    assert status == 1 and "down" not in commands

    status, commands = run_up("spray")
    assert status == 1 and "down" not in commands


def test_up_reads_env_file_as_compose_does(run_up, tmp_path):
    (tmp_path / "cell/secrets").mkdir(parents=True)
    (tmp_path / "cell/cell.toml").write_text('name = "line"')
    (tmp_path / "cell/secrets/influxdb").write_text("plant-token")
    content = (
        b"# Caf\xe9\r\nexport COMPOSE_PROFILES=tube,dashboards\r\n"
        b"INFLUXDB_URL = http://plant:8086\r\nLASER_DEVICE=/dev/null # USB\r\n"
    )
    (tmp_path / ".env").write_bytes(content)
    (tmp_path / ".env").chmod(0o600)
    status, commands = run_up(BUILD="no", LC_ALL="C.UTF-8")
    assert status == 0 and "compose build" not in commands
    assert (tmp_path / "cell/secrets/influxdb").read_text() == "plant-token"
    assert (tmp_path / ".env").read_bytes().startswith(content)
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600


def test_influxdb_fault_revokes_no_token_and_cell_starts(run_up):
    status, commands = run_up("alignment", INFLUX_ERROR="503 Service Unavailable")
    assert status == 1 and "influx auth" not in commands and "compose up --detach\n" in commands
