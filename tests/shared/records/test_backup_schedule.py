import shutil
from datetime import timedelta

import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import get_utc_now
from burnish.records import backup_schedule
from tools.testbed.recording import Recording


def create_cell(directory):
    recording = Recording(directory)
    recording.journal.close()
    with recording.path.open("a") as file:
        file.write('[recorder]\nbackup_directory = "backups"\nbackup_count = 2')
    (directory / "backups").mkdir(exist_ok=True)
    return read_cell(recording.path)


def write_backups(cell, *days):
    now = get_utc_now()
    return [backup_schedule.run_scheduled_backup(cell, now + timedelta(days=n)) for n in days]


def test_backups_of_a_lost_journal_are_not_rotated(tmp_path):
    old_paths = write_backups(create_cell(tmp_path), 0, 2)
    shutil.rmtree(tmp_path / "state")
    new_paths = write_backups(create_cell(tmp_path), 4, 6, 8)
    assert sorted((tmp_path / "backups").iterdir()) == old_paths + new_paths[1:]


def test_backups_dated_in_the_future_are_rotated_first(tmp_path):
    paths = write_backups(create_cell(tmp_path), 3000, 3002, 0, 2)
    assert sorted((tmp_path / "backups").iterdir()) == paths[2:]


def test_unmounted_directory_is_refused(tmp_path, monkeypatch):
    cell = create_cell(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(backup_schedule, "_is_same_disk", lambda *_: False)
        write_backups(cell, 0)
    with pytest.raises(BurnishError, match="Mount it"):
        write_backups(cell, 2)


def test_backup_does_not_fill_the_disk_of_the_journal(tmp_path, monkeypatch):
    cell = create_cell(tmp_path)
    paths, usage = write_backups(cell, 0), shutil.disk_usage(tmp_path)._replace(free=500_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(BurnishError, match="500 MB free"):
        write_backups(cell, 2)
    assert list((tmp_path / "backups").iterdir()) == paths
