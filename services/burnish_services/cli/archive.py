"""`burnish archive`: list, verify and repair the archives of old results."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import get_utc_now
from burnish.runtime.locks import lock_directory
from burnish.storage.archive_file import ArchiveError
from burnish.storage.archive_index import build_index
from burnish.storage.archiver import (
    ArchiveFile,
    Archiver,
    hold_archive_lock,
    list_archives,
    verify_archive,
)
from burnish.storage.journal import Journal
from burnish.storage.retention_clock import read_retention_time
from burnish_services.cli.cell_options import add_cell_argument
from burnish_services.cli.output import Row, enable_subcommands, print_rows, warn

_COLUMNS = ["file", "results", "newest", "size_mb"]


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    handlers = {"list": run_list, "verify": run_verify, "run": run_now, "reindex": run_reindex}
    for name, handler in handlers.items():
        add_cell_argument(add_subcommand(name, handler))
    add_cell_argument(discard := add_subcommand("discard", run_discard))
    discard.add_argument("file", metavar="FILE", help="the archive's name, as `verify` prints it")


def run_list(arguments: argparse.Namespace) -> None:
    """list the archive files"""
    with Journal(read_cell(arguments.cell).state) as journal:
        if not (files := list_archives(journal)):
            warn("No results have been archived.")
    print_rows(map(_to_row, files), arguments.json, _COLUMNS)


def run_verify(arguments: argparse.Namespace) -> int:
    """check every archive's checksum; the exit status is 1 if one is missing or damaged"""
    damaged_count = 0
    with Journal(read_cell(arguments.cell).state) as journal:
        for file in (files := list_archives(journal)):
            try:
                verify_archive(journal.archive.directory, file)
            except ArchiveError as error:
                damaged_count += 1
                warn(str(error))
    print_rows([{"archives": len(files), "damaged": damaged_count}], arguments.json)
    return int(damaged_count > 0)


def run_now(arguments: argparse.Namespace) -> None:
    """archive what is due, as the recorder does, then shrink the journal's file"""
    with _open_archiver(arguments.cell) as (journal, archiver):
        written_count = 0
        while archiver.archive_next(get_utc_now()):
            written_count += 1
        retention_time = read_retention_time(journal.path.parent, get_utc_now())
        expired_count = archiver.delete_expired(retention_time)
        archiver.compact_journal()
        journal_mb = journal.get_used_bytes() / 1e6
    row = {"written": written_count, "expired": expired_count, "journal_mb": journal_mb}
    print_rows([row], arguments.json)


def run_reindex(arguments: argparse.Namespace) -> None:
    """rebuild the archive index from the archive files, with the cell stopped"""
    state = read_cell(arguments.cell).state
    with Journal(state) as journal, hold_archive_lock(state):
        if (archived_row := journal.archive.get_archived_row()) is None:
            raise BurnishError(f"{journal.path} has no archives")
        message = "the recorder is running. Stop the cell first."
        descriptor = lock_directory(state / "claims" / "recorder", message)
        try:
            file_count = build_index(journal.archive.directory, archived_row)
        finally:
            os.close(descriptor)
    print_rows([{"archives": file_count}], arguments.json)


def run_discard(arguments: argparse.Namespace) -> None:
    """give up the results of a missing or damaged archive; its failed parts stay failed"""
    with _open_archiver(arguments.cell) as (journal, archiver):
        name = Path(arguments.file).name
        if not (files := [file for file in list_archives(journal) if file.name == name]):
            raise BurnishError(f"no archive is named {name!r}. See `burnish archive list`.")
        try:
            verify_archive(journal.archive.directory, files[0])
        except ArchiveError:
            archiver.expire_files(files)
        else:
            raise BurnishError(f"{name} is intact. To delete results, set recorder.retention_days.")
    print_rows(map(_to_row, files), arguments.json, _COLUMNS)


@contextmanager
def _open_archiver(cell_file: str) -> Iterator[tuple[Journal, Archiver]]:
    cell = read_cell(cell_file)
    Journal(cell.state).close()  # Raises if nothing has been recorded.
    with hold_archive_lock(cell.state), Journal(cell.state, writable=True) as journal:
        yield journal, Archiver(journal, cell.recorder, is_forwarding=bool(cell.influxdb))


def _to_row(file: ArchiveFile) -> Row:
    newest = (
        None if file.max_time_ms is None else datetime.fromtimestamp(file.max_time_ms / 1e3, UTC)
    )
    return {
        "file": file.name,
        "results": file.result_count,
        "newest": newest and newest.isoformat(timespec="seconds"),
        "size_mb": file.size_bytes / 1e6,
        "sha256": file.sha256,
    }
