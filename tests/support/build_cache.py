"""Builds each expensive test directory or value once for all xdist workers."""

import fcntl
import os
import pickle
import shutil

import pytest


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """`build_once(name, build)` returns a directory that `build(directory)` has filled."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent

    def get_directory(name, build):
        directory, marker_path = root / name, root / f"{name}.built"
        with (root / f"{name}.lock").open("w") as lock_file:
            fcntl.lockf(lock_file, fcntl.LOCK_EX)  # Unlike `flock`, forks do not inherit it.
            if not marker_path.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                build(directory)
                marker_path.touch()
        return directory

    return get_directory


@pytest.fixture(scope="session")
def compute_once(build_once):
    """`compute_once(name, compute)` returns a copy of the value that `compute()` returned."""

    def get_value(name, compute):
        def write_value(directory):
            (directory / "value.pickle").write_bytes(pickle.dumps(compute()))

        return pickle.loads((build_once(name, write_value) / "value.pickle").read_bytes())

    return get_value
