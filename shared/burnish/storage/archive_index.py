"""The archive index: a SQLite database that locates archived results, and holds archived parts.

It is derived from the archive files, and can be rebuilt from them.
"""

import json
import sqlite3
from collections.abc import Iterator
from compression import zstd
from contextlib import closing
from pathlib import Path

import xxhash

from burnish.storage.archive_file import (
    ArchiveError,
    ArchiveName,
    Block,
    compute_checksum,
    iter_blocks,
    list_archive_names,
)
from burnish.storage.schema import PART_COLUMNS, PART_INDEXES, format_uri, translate_errors

ARCHIVE_DIRECTORY = "archive"
INDEX_FILE = "index.sqlite"

# `keys` maps the hash of an id to the `first_row` of each block that has it. `part_rows` has a
# part's first result in each block. `parts.history` is compressed with `dictionary`.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE files (
    first_row INTEGER PRIMARY KEY, last_row, name, size_bytes, sha256, result_count, max_time_ms
);
CREATE TABLE blocks (
    first_row INTEGER PRIMARY KEY, last_row, name, crc, min_time_ms, max_time_ms
);
CREATE TABLE kinds (kind, block, PRIMARY KEY (kind, block)) WITHOUT ROWID;
CREATE TABLE keys (hash, block, PRIMARY KEY (hash, block)) WITHOUT ROWID;
CREATE TABLE part_rows (part, block, row, time_ms, PRIMARY KEY (part, block)) WITHOUT ROWID;
CREATE TABLE dictionary (content);
CREATE TABLE parts ({PART_COLUMNS});
{PART_INDEXES}
COMMIT;
"""
_DICTIONARY_SAMPLE_COUNT = 20


def hash_key(key: str) -> int:
    """Return a signed 64-bit hash. A collision only costs the reading of one more block."""
    return xxhash.xxh3_64_intdigest(key.encode()) - 2**63


def get_input_key(result_id: str) -> str:
    """Return the input id from which a result's id is derived, as `INPUT.KIND.INDEX.REVISION`."""
    return result_id.rsplit(".", 3)[0]


def read_dictionary(database: sqlite3.Connection) -> zstd.ZstdDict:
    [(content,)] = database.execute("SELECT content FROM dictionary")
    return zstd.ZstdDict(content, is_raw=True)


def open_index(path: Path) -> sqlite3.Connection:
    """Open an existing index for writing."""
    index = sqlite3.connect(format_uri(path, "rw"), uri=True)
    index.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4000000")
    return index


def build_index(directory: Path, archived_row: int) -> int:
    """Replace the index with one built from the files, and return their number.

    They must cover every row up to `archived_row`, since a missing file could hide a failed part.
    """
    # An expired file sorts after the original that it replaces.
    names = list({name.first_row: name for name in list_archive_names(directory)}.values())
    next_rows = [1, *(name.last_row + 1 for name in names)]
    first_rows = [*(name.first_row for name in names), archived_row + 1]
    for next_row, first_row in zip(next_rows, first_rows, strict=True):
        if next_row < first_row:
            raise ArchiveError(
                f"{directory}: no archive has rows {next_row} to {first_row - 1}. "
                "Copy the missing files from a backup."
            )
    path = directory / ".index.part"
    _delete_database(path)
    with translate_errors(path), closing(sqlite3.connect(path)) as index:
        index.executescript(_SCHEMA)
        for name in names:
            with index:
                register_file(index, directory, name)
    _delete_database(directory / INDEX_FILE)
    path.replace(directory / INDEX_FILE)
    return len(names)


def register_file(index: sqlite3.Connection, directory: Path, name: ArchiveName) -> None:
    """Add a file, as read back from the disk, inside the caller's transaction."""
    path, result_count, end_times = directory / str(name), 0, []
    keys: list[tuple[int, int]] = []
    for block, crc in iter_blocks(path):
        _register_parts(index, block)
        if not block.results:
            continue
        times = [result[2] for result in block.results]
        result_count += len(times)
        end_times.append(max(times))
        index.execute(
            "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)",
            (block.first_row, block.last_row, path.name, crc, min(times), max(times)),
        )
        kinds = {(result[3], block.first_row) for result in block.results}
        index.executemany("INSERT INTO kinds VALUES (?, ?)", kinds)
        index.executemany(
            "INSERT OR IGNORE INTO part_rows VALUES (?, ?, ?, ?)",
            (
                (part, block.first_row, row, time_ms)
                for row, _, time_ms, _, part, *_ in block.results
                if part is not None
            ),
        )
        keys += ((hash_key(key), block.first_row) for key in set(_iter_keys(block)))
    index.execute(
        "INSERT OR IGNORE INTO keys SELECT value ->> 0, value ->> 1 FROM json_each(?)",
        [json.dumps(sorted(keys))],
    )
    index.execute(
        "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            *(name.first_row, name.last_row, path.name, path.stat().st_size),
            *(compute_checksum(path), result_count, max(end_times, default=None)),
        ),
    )


def _register_parts(index: sqlite3.Connection, block: Block) -> None:
    if not block.parts:
        return
    sample = "".join(part[-1] for part in block.parts[:_DICTIONARY_SAMPLE_COUNT]).encode()
    index.execute(
        "INSERT INTO dictionary SELECT ? WHERE NOT EXISTS (SELECT 1 FROM dictionary)",
        [sample[:32_768]],
    )
    compressor = zstd.ZstdCompressor(
        options={zstd.CompressionParameter.checksum_flag: 1},
        zstd_dict=read_dictionary(index).as_digested_dict,
    )
    index.executemany(
        f"REPLACE INTO parts VALUES ({', '.join('?' * len(block.parts[0]))})",
        (
            (*columns, compressor.compress(history.encode(), compressor.FLUSH_FRAME))
            for *columns, history in block.parts
        ),
    )


def _iter_keys(block: Block) -> Iterator[str]:
    for _, result_id, _, _, _, input_id, _ in block.results:
        if input_id:
            yield input_id
        if get_input_key(result_id) != input_id:
            yield result_id
    yield from (input_id for (input_id,) in block.lost)


def _delete_database(path: Path) -> None:
    for suffix in "", "-wal", "-shm":
        path.with_name(path.name + suffix).unlink(missing_ok=True)
