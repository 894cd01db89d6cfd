"""Builds and installs the wheel. Only its dependencies come from the development environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from burnish_services.demo import KINDS

pytestmark = pytest.mark.integration

REPOSITORY = Path(__file__).parents[2]
PACKAGES = [REPOSITORY / "shared" / "burnish", REPOSITORY / "services" / "burnish_services"]


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--no-compile"]
    command = [sys.executable, "-m", "pip", "install", *options, "-t", directory, REPOSITORY]
    subprocess.run(command, check=True)
    return directory


def list_package_files(package):
    paths = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in paths if "__pycache__" not in path.parts}


def copy_kernel_cache(package, installed_package):
    """Numba accepts a cached kernel only if its source file has the same modification time."""
    for path in package.rglob("__pycache__/*.nb[ic]"):
        destination = installed_package / path.relative_to(package)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, destination)
    for path in list_package_files(package):
        shutil.copystat(package / path, installed_package / path)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_wheel_contains_every_source_file(install_directory, package):
    assert list_package_files(install_directory / package.name) == list_package_files(package)


def test_installed_wheel_runs_every_demo_cell(install_directory, tmp_path, copy_demo_models):
    copy_kernel_cache(PACKAGES[0], install_directory / "burnish")
    for cell_type in KINDS:
        copy_demo_models(cell_type, tmp_path / cell_type)
    python_path = os.pathsep.join([str(install_directory), sysconfig.get_path("purelib")])
    # Without `site`, the editable checkout cannot supply a file that the wheel lacks.
    burnish = [sys.executable, "-S", install_directory / "bin" / "burnish"]
    process = subprocess.run(
        [*burnish, "demo", "--headless", "--json", "--state", tmp_path],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": python_path},
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr.decode()
    rows = [json.loads(line) for line in process.stdout.splitlines()]
    assert {row["cell"] for row in rows if row["verdict"] == "pass"} == set(KINDS)
    inspection_rows = [row for row in rows if row["cell"] == "inspection"]
    assert all(row["ra_um"] == pytest.approx(row["true_ra_um"], rel=0.2) for row in inspection_rows)
