"""Archiving, backups and refills, through the commands and a running recorder."""

import json
import shutil
import zipfile
from datetime import timedelta

import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.files.tables import read_table
from burnish.messages.audit import ModelTrained
from burnish.messages.base import get_utc_now
from burnish.messages.status import Status
from burnish.records.backup_schedule import run_scheduled_backup
from burnish.records.training_files import find_label_table
from burnish.runtime.replica_id import claim_replica_id
from burnish.storage.archiver import list_archives
from burnish.storage.influx import InfluxClient
from burnish.storage.journal import Journal
from burnish_services.in_process import running
from burnish_services.recorder.forwarder import ReplicaNumbers
from tools.testbed.cells import read_results, wait_until, write_cell
from tools.testbed.recording import BAD, GOOD, Recording


@pytest.fixture
def recording(tmp_path):
    (tmp_path / "cell").mkdir()
    recording, old_time = Recording(tmp_path / "cell"), get_utc_now() - timedelta(days=40)
    recording.journal.database.execute("UPDATE results SET time_ms = 0")
    recording.journal.database.commit()
    for index in range(10):
        recording.add_image(GOOD if index else BAD, f"P{index}", time=old_time)
    recording.add_image(GOOD, "new")
    return recording


def run_json(burnish, *arguments):
    result = burnish(*arguments, "--json")
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


def test_backup_restores_archives_and_training_files(burnish, recording, tmp_path):
    data, backup, new_cell = tmp_path / "data", tmp_path / "b.zip", tmp_path / "new" / "cell.toml"
    data.mkdir()
    for name in "a.png", "b.png":
        (data / name).write_text(name)
    (data / "labels.csv").write_text(f"image,ra_um\na.png,1.5\n{data}/b.png,2\nabsent.png,3\n")
    detail = {"labels": str(data / "labels.csv")}
    recording.commit_results(
        ModelTrained(slot="s", model="m", parent="p", by="a", parts=[], detail=detail)
    )
    for name in "instrument_files/a.sdf", "golden/parts.json":
        (recording.cell.state / name).parent.mkdir()
        (recording.cell.state / name).write_text(name)
    assert run_json(burnish, "archive", "run", recording.path)[0]["written"] == 1
    result = burnish("backup", recording.path, "--out", backup, "--no-images")
    assert "1 images of" in result.err
    assert run_json(burnish, "backup", recording.path, "--verify", backup)[0]["results"] == 13
    shutil.rmtree(data)
    assert burnish("restore", new_cell, backup).status == 0
    restored = read_cell(new_cell)
    assert read_results(restored) == read_results(recording.cell)
    assert run_json(burnish, "parts", new_cell) == run_json(burnish, "parts", recording.path)
    assert (restored.state / "instrument_files/a.sdf").exists()
    assert (restored.state / "golden/parts.json").exists()
    table = read_table(find_label_table(restored.state, data / "labels.csv"))
    images = [table.path.parent / name for name in table.texts("image")[:2]]
    assert [image.read_text() for image in images] == ["a.png", "b.png"]


def test_damaged_archive_is_reported_until_it_is_discarded(burnish, recording, tmp_path):
    run_json(burnish, "archive", "run", recording.path)
    name = run_json(burnish, "archive", "list", recording.path)[0]["file"]
    assert "intact" in burnish("archive", "discard", recording.path, name).err
    (recording.cell.state / "archive" / name).write_text("damaged")
    for command in (
        ("archive", "verify", recording.path),
        ("backup", recording.path, "--out", tmp_path / "b.zip"),
        ("report", recording.path, "P1", "--out", tmp_path / "r.html"),
    ):
        result = burnish(*command)
        assert result.status == 1 and f"{name}: the archive is damaged" in result.err
    run_json(burnish, "archive", "discard", recording.path, name)
    run_json(burnish, "archive", "reindex", recording.path)
    run_json(burnish, "archive", "verify", recording.path)
    assert [row["part"] for row in run_json(burnish, "parts", recording.path)] == ["new", "P0"]


def test_recorder_starts_and_reports_a_damaged_archive(burnish, recording):
    run_json(burnish, "archive", "run", recording.path)
    (file,) = list_archives(recording.journal)
    (recording.journal.archive.directory / file.name).write_text("damaged")
    with running(recording.cell) as client:
        wait_until(lambda: file.name in (client.services["recorder"].problem or ""))


def test_scheduled_backups_are_verified_and_rotated(burnish, recording, tmp_path):
    directory, now = tmp_path / "backups", get_utc_now()
    with recording.path.open("a") as file:
        file.write(f'[recorder]\nbackup_directory = "{directory}"\nbackup_count = 2')
    cell = read_cell(recording.path)
    with pytest.raises(BurnishError, match="not a directory"):
        run_scheduled_backup(cell, now)
    directory.mkdir()
    (manual := directory / "manual.zip").touch()
    paths = [run_scheduled_backup(cell, now + timedelta(hours=hours)) for hours in (0, 23, 24, 48)]
    assert paths[1] is None and set(directory.iterdir()) == {manual, *paths[2:]}
    with zipfile.ZipFile(paths[3]) as source, zipfile.ZipFile(manual, "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, content[:8192] if name.endswith(".sqlite") else content)
    assert burnish("backup", recording.path, "--verify", manual).status == 1


@pytest.mark.integration
def test_influxdb_added_later_gets_the_archives_and_refill_adds_no_duplicate(
    burnish, recording, influxd
):
    def count_points():
        queries = "SELECT ra_um FROM roughness", "SELECT part FROM part_status"
        return [len(InfluxClient(cell).run_query(query)) for query in queries]

    with running(recording.cell) as client:
        wait_until(lambda: list_archives(recording.journal))
        wait_until(lambda: "disk_days_left" in client.services["recorder"].gauges)
    run_json(burnish, "archive", "run", recording.path)
    cell_file = write_cell(recording.path.parent, recording.path.read_text(), influxd)
    cell = read_cell(cell_file)
    with running(cell), Journal(cell.state) as journal:
        wait_until(
            lambda: (
                not journal.forwarding.get_backfill_rows()
                and not journal.forwarding.count_unforwarded()[0]
            )
        )
    assert count_points() == [11, 11]
    run_json(burnish, "refill", cell_file)
    assert count_points() == [11, 11]
    InfluxClient(cell).run_query(f'DROP DATABASE "{cell.influxdb.database}"')
    assert run_json(burnish, "refill", cell_file)[0]["parts"] == 11
    assert count_points() == [11, 11]


def test_restarts_reuse_replica_ids_and_series(tmp_path):
    replica_ids, tags, numbers = set(), set(), ReplicaNumbers()
    for restart in range(20):
        with claim_replica_id(tmp_path, "a") as first, claim_replica_id(tmp_path, "a") as second:
            replica_ids |= {first, second}
        states = {"stable": "online", f"r{restart}": "offline", f"r{restart + 1}": "online"}
        statuses = [Status(service="a", instance=id, state=state) for id, state in states.items()]
        tags |= {tag for _, tag in numbers.assign_tags(statuses)}
    assert len(replica_ids) == len(tags) == 2
