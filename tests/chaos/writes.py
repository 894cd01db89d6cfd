"""Kills a writer during a write, and checks that the stored data is intact."""

import csv
import io
import itertools
import multiprocessing
import random
import threading
import time
from contextlib import redirect_stdout

import numpy as np
from tqdm import tqdm

from burnish.learning.model_file import Card, read_model, write_model
from burnish.messages.records import AnyResult
from burnish.storage.images import ImageStore, find_stored_array, read_stored_array
from burnish.storage.journal import Journal
from burnish_services.cli import main
from tests.chaos.audit import expect_none
from tools.testbed.cells import wait_until, write_cell

BATCH_SIZE = 200
IMAGE_SHAPE = 1500, 2000


class JournalWriter:
    """Every writer has `write_version`, `is_writing` and `is_intact(last completed version)`."""

    def __init__(self, directory):
        self.directory = directory
        self.path = directory / "state" / "journal.sqlite-wal"

    def write_version(self, version):
        results = [
            AnyResult(input_id=str(version), index=n, text="x" * 999) for n in range(BATCH_SIZE)
        ]
        with Journal(self.directory / "state", writable=True) as journal:
            journal.commit(results)

    def is_writing(self):
        return self.path.exists()  # The WAL exists while the journal is open.

    def is_intact(self, version):
        with Journal(self.directory / "state", writable=True) as journal:
            execute = journal.database.execute
            counts = dict(execute("SELECT input_id, count(*) FROM results GROUP BY input_id"))
            return (
                execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                and set(counts.values()) == {BATCH_SIZE}
                and all(str(earlier) in counts for earlier in range(version + 1))
                and journal.forwarding.count_unforwarded()[0] == BATCH_SIZE * len(counts)
            )


class _FileWriter:
    def __init__(self, directory):
        self.directory = directory

    def is_writing(self):
        return any(self.directory.rglob(".*.part"))


class ImageWriter(_FileWriter):
    def write_version(self, version):
        pixels = np.full(IMAGE_SHAPE, version % 256, np.uint8)
        ImageStore(self.directory, quota_mb=20).store_array(str(version), pixels, passed=True)

    def is_intact(self, version):
        ImageStore(self.directory, quota_mb=20)
        paths = {
            stored_version: find_stored_array(self.directory, str(stored_version))
            for stored_version in (version, version + 1)
        }
        return paths[version] and all(
            np.array_equal(read_stored_array(path), np.full(IMAGE_SHAPE, stored_version % 256))
            for stored_version, path in paths.items()
            if path
        )


class ModelWriter(_FileWriter):
    def write_version(self, version):
        card = Card(kind="any", method="none", data_hash=str(version))
        write_model(self.directory / "model.burnish", card, {"graph": b"%8d" % version * 400_000})

    def is_intact(self, version):
        model = read_model(self.directory / "model.burnish", Card)
        stored_version = int(model.card.data_hash)
        return (
            stored_version in (version, version + 1)
            and model.graph("graph") == b"%8d" % stored_version * 400_000
        )


class ExportWriter(_FileWriter):
    def __init__(self, directory):
        super().__init__(directory)
        self.cell = write_cell(directory, 'name = "a"')
        for version in range(5):
            JournalWriter(directory).write_version(version)
        self.write_version(0)  # Import the command's modules before the fork.

    def write_version(self, version):
        with redirect_stdout(io.StringIO()):
            assert main(["export", str(self.cell), "--out", str(self.directory / "all.csv")]) == 0

    def is_intact(self, version):
        with (self.directory / "all.csv").open(encoding="utf-8-sig", newline="") as file:
            return [len(row["text"]) for row in csv.DictReader(file)] == [999] * 5 * BATCH_SIZE


WRITERS = {
    "journal": JournalWriter,
    "image": ImageWriter,
    "model": ModelWriter,
    "export": ExportWriter,
}


def kill_writers(directory, disk, controls, options, log_progress):
    rng, context = random.Random(options.seed), multiprocessing.get_context("fork")
    for name, writer_class in WRITERS.items():
        (directory / name).mkdir()
        writer, last_version = writer_class(directory / name), context.RawValue("q", -1)
        torn, mid_write_count = [], 0
        for _ in range(50 * options.kills):
            process = context.Process(target=_write_repeatedly, args=(writer, last_version))
            process.start()
            try:
                before = last_version.value
                wait_until(
                    lambda before=before, last_version=last_version: last_version.value > before
                )
                wait_until(writer.is_writing)
                time.sleep(rng.uniform(0, 0.003))
            finally:
                process.kill()
                process.join()
            mid_write_count += writer.is_writing()
            if not writer.is_intact(last_version.value):
                torn.append(last_version.value)
            for temporary_path in writer.directory.rglob(".*.part"):
                temporary_path.unlink()
            if mid_write_count == options.kills:
                break
        assert mid_write_count == options.kills, (
            f"only {mid_write_count} kills fell within a {name} write"
        )
        yield expect_none(f"Torn writes after a kill: {name}", torn, mid_write_count)


def _write_repeatedly(writer, last_version):
    tqdm.set_lock(threading.RLock())  # A killed fork may hold the default, shared lock.
    for version in itertools.islice(itertools.count(last_version.value + 1), 10_000):
        writer.write_version(version)
        last_version.value = version
