import os
import shutil
import subprocess

import pytest

from burnish.config.cell import read_cell

CELL_FILE = """\
name = "line" # A comment.
services = { recorder = 1 }
recipes.elbow = { kind = "tube", camera = "top" }
cameras.top = { kind = "folder", folder = "images" }
"""


@pytest.fixture
def directory(tmp_path):
    (path := tmp_path / "100% my cell").mkdir()
    (path / "cell.toml").write_text(CELL_FILE)
    return path


def test_port_applies_to_an_existing_cell(directory, burnish):
    assert burnish("init", directory).status == 0
    assert burnish("init", directory, "--port", 18832).status == 0
    assert read_cell(directory / "cell.toml").broker.port == 18832
    assert (directory / "cell.toml").read_text().startswith(CELL_FILE)
    assert "listener 18832 127.0.0.1\n" in (directory / "broker/mosquitto.conf").read_text()


@pytest.mark.parametrize(
    "option", [("--kind", "spray"), ("--name", "other"), ("--site", "other"), ("--port", 70000)]
)
def test_option_that_contradicts_the_cell_file_is_refused(option, directory, burnish):
    result = burnish("init", directory, *option)
    assert result.status == 1 and str(option[1]) in result.err
    assert (directory / "cell.toml").read_text() == CELL_FILE


def test_broker_files_are_readable_under_a_strict_umask(directory, burnish):
    directory.chmod(0o700)
    previous_umask = os.umask(0o077)
    try:
        assert burnish("init", directory).status == 0
    finally:
        os.umask(previous_umask)
    modes = {".": 0o701, "broker": 0o755, "broker/passwords": 0o644, "secrets": 0o700}
    assert {name: (directory / name).stat().st_mode & 0o777 for name in modes} == modes


@pytest.mark.integration
@pytest.mark.usefixtures("broker")  # The unit names Mosquitto's executable.
def test_systemd_accepts_the_units(directory, burnish):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    assert burnish("init", directory).status == 0
    units = sorted((directory / "systemd").iterdir())
    process = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert len(units) == 2 and process.returncode == 0 and "burnish" not in process.stderr
    assert f'"{directory.parent}/100%% my cell/cell.toml"' in units[1].read_text()


def test_interrupted_init_is_completed_by_the_next(burnish, tmp_path, monkeypatch):
    def fail_preparation(directory):
        raise OSError("no space left")

    target = "burnish_services.cell_types.tube.demo.prepare_files"
    monkeypatch.setattr(target, fail_preparation)
    assert burnish("init", tmp_path, "--kind", "tube").status != 0
    directories = []
    monkeypatch.setattr(target, directories.append)
    assert burnish("init", tmp_path).status == burnish("init", tmp_path).status == 0
    assert directories == [tmp_path]
