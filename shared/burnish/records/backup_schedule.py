"""Scheduled backups, which are verified before older ones are deleted."""

import shutil
import zipfile
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.files.atomic import sync_directory
from burnish.records.backup import MOUNT_MARKER_FILE, back_up, read_journal_id, verify_backup
from burnish.storage.images import RESERVED_BYTES
from burnish.storage.journal import JOURNAL_FILE

_TIME_FORMAT = "%Y%m%dT%H%M%SZ"
_TIME_PATTERN = f"{'[0-9]' * 8}T{'[0-9]' * 6}Z"


def run_scheduled_backup(cell: Cell, now: datetime) -> Path | None:
    """Write a backup to `recorder.backup_directory` if one is due, and return its path."""
    settings, prefix = cell.recorder, f"{cell.site}-{cell.name}-scheduled-"
    if not (directory := settings.backup_directory) or not cell.source:
        return None
    if not directory.is_dir():  # Creating it could fill the local disk under an absent mount.
        raise BurnishError(f"recorder.backup_directory {directory} is not a directory")
    _require_mount(cell.state, directory)
    previous_paths = sorted(directory.glob(f"{prefix}{_TIME_PATTERN}.zip"))
    for previous_path in previous_paths:
        time = datetime.fromisoformat(previous_path.stem.removeprefix(prefix))
        if timedelta() <= now - time < timedelta(hours=settings.backup_hours):
            return None
    # It gets its name once verified. The next attempt deletes what a crash leaves.
    work_directory = directory / f".{prefix}incomplete"
    shutil.rmtree(work_directory, ignore_errors=True)
    _require_space(cell.state, directory)
    work_directory.mkdir()
    path = directory / f"{prefix}{now.strftime(_TIME_FORMAT)}.zip"
    try:
        back_up(cell.source.path, work_directory / path.name)
        verify_backup(work_directory / path.name, work_directory)
        (work_directory / path.name).replace(path)
    finally:
        shutil.rmtree(work_directory, ignore_errors=True)
    sync_directory(directory)
    # The backups of a lost journal are its only copy, so its replacement's do not displace them.
    journal_id = read_journal_id(cell)
    own_paths = [other for other in previous_paths if _read_comment(other) == journal_id]
    # A backup dated after this one was written before a backward clock step.
    own_paths.sort(key=lambda other: (other < path, other), reverse=True)
    for previous_path in own_paths[settings.backup_count - 1 :]:
        previous_path.unlink()
    return path


def _read_comment(path: Path) -> bytes | None:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment
    return None


def _is_same_disk(first: Path, second: Path) -> bool:
    return first.stat().st_dev == second.stat().st_dev


def _require_mount(state_directory: Path, directory: Path) -> None:
    """Raise if `directory` has been on another file system, but is now on that of the state."""
    marker_path = state_directory / MOUNT_MARKER_FILE
    is_marked = marker_path.exists() and marker_path.read_bytes() == bytes(directory.absolute())
    if not _is_same_disk(state_directory, directory):
        if not is_marked:
            with suppress(OSError):  # A full state disk must not prevent its backup.
                marker_path.write_bytes(bytes(directory.absolute()))
    elif is_marked:
        raise BurnishError(
            f"recorder.backup_directory {directory} is no longer on a separate disk. Mount it, "
            f"or delete {marker_path} if that is intended."
        )


def _require_space(state_directory: Path, directory: Path) -> None:
    """Raise if a backup would fill the journal's disk, which would stop the recording."""
    if not _is_same_disk(state_directory, directory):
        return
    required_bytes = RESERVED_BYTES
    for path in state_directory.rglob("*"):
        with suppress(FileNotFoundError):  # The journal also has a temporary copy.
            required_bytes += path.stat().st_size * (2 if path.name == JOURNAL_FILE else 1)
    if (free_bytes := shutil.disk_usage(directory).free) < required_bytes:
        raise BurnishError(
            f"recorder.backup_directory {directory} is on the journal's disk, which has "
            f"{free_bytes / 1e6:,.0f} MB free, but needs {required_bytes / 1e6:,.0f} MB"
        )
