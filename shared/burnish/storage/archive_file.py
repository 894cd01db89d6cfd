"""An archive file: a ZIP of Zstandard-compressed SQLite databases, one for each block of rows."""

import hashlib
import re
import sqlite3
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from compression.zstd import ZstdError
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.reasons import ReasonCode
from burnish.storage.schema import PART_COLUMNS

Row = tuple[Any, ...]

_FILE_NAME = re.compile(r"(\d{12})-(\d{12})(\.expired)?\.zip")
_COMPRESSION_LEVEL = 6
_BLOCK_SCHEMA = f"""
PRAGMA page_size = 16384;
CREATE TABLE results (row INTEGER PRIMARY KEY, id, time_ms, kind, part, input_id, body);
CREATE TABLE parts ({PART_COLUMNS});
CREATE TABLE lost (input_id);
"""


class ArchiveError(BurnishError):
    """An archive file or the archive index is missing or damaged."""

    code = ReasonCode.STORAGE_FAULT


class Block(NamedTuple):
    """The rows of the journal's tables that move together.

    `parts` are those whose last record is in the block, and `lost` the inputs of its gaps.
    """

    first_row: int
    last_row: int
    results: Sequence[Row] = ()
    parts: Sequence[Row] = ()
    lost: Sequence[Row] = ()


class ArchiveName(NamedTuple):
    """The rows that a file covers. An expired file has only the histories of failed parts."""

    first_row: int
    last_row: int
    is_expired: bool = False

    def __str__(self) -> str:
        return f"{self.first_row:012}-{self.last_row:012}{'.expired' * self.is_expired}.zip"


def parse_archive_name(file_name: str) -> ArchiveName | None:
    match = _FILE_NAME.fullmatch(file_name)
    return ArchiveName(int(match[1]), int(match[2]), bool(match[3])) if match else None


def list_archive_names(directory: Path) -> list[ArchiveName]:
    return sorted(filter(None, (parse_archive_name(path.name) for path in directory.glob("*.zip"))))


def format_member_name(first_row: int, last_row: int) -> str:
    return f"{first_row:012}-{last_row:012}.sqlite"


def write_archive(path: Path, blocks: Iterable[Block]) -> None:
    with (
        write_atomically(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_ZSTANDARD, True, _COMPRESSION_LEVEL) as archive,
    ):
        for block in blocks:
            with closing(sqlite3.connect(":memory:")) as database:
                database.executescript(_BLOCK_SCHEMA)
                for table in "results", "parts", "lost":
                    if rows := getattr(block, table):
                        placeholders = ", ".join("?" * len(rows[0]))
                        database.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)
                database.commit()
                archive.writestr(format_member_name(*block[:2]), database.serialize())


@contextmanager
def translate_damage(path: Path) -> Iterator[None]:
    """Raise the errors of reading the archive at `path` as an `ArchiveError`."""
    remedy = "Copy it from a backup, or give up its results with `burnish archive discard`."
    try:
        yield
    except FileNotFoundError as error:
        raise ArchiveError(f"{path}: the archive is missing. {remedy}") from error
    except (
        *(OSError, zipfile.BadZipFile, ZstdError),
        *(KeyError, EOFError, ValueError, RuntimeError),
    ) as error:
        raise ArchiveError(f"{path}: the archive is damaged ({error}). {remedy}") from error


def iter_blocks(path: Path) -> Iterator[tuple[Block, int]]:
    """Yield each block of the file with its CRC-32, which is verified."""
    with translate_damage(path), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with closing(sqlite3.connect(":memory:")) as database:
                database.deserialize(archive.read(member))
                tables = [
                    database.execute(f"SELECT * FROM {table}").fetchall()
                    for table in ("results", "parts", "lost")
                ]
            first_row, last_row = map(int, member.filename.removesuffix(".sqlite").split("-"))
            yield Block(first_row, last_row, *tables), member.CRC


def compute_checksum(path: Path) -> str:
    with translate_damage(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
