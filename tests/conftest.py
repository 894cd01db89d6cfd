import gc
import json
import shutil
from dataclasses import dataclass
from functools import partial

import pytest

from burnish_services.cli import main
from burnish_services.demo import prepared_cell
from tools.testbed.data import DATA_DIRECTORY
from tools.testbed.servers import Influxd, Mosquitto
from tools.testbed.skipping import skip_unless_ci

pytest_plugins = [
    "tests.support.markers",
    "tests.support.build_cache",
    "tests.support.cleaning_fixtures",
    "tests.support.record_fixtures",
    "tests.support.roughness_fixtures",
    "tests.support.spray_fixtures",
]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector from traversing every imported module, now and in the tests."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def data():
    """The directory of real images, profiles and tables."""
    if not DATA_DIRECTORY.is_dir():
        skip_unless_ci(f"The data directory {DATA_DIRECTORY} is missing")
    return DATA_DIRECTORY


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as server:
        yield server


@pytest.fixture
def influxd(tmp_path):
    with Influxd(tmp_path) as server:
        yield server


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def burnish(capfd, monkeypatch):
    """`burnish(*arguments)` runs the command in this process, and returns a `CommandResult`."""
    monkeypatch.setenv("BURNISH_DEBUG", "1")

    def run_command(*arguments):
        capfd.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit_request:
            status = exit_request.code
        return CommandResult(status, *capfd.readouterr())

    return run_command


@pytest.fixture(scope="session")
def copy_demo_models(build_once):
    """`copy_demo_models(cell_type, directory)` copies a demo cell's models, trained only once."""

    def copy_models(cell_type, directory):
        source = build_once(f"demo-{cell_type}", partial(prepared_cell, cell_type))
        return shutil.copytree(source, directory, dirs_exist_ok=True)

    return copy_models
