"""Regression tests for lost results, lost images and a blocked recorder."""

import json

import numpy as np
import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.base import Result
from burnish.messages.records import AnyResult, Recorded
from burnish.runtime import arrays
from burnish.runtime.arrays import ArrayFetchTimeoutError, ArrayServer
from burnish.runtime.bus import Packet
from burnish.storage.images import find_stored_array, read_stored_array
from burnish.storage.journal import Journal
from burnish_services.in_process import running
from tests.chaos.proxy import InfluxProxy
from tools.testbed.cells import (
    count_unforwarded,
    query_forwarded_readings,
    read_results,
    wait_until,
    write_cell,
)

pytestmark = pytest.mark.integration

CELL = 'name = "a"\n[services]\nrecorder = 1'


@pytest.fixture
def cell(tmp_path):
    return read_cell(write_cell(tmp_path, CELL))


@pytest.mark.parametrize("status", [200, 400])
def test_results_stay_unsent_if_server_does_not_store_them(tmp_path, influxd, status):
    with InfluxProxy(influxd) as proxy:
        cell, proxy.status = read_cell(write_cell(tmp_path, CELL, proxy)), status
        with running(cell) as client:
            client.record(AnyResult(kind="reading"))
            rejected_before = proxy.rejected_count
            wait_until(
                lambda: (
                    proxy.rejected_count > rejected_before + 2 or count_unforwarded(cell)[0] == 0
                )
            )
            proxy.status = None
            assert len(query_forwarded_readings(cell)) == 1


def test_rejected_point_is_retried_at_next_start(tmp_path, influxd):
    cell = read_cell(write_cell(tmp_path, CELL, influxd))
    with Journal(cell.state, writable=True) as journal:
        journal.commit([AnyResult(kind="reading")])
        journal.forwarding.mark_sent(
            journal.forwarding.list_unsent(1), {1: "the retention policy was too short"}
        )
    with running(cell):
        assert len(query_forwarded_readings(cell)) == 1


def test_oversized_integer_does_not_block_forwarding(tmp_path, influxd):
    cell = read_cell(write_cell(tmp_path, CELL, influxd))
    with running(cell) as client:
        client.record(AnyResult(kind="reading", value=10**400))
        assert len(query_forwarded_readings(cell)) == 1


def test_malformed_gap_does_not_block_other_results(cell):
    with running(cell) as client, client.subscribe_to(Recorded) as receipts:
        with client.hub.lock:  # So that they share one commit.
            for fields in [{"kind": "gap"}, {"kind": "reading", "id": "valid"}] * 50:
                client.bus.publish(Packet(f"result/{fields['kind']}", json.dumps(fields).encode()))
        assert receipts.get(30).ids == ["valid"]


def test_image_is_stored_after_fetch_timeout(cell, monkeypatch):
    fetch, timeouts = arrays.ArrayFetcher.fetch, [ArrayFetchTimeoutError("frozen")]

    def fetch_after_timeout(fetcher, ref):
        if timeouts:
            raise timeouts.pop()
        return fetch(fetcher, ref)

    monkeypatch.setattr(arrays.ArrayFetcher, "fetch", fetch_after_timeout)
    array_server = ArrayServer(cell, "camera")
    with running(cell) as client:
        client.record(Result(input_id="in", array=array_server.put("in", np.eye(3))), timeout_s=60)
    array_server.close()
    assert find_stored_array(cell.state, "in") and len(read_results(cell, input_id="in")) == 1


def test_non_image_array_is_stored_and_confirmed(cell):
    array_server = ArrayServer(cell, "camera")
    with running(cell) as client:
        array_ref = array_server.put("odd", np.zeros((4, 4, 2), np.uint8))
        client.record(Result(input_id="odd", array=array_ref), timeout_s=60)
    array_server.close()
    assert read_stored_array(find_stored_array(cell.state, "odd")).shape == (4, 4, 2)


def test_internal_records_survive_full_disk(cell, monkeypatch):
    commit, faults = Journal.commit, [BurnishError("database or disk is full")]

    def commit_after_fault(journal, results):
        if faults:
            raise faults.pop()
        return commit(journal, results)

    monkeypatch.setattr(Journal, "commit", commit_after_fault)
    with running(cell):
        assert wait_until(lambda: read_results(cell))
