"""The plugin that checks and applies the test markers."""

import subprocess
import sys
from pathlib import Path

import pytest

FILES = {
    "test_a.py": "def test_unit(): pass",
    "test_b.py": """
import subprocess, pytest
@pytest.fixture
def broker(): subprocess.run("true")
def test_server(broker): pass
def test_unmarked(): subprocess.run("true")
""",
}


@pytest.mark.integration
def test_process_requires_marker_and_marked_files_run_first(tmp_path):
    (tmp_path / "tests").mkdir()
    for name, source in {**FILES, "__init__.py": ""}.items():
        (tmp_path / "tests" / name).write_text(source)
    (tmp_path / "conftest.py").write_text(
        (Path(__file__).parent / "support/markers.py").read_text()
    )
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = integration")
    command = [sys.executable, "-m", "pytest", "-v"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    outcomes = [line.split()[:2] for line in output.splitlines() if line.endswith("%]")]
    assert outcomes == [
        ["tests/test_b.py::test_server", "PASSED"],
        ["tests/test_b.py::test_unmarked", "FAILED"],
        ["tests/test_a.py::test_unit", "PASSED"],
    ]
    assert "subprocess.Popen at" in output and "test_b.py:6" in output
