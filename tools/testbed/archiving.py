"""Simulated production for the journal, and kills during its migration and archiving."""

import multiprocessing
import random
import shutil
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from burnish.config.servers import RecorderSettings
from burnish.messages.jobs import PartFinished, PartStarted
from burnish.messages.roughness import RoughnessMeasured
from burnish.storage.archiver import Archiver, list_archives, verify_archive
from burnish.storage.journal import Journal
from tools.testbed.recording import BAD, GOOD

START = datetime(2025, 1, 1, tzinfo=UTC)
VIEW_COUNT = 3


def generate_day(day, part_count):
    """Yield the results of a day's jobs. Part `D<day>-0` and every 20th after it fail."""
    generator = random.Random(day)
    for index in range(part_count):
        job = generator.randbytes(10).hex()
        subject = {"part": f"D{day}-{index}", "job": job, "recipe": "single", "lot": f"L{day}"}
        subject |= {"time": START + timedelta(days=day + index / part_count), "configuration": "c"}
        verdict, mean_um = ("pass", GOOD) if index % 20 else ("fail", BAD)
        yield PartStarted(id=f"{job}.start", by="operator", dry_run=False, **subject)
        for view in range(VIEW_COUNT):
            tiles = [[generator.gauss(mean_um, 0.05) for _ in range(8)] for _ in range(6)]
            ra_um = tiles[0][0]
            values = {
                "ra_um": ra_um,
                "low_um": ra_um - 0.2,
                "high_um": ra_um + 0.2,
                "map_um": tiles,
            }
            yield RoughnessMeasured(
                input_id=f"{job}-{view}", source="top", max_ra_um=2, verdict=verdict,
                **values, **subject,
            )  # fmt: skip
        yield PartFinished(
            id=f"{job}.part", verdict=verdict, ending="finished", summary=verdict, **subject
        )


def migrate_and_archive(state):
    """Uses small batches, blocks and files, so that a kill can fall between any two steps."""
    with (
        patch("burnish.storage.journal.MIGRATION_BATCH_ROWS", 10),
        patch("burnish.storage.archiver._BLOCK_BYTES", 20_000),
        patch("burnish.storage.archiver._MAX_FILE_BYTES", 80_000),
        Journal(state, writable=True) as journal,
    ):
        archiver = Archiver(journal, RecorderSettings(), is_forwarding=False)
        while archiver.archive_next(START + timedelta(days=60)):
            pass


def read_content(state):
    with Journal(state) as journal:
        parts = journal.parts
        return [*journal.iter_entries()], [*parts.iter_statuses()], parts.list_changes(0, 999)


def run_kill_trials(directory, kill_count, seed):
    """Kill the upgrade of a format 1 journal at random times, and count the kills in each phase.

    Asserts that results and statuses are unchanged after each kill, and after the recovery.
    """
    template, state, generator = directory / "template", directory / "state", random.Random(seed)
    with Journal(template, writable=True) as journal:
        journal.commit(generate_day(0, 60))
        expected = read_content(template)
        journal.database.executescript(
            "DROP TABLE parts; DROP TABLE cursors; PRAGMA user_version=1"
        )
    phases, duration_s = Counter(), None
    while phases.total() < kill_count:
        shutil.rmtree(state, ignore_errors=True)
        shutil.copytree(template, state)
        process = multiprocessing.get_context("fork").Process(
            target=migrate_and_archive, args=[state]
        )
        process.start()
        started_at = time.monotonic()
        process.join(duration_s and generator.uniform(0, duration_s))
        process.kill()
        process.join()
        assert process.exitcode in (0, -9)
        if process.exitcode == 0:
            duration_s = 1.1 * (time.monotonic() - started_at)
            continue
        duration_s *= 1.02
        phases[_find_phase(state)] += 1
        if phases.total() % 2:  # A reader would itself complete a migration.
            assert read_content(state) == expected
        migrate_and_archive(state)
        assert read_content(state) == expected
        with Journal(state) as journal:
            files = list_archives(journal)
            assert journal.count_results() == len(expected[0])
            assert sum(file.result_count for file in files) == len(expected[0]) - 1
            assert len(list(journal.archive.directory.glob("*.zip"))) == len(files)
            for file in files:
                verify_archive(journal.archive.directory, file)
    return phases


def _find_phase(state):
    if not (state / "archive").exists():
        return "migration"
    copy = shutil.copytree(state, state.with_name("copy"))  # Opening it would recover the log.
    try:
        with Journal(copy) as journal:
            files = list_archives(journal)
            is_deleting = files and files[-1].last_row > journal.archive.get_archived_row()
            return "deleting live rows" if is_deleting else "writing and indexing"
    finally:
        shutil.rmtree(copy)
