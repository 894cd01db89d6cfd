"""The journal's tables, and the migration between its formats."""

import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

FORMAT_VERSION = 3

# An SQL expression: the part id in `{}`, without ASCII case or white space.
PART_KEY = "lower(replace(trim({}, char(9, 10, 13, 32, 160)), ' ', ''))"

# An SQL expression: `to_stamp_ns` of a row of `results`.
STAMP_NS = "time_ms * 1000000 + row % 1000000"

# Shared by the journal and the archive index.
PART_COLUMNS = """
    sequence INTEGER PRIMARY KEY,
    part TEXT NOT NULL UNIQUE,
    status TEXT,
    lot TEXT,
    time_ms INTEGER,
    run_row INTEGER,
    recipe TEXT,
    search_key TEXT,
    awaits_gauge INTEGER,
    history TEXT NOT NULL
"""
PART_INDEXES = f"""
CREATE INDEX parts_by_time ON parts (time_ms, run_row, status, recipe, search_key)
    WHERE status IS NOT NULL;
CREATE INDEX parts_by_status ON parts (status, time_ms, run_row);
CREATE INDEX parts_by_lot ON parts (lot, time_ms, run_row, status) WHERE lot IS NOT NULL;
CREATE INDEX parts_by_recipe ON parts (recipe, time_ms, run_row, status) WHERE recipe IS NOT NULL;
CREATE INDEX parts_awaiting_gauge ON parts (time_ms, run_row, status) WHERE awaits_gauge = 1;
CREATE INDEX failed_parts_by_key ON parts (status, {PART_KEY.format("part")})
    WHERE status = 'fail';
"""

# Format 2 adds `parts` and `cursors`, both derived from `results`, which it leaves unchanged.
# Format 3 adds the columns of `parts` for filters, and rebuilds it with the same sequences.
# A cursor is the last row of `results` that a consumer has processed. `parts` is filled from
# cursor 0 in later transactions, so an interrupted migration resumes. MQTT gets no past status.
# Only format 3 can have archives, so a later migration must not rebuild `parts` from `results`.
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS results (
    row INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    time_ms INTEGER NOT NULL,
    kind TEXT NOT NULL,
    part TEXT,
    input_id TEXT,
    body TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_kind ON results (kind);
CREATE INDEX IF NOT EXISTS by_part ON results (part) WHERE part IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_input ON results (input_id) WHERE input_id IS NOT NULL;
CREATE TABLE IF NOT EXISTS lost (input_id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unsent (row INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS rejected (row INTEGER PRIMARY KEY, reason TEXT NOT NULL);

DROP TABLE IF EXISTS parts;
CREATE TABLE parts ({PART_COLUMNS});
{PART_INDEXES}
CREATE TABLE IF NOT EXISTS cursors (name TEXT PRIMARY KEY, row INTEGER NOT NULL) WITHOUT ROWID;
REPLACE INTO cursors VALUES ('parts', 0);
INSERT OR IGNORE INTO cursors VALUES
    ('influxdb', 0), ('mqtt', (SELECT coalesce(max(row), 0) FROM results));
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Raise SQLite's errors as a `BurnishError` that names the journal."""
    try:
        yield
    except sqlite3.Error as error:
        raise BurnishError(f"{path}: {error}", ReasonCode.STORAGE_FAULT) from error


def format_uri(path: Path, mode: str) -> str:
    """Return SQLite's URI for `path` and an access `mode`. `Path.as_uri` imports an HTTP client."""
    return f"file://{quote(bytes(path.resolve()))}?mode={mode}"


def to_search_key(text: str) -> str:
    """Fold case and Unicode variants. SQLite's own functions fold only ASCII."""
    return unicodedata.normalize("NFKC", text).casefold()


def to_stamp_ns(time_ms: int, row: int) -> int:
    """InfluxDB merges points of equal time, so the row makes each timestamp unique."""
    return time_ms * 1_000_000 + row % 1_000_000


def to_milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1000)
