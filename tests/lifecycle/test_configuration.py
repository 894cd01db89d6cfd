"""An edit of the cell file applies to all services between runs, or no run starts."""

import shutil

import pytest

from burnish.config.cell import read_cell
from burnish.config.version import read_configuration
from burnish.errors import BurnishError
from burnish.messages.frames import Capture, Captured
from burnish.messages.jobs import StartJob
from burnish.runtime.job_lock import hold_job_lock
from burnish_services.in_process import running
from burnish_services.job_runner.operating import run_part
from tools.testbed.cells import CellProcesses, read_results, wait_until, write_cell

pytestmark = pytest.mark.integration

LOOSE_LIMIT, TIGHT_LIMIT = "max_ra_um = 90", "max_ra_um = 0.01"
LIMIT_KEY = "recipes.cleaned-steel.max_ra_um"


@pytest.fixture
def cell_file(inspection_cell_file):
    replace_text(inspection_cell_file, "max_ra_um = 3.2", LOOSE_LIMIT)
    return inspection_cell_file


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def inspect_part(client):
    return run_part(client, StartJob(recipe="cleaned-steel", part="P1"))


def capture_image(client):
    """Returns the recorded result of an image taken outside any job."""
    command = Capture(camera="surface", recipe="cleaned-steel", part="P1")
    input_id = client.send_command(command, Captured, timeout_s=30, retry=True).input_id
    return wait_until(lambda: read_results(client.cell, input_id=input_id))[0]


def get_last_settings(cell):
    return read_results(cell, kind="settings")[-1]


def test_tightened_limit_applies_to_next_run_and_after_crash(cell_file, broker):
    write_cell(cell_file.parent, cell_file.read_text(), broker)
    with CellProcesses(cell_file) as cell:
        first = inspect_part(cell.client)
        replace_text(cell_file, LOOSE_LIMIT, TIGHT_LIMIT)
        second = inspect_part(cell.client)
        assert (first.verdict, second.verdict) == ("pass", "fail")
        record = get_last_settings(cell.cell)
        assert record.changes == [{"key": LIMIT_KEY, "old": 90, "new": 0.01}]
        assert (record.previous, record.configuration) == (
            first.configuration,
            second.configuration,
        )

        cell.kill("roughness-inference")
        replace_text(cell_file, TIGHT_LIMIT, LOOSE_LIMIT)
        cell.start("roughness-inference")
        cell.wait_online()
        third = inspect_part(cell.client)
        assert third.verdict == "pass"
        assert get_last_settings(cell.cell).changes == [{"key": LIMIT_KEY, "old": 0.01, "new": 90}]
        results = [
            result for result in read_results(cell.cell, part="P1") if result.job == third.job
        ]
        assert {result.configuration for result in results} == {first.configuration}


def test_free_running_image_uses_current_limit(cell_file):
    with running(read_cell(cell_file)) as client:
        assert capture_image(client).verdict == "pass"
        replace_text(cell_file, LOOSE_LIMIT, TIGHT_LIMIT)
        result = capture_image(client)
        assert result.verdict == "fail"
        assert result.configuration == get_last_settings(client.cell).configuration


def test_capture_with_unknown_recipe_is_refused(cell_file):
    with running(read_cell(cell_file)) as client, pytest.raises(BurnishError) as refusal:
        client.send_command(Capture(camera="surface", recipe="PN-999"))
    assert refusal.value.code == "unknown_recipe"


def test_invalid_edit_blocks_passes_until_corrected(cell_file):
    with running(read_cell(cell_file)) as client:
        replace_text(cell_file, LOOSE_LIMIT, "max_ra = 1")
        with pytest.raises(BurnishError, match="max_ra is not a known key") as refusal:
            inspect_part(client)
        assert refusal.value.code == "configuration_invalid"
        result = capture_image(client)
        assert (result.verdict, result.reason_code) == ("measure", "configuration_invalid")
        replace_text(cell_file, "max_ra = 1", LOOSE_LIMIT)
        assert inspect_part(client).verdict == "pass"


def test_edit_is_deferred_during_job(cell_file):
    with running(read_cell(cell_file)) as client:
        with hold_job_lock(client.cell.state):
            replace_text(cell_file, LOOSE_LIMIT, TIGHT_LIMIT)
            assert capture_image(client).max_ra_um == 90
        assert inspect_part(client).verdict == "fail"


def test_outdated_service_blocks_job_start(cell_file, monkeypatch):
    monkeypatch.setattr("burnish_services.job_runner.version_barrier._TIMEOUT_S", 0.1)
    with running(read_cell(cell_file)) as client:
        inspect_part(client)
        tracker = client.services["roughness-inference"].configuration
        monkeypatch.setattr(tracker, "reload_files", lambda: None)
        replace_text(cell_file, LOOSE_LIMIT, TIGHT_LIMIT)
        with pytest.raises(BurnishError, match=r"not yet in force in .*roughness-inference"):
            inspect_part(client)
        result = capture_image(client)
        assert (result.verdict, result.reason_code) == ("measure", "configuration_changed")


def test_unrecorded_version_blocks_job_start(cell_file, monkeypatch):
    barrier = "burnish_services.job_runner.version_barrier"
    with running(read_cell(cell_file)) as client:
        inspect_part(client)
        with monkeypatch.context() as patch:
            patch.setattr(f"{barrier}._TIMEOUT_S", 0.1)
            patch.setattr(f"{barrier}.VersionBarrier._list_statuses", lambda _: [])
            patch.setattr(client.services["recorder"].configuration, "reload_files", lambda: None)
            replace_text(cell_file, LOOSE_LIMIT, TIGHT_LIMIT)
            with pytest.raises(BurnishError, match="not yet in force in recorder"):
                inspect_part(client)
        assert inspect_part(client).configuration == get_last_settings(client.cell).configuration


def test_replaced_model_file_is_recorded_change(cell_file):
    with running(read_cell(cell_file)) as client:
        first, model = inspect_part(client), client.cell.roughness.model
        model.write_bytes(model.read_bytes() + b"\0")  # Another hash, and still a valid archive.
        second = inspect_part(client)
        (change,) = get_last_settings(client.cell).changes
    assert second.verdict == "pass"
    assert second.configuration != first.configuration
    assert change["key"] == "roughness.model (file)"
    assert change["new"] == read_results(client.cell, kind="roughness")[-1].model != change["old"]


def test_version_ignores_comments_servers_and_path(cell_file, tmp_path, monkeypatch):
    version = read_configuration(read_cell(cell_file)).version
    copy = shutil.copytree(cell_file.parent, tmp_path / 'Prüf "stand"') / "cell.toml"
    copy.write_text(f"{copy.read_text()}\n# A comment.\n")
    monkeypatch.setenv("BURNISH_SETTINGS", 'state = "elsewhere"\nbroker.port = 1884')
    assert read_configuration(read_cell(copy)).version == version
