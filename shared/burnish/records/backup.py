"""Online backup of a cell to one zip file, and a restore that never overwrites a file."""

import hashlib
import json
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from burnish import __version__
from burnish.config.cell import Cell, read_cell
from burnish.config.version import get_named_files
from burnish.errors import BurnishError, WarningHandler, refuse_newer_format
from burnish.files.atomic import write_atomically
from burnish.files.rows import log_warning
from burnish.messages.base import get_utc_now
from burnish.records.training_files import iter_training_files
from burnish.redaction import has_credentials
from burnish.storage.archive_index import ARCHIVE_DIRECTORY, INDEX_FILE
from burnish.storage.archiver import hold_archive_lock, list_archives, verify_archive
from burnish.storage.job_results import PENDING_RESULTS_FILE, RESULT_IMPORT_DIRECTORY
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.storage.key_value_file import KeyValueFile

FORMAT_VERSION = 1
MOUNT_MARKER_FILE = "backup_mount.txt"

_MANIFEST, _CELL_FILE = "backup.json", "cell.toml"
_INDEX = f"{ARCHIVE_DIRECTORY}/{INDEX_FILE}"
# The databases and the archives that they refer to are copied as one snapshot.
_TRANSIENT = (
    JOURNAL_FILE,
    f"{ARCHIVE_DIRECTORY}/",
    "disk_usage.json",
    MOUNT_MARKER_FILE,
    "claims/",
    "logs/",
    "suspects/",
    PENDING_RESULTS_FILE,
    "plc-gateway.",  # It would repeat results that the PLC has since acknowledged.
)
_PRUNABLE = ("images/passed/", "images/other/")
# These mark inputs and jobs as recorded, so they must not be newer than the journal's copy.
_COPIED_BEFORE_JOURNAL = ("inputs/", f"{RESULT_IMPORT_DIRECTORY}/")


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    burnish: str = __version__
    cell: str
    taken_at: str
    results: int
    files: int


def back_up(
    cell_file: Path,
    out: Path,
    *,
    images: bool = True,
    warn: WarningHandler = log_warning,
) -> Manifest:
    """Archive the cell file, the files that it names and the state directory, without secrets.

    The cell may be running. Models and images are copied after the journal, so the archive holds
    every one that the journal's copy refers to. So it does the label tables that retraining
    reads, with their images.

    Parameters
    ----------
    cell_file : Path
        The cell's TOML file.
    out : Path
        The zip file to create. It must not exist, nor lie in the state directory.
    images : bool, default True
        If False, only the images of gauged parts and of label tables are included.
    warn : callable, optional
        Receives a warning for each training file that is missing.
    """
    cell = read_cell(cell_file)
    if out.exists():
        raise BurnishError(f"{out}: the file already exists. Choose another output path.")
    if out.resolve().is_relative_to(cell.state.resolve()):
        raise BurnishError(
            f"{out} is inside the state directory {cell.state}. Choose a path outside it."
        )
    with (
        write_atomically(out) as file,
        zipfile.ZipFile(file, "w", strict_timestamps=False) as archive,
    ):
        os.fchmod(file.fileno(), 0o600)  # A camera's URL may contain its password.
        archive.comment = read_journal_id(cell)

        names: set[str] = set()

        def add_file(source: Path | str, name: str) -> None:
            if name in names:
                return
            names.add(name)
            # Images compress poorly, and there may be gigabytes of them.
            is_image = name.startswith(("state/images/", "state/training/"))
            compression = zipfile.ZIP_STORED if is_image else zipfile.ZIP_DEFLATED
            with suppress(FileNotFoundError):  # Pruned meanwhile, or not yet created.
                if isinstance(source, str):
                    archive.writestr(name, source)
                else:
                    archive.write(source, name, compression)

        for name in _iter_state_files(cell):
            if name.startswith(_COPIED_BEFORE_JOURNAL):
                add_file(cell.state / name, f"state/{name}")
        with closing(KeyValueFile(cell.state / PENDING_RESULTS_FILE)) as pending_results:
            for job_id, payload in pending_results.read_all().items():
                add_file(payload.decode(), f"state/{RESULT_IMPORT_DIRECTORY}/{job_id}.json")
        taken_at, result_count = get_utc_now().isoformat(), _add_journal(archive, cell, out.parent)
        add_file(cell_file, _CELL_FILE)
        for key, path in get_named_files(cell).items():
            add_file(path, f"files/{key}")
        for name, source in iter_training_files(cell, warn):
            add_file(source, f"state/{name}")
        for name in _iter_state_files(cell):
            if not name.startswith(_COPIED_BEFORE_JOURNAL + _PRUNABLE * (not images)):
                add_file(cell.state / name, f"state/{name}")
        file_count = len(archive.infolist())
        manifest = Manifest(
            cell=cell.name, taken_at=taken_at, results=result_count, files=file_count
        )
        archive.writestr(_MANIFEST, manifest.model_dump_json())
    return manifest


def restore(backup: Path, cell_file: Path) -> tuple[Manifest, list[Path]]:
    """Extract `backup` into the cell at `cell_file`, which must have no journal.

    The cell file is extracted too if it does not exist. No file is overwritten. The journal is
    written last, so an interrupted restore can be repeated.

    Returns
    -------
    manifest : Manifest
    differing_paths : list of Path
        Existing files whose content differs from the backup's.
    """
    with _open_backup(backup) as (archive, manifest):
        differing_paths = _extract_member(archive, _CELL_FILE, cell_file)
        cell = read_cell(cell_file)
        if cell.name != manifest.cell:
            raise BurnishError(
                f"{backup} is a backup of cell {manifest.cell!r}, "
                f"but {cell_file} describes cell {cell.name!r}"
            )
        _require_no_journal(cell)
        _require_no_other_archives(archive, cell)
        for name, path in _iter_destinations(archive, cell):
            if path.name == JOURNAL_FILE:
                _require_no_journal(cell)
            differing_paths += _extract_member(archive, name, path)
    return manifest, differing_paths


def verify_backup(backup: Path, work_directory: Path | None = None) -> Manifest:
    """Return the manifest of `backup`, or raise `BurnishError` unless it would restore whole.

    Checks every member's CRC, the databases' structure, the number of results and each archive's
    checksum. The databases are extracted under `work_directory`, by default the system's
    temporary directory.
    """
    with (
        _open_backup(backup) as (archive, manifest),
        tempfile.TemporaryDirectory(".part", ".", work_directory) as directory,
    ):
        names, result_count = archive.namelist(), 0
        if len(names) - 1 != manifest.files:
            raise zipfile.BadZipFile
        for name in {f"state/{JOURNAL_FILE}", f"state/{_INDEX}"}.intersection(names):
            archive.extract(name, directory)
        if f"state/{JOURNAL_FILE}" in names:
            with Journal(Path(directory) / "state") as journal:
                result_count = journal.count_results()
                for file in list_archives(journal):
                    with archive.open(f"state/{ARCHIVE_DIRECTORY}/{file.name}") as member:
                        digest = hashlib.file_digest(member, "sha256")  # type: ignore[call-overload]
                    if digest.hexdigest() != file.sha256:
                        raise BurnishError(f"{backup}: the archive {file.name} is damaged")
                if damage := journal.find_damage():
                    raise BurnishError(f"{backup}: its journal is damaged: {damage}")
    if result_count != manifest.results:
        raise BurnishError(f"{backup} has {result_count} results, expected {manifest.results}")
    return manifest


def read_journal_id(cell: Cell) -> bytes:
    """Return the id of the journal's first settings record, which is a backup's ZIP comment."""
    if (cell.state / JOURNAL_FILE).exists():
        with Journal(cell.state) as journal:
            for entry in journal.iter_entries(kind="settings", limit=1):
                return str(entry.fields["id"]).encode()
    return b""


@contextmanager
def _open_backup(backup: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    try:
        with zipfile.ZipFile(backup) as archive:
            yield archive, _validate_archive(archive, backup)
    except OSError as error:
        raise BurnishError(f"{error.filename or backup}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, EOFError) as error:
        raise BurnishError(
            f"{backup}: not a valid Burnish backup. It may be truncated or corrupt."
        ) from error


def _iter_state_files(cell: Cell) -> Iterator[str]:
    for directory, subdirectories, files in os.walk(cell.state):
        # An image moves only from `passed` to `other` to `gauged`, so this order misses none.
        subdirectories.sort(reverse=True)
        for path in (Path(directory) / file for file in sorted(files)):
            name = path.relative_to(cell.state).as_posix()
            is_transient = name.startswith(_TRANSIENT) or path.suffix == ".part"
            if path.is_file() and not (is_transient or path.is_relative_to(cell.secrets)):
                yield name


def _add_journal(archive: zipfile.ZipFile, cell: Cell, output_directory: Path) -> int:
    if not (cell.state / JOURNAL_FILE).exists():
        return 0
    with (
        hold_archive_lock(cell.state),
        Journal(cell.state) as journal,
        tempfile.TemporaryDirectory(".part", ".", output_directory) as temporary_directory,
    ):
        for file in list_archives(journal):
            verify_archive(journal.archive.directory, file)
            name = f"{ARCHIVE_DIRECTORY}/{file.name}"
            archive.write(cell.state / name, f"state/{name}")
        copy_directory = Path(temporary_directory)
        names = journal.copy_databases(copy_directory)
        for name in names:
            archive.write(copy_directory / name, f"state/{name}", zipfile.ZIP_DEFLATED, 1)
        with Journal(copy_directory) as copy:
            return copy.count_results()


def _validate_archive(archive: zipfile.ZipFile, backup: Path) -> Manifest:
    fields = json.loads(archive.read(_MANIFEST))
    refuse_newer_format(backup, "backup", fields["format_version"], FORMAT_VERSION)
    if archive.testzip() or any(".." in PurePosixPath(name).parts for name in archive.namelist()):
        raise zipfile.BadZipFile
    return Manifest.model_validate(fields)


def _require_no_journal(cell: Cell) -> None:
    if any(cell.state.glob(f"{JOURNAL_FILE}*")):
        raise BurnishError(
            f"{cell.state} has a journal, which a restore never replaces. Stop the cell and "
            "move that directory, or restore into another directory."
        )


def _require_no_other_archives(archive: zipfile.ZipFile, cell: Cell) -> None:
    """Another journal's archives would be taken for this one's. An interrupted restore's match."""
    checksums = {member.filename: member.CRC for member in archive.infolist()}
    for path in (cell.state / ARCHIVE_DIRECTORY).glob("[!.]*"):
        if checksums.get(f"state/{ARCHIVE_DIRECTORY}/{path.name}") != _compute_crc(path):
            raise BurnishError(
                f"{path.parent} has archives that are not the backup's. Move that directory."
            )


def _compute_crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            crc = zlib.crc32(chunk, crc)
    return crc


def _iter_destinations(archive: zipfile.ZipFile, cell: Cell) -> Iterator[tuple[str, Path]]:
    paths_by_key = get_named_files(cell)
    for name in sorted(archive.namelist(), key=lambda name: name == f"state/{JOURNAL_FILE}"):
        top, *components = PurePosixPath(name).parts
        if top == "state":
            yield name, cell.state.joinpath(*components)
        elif top == "files" and (path := paths_by_key.get("/".join(components))):
            yield name, path


def _extract_member(archive: zipfile.ZipFile, name: str, path: Path) -> list[Path]:
    """Extract the member unless `path` exists. Return `[path]` if it exists and differs."""
    if path.exists():
        return [path] if _compute_crc(path) != archive.getinfo(name).CRC else []
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as file, archive.open(name) as member:
        if name == _CELL_FILE and has_credentials(archive.read(name).decode(errors="replace")):
            os.fchmod(file.fileno(), 0o600)
        shutil.copyfileobj(member, file, 1 << 20)
    return []
