import errno
import multiprocessing
import os
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.runtime import arrays, shared_memory
from burnish.runtime.arrays import ArrayFetcher, ArrayServer, ArrayUnavailableError
from tools.testbed.servers import find_free_port


@pytest.fixture
def cell(tmp_path):
    listen = f"tcp://127.0.0.1:{find_free_port()}"
    (tmp_path / "arrays").write_text("the cell's key")
    return Cell(name="a", state=tmp_path, secrets=tmp_path, arrays={"listen": listen})


@pytest.fixture
def array_server(cell):
    server = ArrayServer(cell, "test", public=True)
    yield server
    server.close()


def to_remote_reference(ref):
    return ref.model_copy(update={"endpoints": ref.endpoints[1:]})


@pytest.mark.parametrize(
    "array",
    [
        np.arange(60, dtype=np.uint8).reshape(4, 5, 3),
        np.arange(20, dtype=np.uint16).reshape(4, 5)[:, ::2],
        np.array([[1.5, np.nan]]),
        np.empty((0, 2)),
    ],
)
def test_arrays_round_trip_over_ipc_and_tcp(cell, array_server, array):
    ref = array_server.put("a", array)
    for reference in (ref, to_remote_reference(ref)):
        np.testing.assert_array_equal(ArrayFetcher(cell).fetch(reference), array, strict=True)


def test_removed_or_modified_array_is_not_delivered(cell, array_server):
    array = np.zeros(4)
    ref = array_server.put("a", array)
    array[0] = 1
    with pytest.raises(BurnishError, match="changed") as raised:
        ArrayFetcher(cell).fetch(ref)
    assert not isinstance(raised.value, ArrayUnavailableError)  # Resending could not help.
    array_server.remove_array("a")
    with pytest.raises(ArrayUnavailableError, match="already released"):
        ArrayFetcher(cell).fetch(ref)


def test_fetch_timeout_scales_with_size(cell, array_server, monkeypatch):
    monkeypatch.setattr(arrays, "FETCH_TIMEOUT_MS", 0)
    monkeypatch.setattr(arrays, "MIN_BYTES_PER_MS", 1000)
    assert ArrayFetcher(cell).fetch(array_server.put("a", np.ones(30_000_000, np.uint8))).all()


def test_wrong_curve_key_times_out(cell, array_server, monkeypatch):
    monkeypatch.setattr(arrays, "FETCH_TIMEOUT_MS", 300)
    (cell.secrets / "arrays").write_text("another cell's key")
    with pytest.raises(ArrayUnavailableError, match="timed out"):
        ArrayFetcher(cell).fetch(to_remote_reference(array_server.put("a", np.zeros(4))))


def test_tcp_requires_a_key(cell):
    (cell.secrets / "arrays").unlink()
    with pytest.raises(BurnishError, match="needs the key"):
        ArrayServer(cell, "test", public=True)


@pytest.mark.integration
@pytest.mark.timeout(20)
def test_server_closes_with_a_live_forked_child(cell, array_server):
    ref = array_server.put("a", np.zeros(3))
    with multiprocessing.get_context("fork").Pool(1):
        array_server.close()
    with pytest.raises(ArrayUnavailableError):
        ArrayFetcher(cell).fetch(ref.model_copy(update={"endpoints": ref.endpoints[:1]}))


def create_frame(value):
    return np.full((600, 500), value, np.uint16)


def test_large_array_is_read_from_shared_memory_and_over_tcp(cell, array_server, monkeypatch):
    ref, fetcher = array_server.put("a", create_frame(1)), ArrayFetcher(cell)
    np.testing.assert_array_equal(fetcher.fetch(to_remote_reference(ref)), create_frame(1))
    monkeypatch.delattr(ArrayFetcher, "_request_array")
    array = fetcher.fetch(ref)
    np.testing.assert_array_equal(array, create_frame(1), strict=True)
    assert not array.flags.writeable


def test_reused_slot_never_yields_another_array(cell, array_server):
    fetcher, first_ref = ArrayFetcher(cell), array_server.put("a", create_frame(1))
    fetched = fetcher.fetch(first_ref)
    array_server.remove_array("a")
    with pytest.raises(ArrayUnavailableError, match="already released"):
        fetcher.fetch(first_ref)
    second_ref = array_server.put("b", create_frame(2))
    assert second_ref.shared.offset == first_ref.shared.offset
    with pytest.raises(ArrayUnavailableError, match="already released"):
        fetcher.fetch(first_ref)
    assert (fetched == 1).all()
    assert (fetcher.fetch(second_ref) == 2).all()


def test_fetcher_follows_a_restarted_producer(cell):
    fetcher = ArrayFetcher(cell)
    for value in range(3):
        with closing(ArrayServer(cell, "test")) as server:
            ref = server.put(f"run-{value}", create_frame(value))
            assert (fetcher.fetch(ref) == value).all()
            assert (fetcher._read_shared(ref, ref.endpoints[0]) == value).all()


@pytest.mark.parametrize("fault", ["missing", "full"])
def test_zeromq_serves_without_shared_memory(cell, monkeypatch, fault):
    if fault == "missing":
        monkeypatch.setattr(shared_memory, "SHARED_DIRECTORY", str(cell.state / "missing"))
    else:
        error = OSError(errno.ENOSPC, "No space left on device")
        monkeypatch.setattr(shared_memory.os, "posix_fallocate", Mock(side_effect=error))
    with closing(ArrayServer(cell, "test")) as server:
        ref = server.put("a", create_frame(7))
        assert ref.shared is None
        assert (ArrayFetcher(cell).fetch(ref) == 7).all()


def test_released_shared_memory_is_bounded(array_server, monkeypatch):
    monkeypatch.setattr(shared_memory, "MAX_SPARE_BYTES", 2_000_000)
    for index in range(40):
        array_server.put(str(index), np.zeros(200_001 + 20_011 * index, np.uint8))
    for index in range(40):
        array_server.remove_array(str(index))
    assert os.fstat(array_server._pool._file.fileno()).st_blocks * 512 < 2_050_000


def test_closed_producer_leaves_no_memory_pinned_by_a_worker(cell):
    with closing(ArrayFetcher(cell)) as fetcher:
        with closing(ArrayServer(cell, "scanner")) as server:
            fetcher.fetch(server.put("a", np.ones(shared_memory.MIN_SHARED_BYTES, np.uint8)))
        (descriptor,) = fetcher._shared_memory._descriptors.values()
        assert os.fstat(descriptor).st_blocks == 0


def test_large_array_of_extended_precision_is_delivered(cell, array_server):
    array = np.ones(shared_memory.MIN_SHARED_BYTES, np.longdouble)
    with closing(ArrayFetcher(cell)) as fetcher:
        np.testing.assert_array_equal(fetcher.fetch(array_server.put("a", array)), array)
