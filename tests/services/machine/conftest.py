import pytest

from tests.support.machine_cell import run_machine_cell


@pytest.fixture
def cell(tmp_path, monkeypatch):
    with run_machine_cell(tmp_path, monkeypatch) as cell:
        yield cell
