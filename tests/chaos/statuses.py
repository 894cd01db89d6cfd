"""Checks the stored status of each part against one recomputed from the journal's results."""

import sqlite3
from contextlib import closing

from burnish.storage.influx import InfluxClient
from burnish.storage.part_indexer import PartIndexer
from burnish.storage.schema import SCHEMA

_PARTS = "SELECT part, status, sequence, history FROM parts"


def find_wrong_statuses(records):
    """Yield the parts whose row in the journal, or whose status in InfluxDB, is not as expected."""
    cell = records.cell
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SCHEMA)
        rows = cell.query_rows("SELECT * FROM results")
        database.executemany("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        PartIndexer(database).index_rows()
        expected = set(database.execute(_PARTS))
    yield from {f"{cell.name} {row[0]}" for row in expected ^ set(cell.query_rows(_PARTS))}

    points = InfluxClient(cell.cell).run_query(
        f"SELECT * FROM part_status WHERE cell = '{cell.name}'"
    )
    forwarded = {(point["part"], point["status"]) for point in points}
    for part, status in forwarded ^ {row[:2] for row in expected if row[1]}:
        yield f"{cell.name} {part} as {status} in InfluxDB"
