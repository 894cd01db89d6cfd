"""Array transport. The producer serves an array by id, and a worker fetches it.

Large arrays are read from shared memory where possible. ZeroMQ serves every other case.
"""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from socket import SHUT_RDWR, socketpair
from typing import Any

import numpy as np
import xxhash
import zmq
from numpy.typing import NDArray
from zmq.utils import z85

from burnish.config.cell import Cell
from burnish.errors import BurnishError, TransientError
from burnish.messages.base import ArrayRef, SharedLocation
from burnish.runtime.shared_memory import SharedMemoryPool, SharedMemoryReader, Slot, is_shareable

FETCH_TIMEOUT_MS = 2000
MIN_BYTES_PER_MS = 10_000  # Extends the timeout by the transfer time at about 100 Mbit/s.
MAX_ARRAY_BYTES = 1 << 30


class ArrayUnavailableError(TransientError):
    """The producer is offline or has released the array. It resends any unconfirmed input."""


class ArrayFetchTimeoutError(ArrayUnavailableError):
    """The producer did not respond in time, and may still hold the array."""


class ArrayServer:
    """Serves arrays by id over a ZeroMQ ROUTER socket.

    It always binds an IPC endpoint derived from `name`. With `public`, it also binds the TCP
    endpoint `arrays.listen`, with CURVE encryption.
    """

    def __init__(self, cell: Cell, name: str, *, public: bool = False) -> None:
        self._arrays: dict[str, NDArray[Any]] = {}
        self._slots: dict[str, Slot] = {}
        self._size_bytes = 0
        self._lock = threading.Lock()
        self._shutdown_writer, self._shutdown_reader = socketpair()
        key = xxhash.xxh3_64_hexdigest(f"{cell.state} {cell.site} {cell.name} {name}".encode())
        self._path = cell.arrays.sockets / f"burnish-{key}.sock"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._endpoints = [f"ipc://{self._path}"]
        self._sockets = []
        if public and cell.arrays.listen:
            self._bind_public_socket(cell, name, cell.arrays.listen)
        self._sockets.append(_bind_socket(self._endpoints[0], None))
        self._pool: SharedMemoryPool | None = None
        with suppress(OSError):  # Not every system has shared memory.
            self._pool = SharedMemoryPool(Path(_get_memory_path(self._endpoints[0])))
        self._thread = threading.Thread(
            target=self._serve_requests, name=f"{name} arrays", daemon=True
        )
        self._thread.start()

    def put(self, id: str, array: NDArray[Any]) -> ArrayRef:
        """Register `array` under `id`. It must not be modified afterwards."""
        if array.nbytes > MAX_ARRAY_BYTES:
            raise BurnishError(
                f"array of {array.nbytes:,} bytes exceeds the limit of {MAX_ARRAY_BYTES:,}"
            )
        self.remove_array(id)
        array, shared = np.ascontiguousarray(array), None
        array_hash = hash_array(array)
        with self._lock:
            if self._pool and is_shareable(array):
                with suppress(OSError):
                    slot, array = self._pool.store_array(array)
                    self._slots[id] = slot
                    shared = SharedLocation(
                        offset=slot.offset, dtype=array.dtype.str, shape=array.shape
                    )
            self._size_bytes += array.nbytes
            self._arrays[id] = array
        return ArrayRef(
            id=id,
            hash=array_hash,
            size_bytes=array.nbytes,
            endpoints=tuple(self._endpoints),
            shared=shared,
        )

    def remove_array(self, id: str) -> None:
        with self._lock:
            if id in self._arrays:
                self._size_bytes -= self._arrays.pop(id).nbytes
            if self._pool and (slot := self._slots.pop(id, None)):
                self._pool.release_slot(slot)

    def get_size_bytes(self) -> int:
        return self._size_bytes

    def close(self) -> None:
        with suppress(OSError):
            # Wakes the thread. `close` alone would not while a forked child has the descriptor.
            self._shutdown_writer.shutdown(SHUT_RDWR)
        self._shutdown_writer.close()
        self._thread.join()
        self._path.unlink(missing_ok=True)
        with self._lock:
            if pool := self._pool:
                self._pool = None
                self._arrays.clear()
                pool.close()

    def _bind_public_socket(self, cell: Cell, name: str, listen: str) -> None:
        """camera-capture owns the configured port, so a scanner beside it takes a free one."""
        needs_free_port = name != "camera-capture" and "camera-capture" in cell.services
        endpoint = _replace_port(listen, "*") if needs_free_port else listen
        self._sockets.append(socket := _bind_socket(endpoint, _derive_curve_key(cell)))
        advertised = cell.arrays.advertise or listen
        if needs_free_port:
            port = socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2]
            advertised = _replace_port(advertised, port)
        self._endpoints.append(advertised)

    def _serve_requests(self) -> None:
        poller, shutdown_descriptor = zmq.Poller(), self._shutdown_reader.fileno()
        for source in (*self._sockets, shutdown_descriptor):
            poller.register(source, zmq.POLLIN)
        if pool := self._pool:
            poller.register(pool.listener.fileno(), zmq.POLLIN)
        while shutdown_descriptor not in (ready := dict(poller.poll())):
            for source in ready:
                if isinstance(source, zmq.Socket):
                    self._send_array(source)
                elif pool:
                    pool.send_descriptor()
        for socket in self._sockets:
            socket.close()
        self._shutdown_reader.close()

    def _send_array(self, socket: zmq.Socket[bytes]) -> None:
        *route, requested_id = socket.recv_multipart()
        id = requested_id.decode(errors="replace")
        with self._lock:
            if (array := self._arrays.get(id)) is None:
                socket.send_multipart([*route, b"null", b""])
            else:
                header = json.dumps({"dtype": array.dtype.str, "shape": array.shape})
                # A slot may be reused while ZeroMQ is still sending.
                socket.send_multipart([*route, header.encode(), array], copy=id in self._slots)


class ArrayFetcher:
    """Thread-safe client of `ArrayServer`, with a pool of idle sockets."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self._lock = threading.Lock()
        self._idle_sockets: dict[str, zmq.Socket[bytes]] = {}
        self._shared_memory = SharedMemoryReader()

    def fetch(self, ref: ArrayRef) -> NDArray[Any]:
        """Return the referenced array, read-only and verified against `ref.hash`.

        Raises `ArrayUnavailableError` if the producer is unreachable or has released the array.
        """
        endpoint = next(filter(_is_reachable, self._iter_endpoints(ref)), None)
        if endpoint is None:
            raise ArrayUnavailableError(
                f"{ref.id}: the producer is offline, or on another host without arrays.listen"
            )
        array = self._read_shared(ref, endpoint)
        return self._request_array(ref, endpoint) if array is None else array

    def close(self) -> None:
        self._shared_memory.close()
        with self._lock:
            while self._idle_sockets:
                self._idle_sockets.popitem()[1].close()

    def _read_shared(self, ref: ArrayRef, endpoint: str) -> NDArray[Any] | None:
        """Return None on any failure, whose cause the request over ZeroMQ then reports."""
        if not (ref.shared and endpoint.startswith("ipc://")):
            return None
        path = _get_memory_path(endpoint)
        with suppress(OSError, ValueError, TypeError):
            array = self._shared_memory.read_array(path, ref.shared, ref.size_bytes)
            if hash_array(array) == ref.hash:
                return array
        self._shared_memory.close_descriptor(path)
        return None

    def _request_array(self, ref: ArrayRef, endpoint: str) -> NDArray[Any]:
        with self._lock:
            socket = self._idle_sockets.pop(endpoint, None) or self._connect_socket(endpoint)
        socket.rcvtimeo = FETCH_TIMEOUT_MS + ref.size_bytes // MIN_BYTES_PER_MS
        try:
            socket.send_string(ref.id)
            header, body = socket.recv_multipart(copy=False)
        except zmq.Again as error:
            socket.close()  # A late response must not be matched with the next request.
            raise ArrayFetchTimeoutError(f"{ref.id}: fetch from {endpoint} timed out") from error
        self._release_socket(endpoint, socket)
        layout = json.loads(header.bytes)
        if layout is None:
            raise ArrayUnavailableError(f"{ref.id}: the producer has already released the array")
        array = np.frombuffer(body.buffer.toreadonly(), layout["dtype"]).reshape(layout["shape"])
        if hash_array(array) != ref.hash:
            raise BurnishError(f"{ref.id}: the array changed after it was sent. Send a copy.")
        return array

    def _iter_endpoints(self, ref: ArrayRef) -> Iterator[str]:
        for endpoint in ref.endpoints:
            yield endpoint
            if endpoint.startswith("ipc://"):  # A container mounts the directory at another path.
                yield f"ipc://{self._cell.arrays.sockets / Path(endpoint).name}"

    def _release_socket(self, endpoint: str, socket: zmq.Socket[bytes]) -> None:
        with self._lock:
            if self._idle_sockets.setdefault(endpoint, socket) is not socket:
                socket.close()
            if len(self._idle_sockets) > 16:
                self._idle_sockets.pop(next(iter(self._idle_sockets))).close()

    def _connect_socket(self, endpoint: str) -> zmq.Socket[bytes]:
        key = _derive_curve_key(self._cell) if endpoint.startswith("tcp") else None
        socket = _create_socket(zmq.REQ)
        socket.sndtimeo = FETCH_TIMEOUT_MS
        socket.maxmsgsize = MAX_ARRAY_BYTES
        if key:
            socket.curve_secretkey = key
            socket.curve_publickey = socket.curve_serverkey = zmq.curve_public(key)
        socket.connect(endpoint)
        return socket


def hash_array(array: NDArray[Any]) -> str:
    """Return the content hash that `ArrayRef.hash` and the journal store."""
    return xxhash.xxh3_128_hexdigest(np.ravel(array).view(np.uint8).data)


def _replace_port(endpoint: str, port: str) -> str:
    return f"{endpoint.rpartition(':')[0]}:{port}"


def _get_memory_path(endpoint: str) -> str:
    """Return the socket that serves the shared memory of the IPC `endpoint`."""
    return f"{endpoint.removeprefix('ipc://').removesuffix('.sock')}.shm"


def _is_reachable(endpoint: str) -> bool:
    return endpoint.startswith("tcp") or os.access(endpoint.removeprefix("ipc://"), os.F_OK)


def _create_socket(socket_type: int) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(socket_type)
    socket.linger = 0
    socket.hwm = 16
    return socket


def _bind_socket(endpoint: str, key: bytes | None) -> zmq.Socket[bytes]:
    socket = _create_socket(zmq.ROUTER)
    socket.maxmsgsize = 1024
    socket.sndbuf = 4 << 20  # Fits a whole frame in one write.
    if key:
        socket.curve_server = True
        socket.curve_secretkey = key
    try:
        socket.bind(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise BurnishError(f"cannot serve arrays at {endpoint}: {error}") from error
    return socket


def _derive_curve_key(cell: Cell) -> bytes:
    """Return the cell's shared key. Its public half is never sent, so it authenticates clients."""
    secret = cell.read_secret("arrays")
    if not secret:
        raise BurnishError(
            f"array transport over TCP needs the key {cell.secrets / 'arrays'}, which is missing. "
            "Copy it from the cell's host, where `burnish init` creates it."
        )
    return bytes(z85.encode(hashlib.sha256(secret.encode()).digest()))
