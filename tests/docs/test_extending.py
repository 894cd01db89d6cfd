"""Applies docs/extending.md to a copy of the source, and runs the result."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from tools.testbed.cells import BURNISH, read_results, wait_until

pytestmark = pytest.mark.integration

REPOSITORY = Path(__file__).parents[2]
BLOCKS = re.findall(
    r'^```(\w+) title="(.*?)"\n(.*?)^```',
    (REPOSITORY / "docs/extending.md").read_text(),
    re.DOTALL | re.MULTILINE,
)
TRAINING_SCRIPT = """
from pathlib import Path
import numpy as np
from burnish.gloss import train
train(np.arange(20.0, 220), np.arange(20.0, 220) / {divisor}, Path("{name}"))
"""


def extract_diff_side(diff, excluded_prefix):
    return "".join(line[1:] for line in diff.splitlines(True) if line[0] != excluded_prefix)


@pytest.fixture
def extended_source(tmp_path, monkeypatch):
    for name in "shared", "services", "tools", "docs":
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    shutil.copy(REPOSITORY / "docker-compose.yml", tmp_path)
    for language, name, content in BLOCKS:
        if language == "diff":
            source = (tmp_path / name).read_text()
            old, new = extract_diff_side(content, "+"), extract_diff_side(content, "-")
            assert source.count(old) == 1, name
            content = source.replace(old, new)
        (tmp_path / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/shared{os.pathsep}{tmp_path}/services")
    return tmp_path


def run_command(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_added_camera_model_and_service_work_together(extended_source, broker):
    for name, divisor in ("gloss.burnish", 2), ("duller.burnish", 4):
        run_command(sys.executable, "-c", TRAINING_SCRIPT.format(name=name, divisor=divisor))
    with (extended_source / "cell.toml").open("a") as file:
        file.write(broker.toml)
    cell = Cell(name="gloss", state=extended_source / "state")

    def read_gloss_values():
        with suppress(BurnishError):  # The recorder may not have created the journal yet.
            return {round(result.gloss_gu) for result in read_results(cell, kind="gloss")}

    with subprocess.Popen([*BURNISH, "up", "cell.toml"]) as supervisor:
        try:
            assert wait_until(read_gloss_values, 120) == {50}
            run_command(*BURNISH, "model", "use", "duller.burnish")
            wait_until(lambda: read_gloss_values() == {50, 25})
        finally:
            supervisor.terminate()
    assert "gloss_gu" in run_command(*BURNISH, "export", "--kind", "gloss")


def test_added_service_gets_topic_container_and_login(extended_source):
    for tool in "write_topics", "write_compose", "write_compose":
        run_command(sys.executable, "-m", f"tools.{tool}")
    assert "`result/gloss`" in (extended_source / "docs/topics.md").read_text()
    compose = yaml.safe_load(text := (extended_source / "docker-compose.yml").read_text())
    assert text.count("\n  gloss-meter:\n") == 1
    assert compose["services"]["gloss-meter"]["command"][:2] == ["run", "gloss-meter"]
    run_command(*BURNISH, "init", "cell", "--kind", "alignment")
    assert (extended_source / compose["secrets"]["gloss-meter"]["file"]).exists()
    rules = (extended_source / "cell/broker/acl").read_text().partition(".gloss-meter\n")[2]
    assert "/result/gloss\n" in rules.partition("user ")[0]
