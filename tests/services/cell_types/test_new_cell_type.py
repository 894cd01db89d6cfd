"""Adds a cell type to a copy of the source, as one package and lines in two shared files."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tools.testbed.cells import BURNISH

pytestmark = pytest.mark.integration

REPOSITORY = Path(__file__).parents[3]
PACKAGE = "services/burnish_services/cell_types/serial"
NEW_FILES = {
    "shared/burnish/serial_recipe.py": """
from typing import Literal
from burnish.settings import Recipe

class SerialRecipe(Recipe):
    kind: Literal["serial"]
    prefix: str
""",
    f"{PACKAGE}/cell.toml": """\
name = "serial"
[services]
recorder = 1
job-runner = 1
[recipes.check]
kind = "serial"
prefix = "serial-"
""",
    f"{PACKAGE}/demo.py": """
from burnish.messages.jobs import StartJob
from burnish_services.cell_types.demo_rows import create_demo_row
from burnish_services.job_runner.operating import run_part

PART_COUNT = 1

def prepare_files(directory):
    pass

def run_parts(client, parts):
    for part in [*parts, "other-1"]:
        yield create_demo_row(run_part(client, StartJob(recipe="check", part=part)))
""",
    f"{PACKAGE}/__init__.py": """
from burnish_services.cell_types.dashboard import Dashboard, PartCounts
from burnish_services.cell_types.manifest import Manifest
from burnish_services.cell_types.serial import demo
from burnish_services.job_runner.job import Outcome
from burnish_services.job_runner.registry import JobDefinition

def run_job(job, recipe):
    return Outcome("pass" if job.part.startswith(recipe.prefix) else "fail", "prefix checked")

MANIFEST = Manifest(
    package=__name__,
    services=("job-runner",),
    topic_filters={"job-runner": ("result/serial",)},
    dashboard=Dashboard("serial", "Serial numbers", "part", "part", (PartCounts("Parts"),)),
    load_demo=lambda: demo,
    load_job=lambda: JobDefinition(run_job),
)
""",
}
SHARED_FILE_EDITS = {
    "services/burnish_services/cell_types/__init__.py": (
        "CELL_TYPES = {\n",
        'from . import serial\nCELL_TYPES = {\n    "serial": serial.MANIFEST,\n',
    ),
    "shared/burnish/config/cell.py": (
        "AnyRecipe = Annotated[\n",
        "from burnish.serial_recipe import SerialRecipe\nAnyRecipe = Annotated[SerialRecipe |\n",
    ),
}


def run_command(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_new_cell_type_gets_job_demo_acl_profile_and_dashboard(tmp_path, monkeypatch):
    for name in "shared", "services", "tools", "deploy":
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    shutil.copy(REPOSITORY / "docker-compose.yml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/shared{os.pathsep}{tmp_path}/services")
    Path(PACKAGE).mkdir()
    for name, content in NEW_FILES.items():
        Path(name).write_text(content, "utf-8")
    for name, (old, new) in SHARED_FILE_EDITS.items():
        Path(name).write_text(Path(name).read_text("utf-8").replace(old, new), "utf-8")

    output = run_command(*BURNISH, "demo", "--headless", "--json", "--only", "serial")
    assert [json.loads(line)["verdict"] for line in output.splitlines()] == ["pass", "fail"]

    run_command(*BURNISH, "init", "cell", "--kind", "serial")
    rules = Path("cell/broker/acl").read_text().partition(".job-runner\n")[2]
    assert "/result/serial\n" in rules.partition("user ")[0]

    for tool in "dashboards", "write_compose":
        run_command(sys.executable, "-m", f"tools.{tool}")
    dashboard = json.loads(Path("deploy/grafana/dashboards/serial.json").read_text())
    assert dashboard["title"] == "Serial numbers"
    compose = yaml.safe_load(Path("docker-compose.yml").read_text())
    assert "serial" in compose["services"]["job-runner"]["profiles"]
