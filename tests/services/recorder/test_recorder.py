import pytest

from burnish.config.cell import read_cell
from burnish.messages.base import Result, get_utc_now
from burnish.messages.profile import SectionMeasured
from burnish.messages.records import Recorded, ResultBatch
from burnish.storage.influx import InfluxClient
from burnish_services.in_process import running
from tools.testbed.cells import (
    count_unforwarded,
    query_forwarded_readings,
    read_results,
    wait_until,
    write_cell,
)

pytestmark = pytest.mark.integration

SPECIAL_TEXT = '<script>"; DROP, =1+1 \\'


class Reading(Result):
    topic = "result/reading"
    value: int | float | str = 1
    parts: dict[str, float] | None = None


@pytest.fixture
def cell(tmp_path, influxd):
    return read_cell(write_cell(tmp_path, 'name = "a"\n[services]\nrecorder = 1', influxd))


def test_simultaneous_results_are_distinct_and_duplicates_are_dropped(cell):
    time = get_utc_now()
    results = [SectionMeasured(input_id="in", index=n, time=time, points=n) for n in range(50)]
    with running(cell) as client, client.subscribe_to(Recorded) as receipts:
        for _ in range(2):
            client.send(ResultBatch(results=results))
            assert receipts.get(30).ids == ["in"]
        wait_until(lambda: count_unforwarded(cell) == (0, 0))
        rows = InfluxClient(cell).run_query("SELECT points FROM section")
        assert sorted(row["points"] for row in rows) == list(range(50))
    assert len(read_results(cell, kind="section")) == 50


def test_special_characters_are_preserved(cell):
    with running(cell) as client:
        client.record(
            Reading(part=SPECIAL_TEXT, recipe="a b,c=\n\\", parts={SPECIAL_TEXT: 2}, value=0.5)
        )
        (row,) = query_forwarded_readings(cell)
    assert row["part"] == SPECIAL_TEXT and row["value"] == 0.5 and row["cell"] == "a"


def test_results_are_forwarded_after_outage_and_restart(cell, influxd):
    influxd.kill()
    with running(cell) as client:
        for value in range(5):
            client.record(Reading(value=value))
        assert "InfluxDB" in wait_until(lambda: client.services["recorder"].problem)
    influxd.start()
    with running(cell):
        assert [row["value"] for row in query_forwarded_readings(cell)] == [0, 1, 2, 3, 4]


def test_rejected_point_does_not_block_others(cell):
    with running(cell) as client:
        client.record(Reading(value=0))
        query_forwarded_readings(cell)
        for value in (1, 2, "text", 3):
            client.record(Reading(value=value))
        assert sorted(row["value"] for row in query_forwarded_readings(cell, rejected_count=1)) == [
            0,
            1,
            2,
            3,
        ]


def test_heartbeats_are_written_to_influxdb(cell):
    query = "SELECT last(disk_free_mb) FROM status GROUP BY service"
    with running(cell):
        wait_until(
            lambda: count_unforwarded(cell) == (0, 0)
        )  # The first write creates the database.
        (row,) = wait_until(lambda: InfluxClient(cell).run_query(query))
    assert row["service"] == "recorder" and row["last"] > 0
