"""Journals of format 1."""

import multiprocessing
import os
import signal
import sqlite3
import zipfile
from contextlib import closing

import pytest

from burnish.messages.audit import GaugeRead
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.storage.part_indexer import PartIndexer
from tests.support.released_backups import BACKUPS, restore_backup
from tools.testbed.recording import BORDERLINE

FORMAT_1_BACKUPS = [path for path in BACKUPS if path.name.startswith("0.1.0-")]


def run_query(state, statement):
    with closing(sqlite3.connect(state / JOURNAL_FILE)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize("backup", FORMAT_1_BACKUPS, ids=lambda path: path.stem)
def test_read_only_command_migrates_without_changing_results(burnish, backup, tmp_path):
    cell_file, state = restore_backup(burnish, backup, tmp_path), tmp_path / "state"
    results = run_query(state, "SELECT * FROM results")
    assert burnish("backup", cell_file, "--out", tmp_path).status == 0
    assert run_query(state, "PRAGMA user_version") == [(1,)]
    rows = burnish("parts", cell_file, "--json").rows
    assert run_query(state, "PRAGMA user_version") == [(3,)]
    assert run_query(state, "SELECT * FROM results") == results
    verdicts = run_query(
        state, "SELECT part, body ->> '$.verdict' FROM results WHERE kind IN ('part', 'spray')"
    )
    assert len(rows) == 2 and {(row["part"], row["verdict"]) for row in rows} == set(verdicts)


def migrate_until_killed(state, batch_count):
    index_rows, calls = PartIndexer.index_rows, []

    def index_and_kill(indexer, _):
        index_rows(indexer, 2)
        calls.append(None)
        if len(calls) == batch_count:
            os.kill(os.getpid(), signal.SIGKILL)

    PartIndexer.index_rows = index_and_kill
    Journal(state, writable=True)


@pytest.mark.integration
@pytest.mark.parametrize("batch_count", [1, 3])
def test_killed_migration_resumes(tmp_path, batch_count):
    with zipfile.ZipFile(FORMAT_1_BACKUPS[0]) as archive:
        for name in "killed", "uninterrupted":
            archive.extract(f"state/{JOURNAL_FILE}", tmp_path / name)
    killed, uninterrupted = tmp_path / "killed/state", tmp_path / "uninterrupted/state"
    process = multiprocessing.get_context("fork").Process(
        target=migrate_until_killed, args=(killed, batch_count)
    )
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    for state in killed, uninterrupted:
        Journal(state, writable=True).close()
    assert (
        run_query(killed, "SELECT * FROM parts")
        == run_query(uninterrupted, "SELECT * FROM parts")
        != []
    )


def test_format_1_reading_supersedes_earlier_reading(recording):
    image = recording.add_image(BORDERLINE)
    for value, verdict in (19, "fail"), (1.9, "pass"):
        fields = {"quantity": "ra_um", "by": "gauger", "of": [image.id]}
        recording.commit_results(GaugeRead(part="A", value=value, verdict=verdict, **fields))
    assert recording.get_status().status == "pass"


def test_format_2_is_rebuilt_with_its_statuses_and_cursors(recording):
    for part, ra_um in ("Ä-1", 1.0), ("Ä-2", 2.0), ("B-3", 3.0):
        recording.add_job(ra_um, part)
    recording.add_override("pass", "B-3")
    recording.journal.parts.set_cursor("mqtt", 4)
    statuses = recording.journal.parts.list_page().parts
    recording.journal.database.executescript("""
        CREATE TABLE old AS
            SELECT sequence, part, status, lot, time_ms, run_row, history FROM parts;
        DROP TABLE parts;
        ALTER TABLE old RENAME TO parts;
        CREATE INDEX parts_by_time ON parts (time_ms, run_row) WHERE status IS NOT NULL;
        PRAGMA user_version = 2;
    """)
    recording.open_journal()
    table = recording.journal.parts
    assert table.list_page().parts == statuses and table.get_cursor("mqtt") == 4
    worklist = table.list_page(search="ä", recipe="single", awaiting_gauge=True).parts
    assert [status.part for status in worklist] == ["Ä-2"]
