"""Shared memory for large arrays between the processes of one host.

The memory is an unnamed file, whose descriptor the producer passes over a Unix socket. It thus
crosses container boundaries, and nothing is left behind by a crash.
"""

import mmap
import os
import socket
import tempfile
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from burnish.messages.base import SharedLocation

SHARED_DIRECTORY = "/dev/shm"
MIN_SHARED_BYTES = 200_000  # A smaller array costs little more through a socket.
MAX_SPARE_BYTES = 64_000_000
CONNECT_TIMEOUT_S = 0.2
_MAX_DESCRIPTOR_COUNT = 16


def is_shareable(array: NDArray[Any]) -> bool:
    """Return whether `array` is large enough to share, in a dtype that `SharedLocation` allows."""
    return array.nbytes >= MIN_SHARED_BYTES and array.dtype.kind in "biuf" and array.itemsize <= 8


class Slot(NamedTuple):
    """A mapped range of the shared file."""

    offset: int
    memory: mmap.mmap


class SharedMemoryPool:
    """Allocates slots, and serves the file's descriptor at `path`. The caller serialises calls.

    Released slots are reused, because faulting in new pages costs several times the copy.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = tempfile.TemporaryFile(dir=SHARED_DIRECTORY)  # noqa: SIM115 - see `close`
        self._end_offset = 0
        self._spare_slots: deque[Slot] = deque()  # Most recently released first.
        self.listener = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        self.listener.bind(str(path))
        self.listener.listen()

    def store_array(self, array: NDArray[Any]) -> tuple[Slot, NDArray[Any]]:
        """Return a slot and the copy of `array` in it. Raises `OSError` if the memory is full."""
        slot = self._pop_spare_slot(array.nbytes) or self._allocate_slot(array.nbytes)
        copy = np.ndarray(array.shape, array.dtype, slot.memory)
        copy[...] = array
        return slot, copy

    def release_slot(self, slot: Slot) -> None:
        slot.memory[0] ^= 0xFF  # Breaks the hash, so that a worker skips a late retransmission.
        self._spare_slots.appendleft(slot)
        while sum(len(spare.memory) for spare in self._spare_slots) > MAX_SPARE_BYTES:
            self._spare_slots.pop().memory.madvise(mmap.MADV_REMOVE)

    def send_descriptor(self) -> None:
        """Accept one connection on `listener`, and send the file's descriptor to it."""
        with suppress(OSError), self.listener.accept()[0] as connection:
            socket.send_fds(connection, [b"\0"], [self._file.fileno()])

    def close(self) -> None:
        """Free the memory, although workers may hold its descriptor. Slots become invalid."""
        self.listener.close()
        self._path.unlink(missing_ok=True)
        self._spare_slots.clear()
        self._file.truncate(0)
        self._file.close()

    def _pop_spare_slot(self, size_bytes: int) -> Slot | None:
        for index, slot in enumerate(self._spare_slots):
            if size_bytes <= len(slot.memory) < 2 * size_bytes:
                del self._spare_slots[index]
                return slot
        return None

    def _allocate_slot(self, size_bytes: int) -> Slot:
        offset, descriptor = self._end_offset, self._file.fileno()
        size_bytes += -size_bytes % mmap.ALLOCATIONGRANULARITY
        # Without the reservation, a write to a full file system would raise SIGBUS.
        os.posix_fallocate(descriptor, offset, size_bytes)
        self._end_offset += size_bytes
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
        return Slot(offset, mmap.mmap(descriptor, size_bytes, flags, offset=offset, trackfd=False))


class SharedMemoryReader:
    """Copies arrays out of producers' shared memory. Thread-safe.

    The producer may reuse a slot at any time, so the caller must verify the copy's hash.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._descriptors: dict[str, int] = {}

    def read_array(self, path: str, location: SharedLocation, size_bytes: int) -> NDArray[Any]:
        """Return a read-only copy. Raises `OSError`, or `ValueError` if `location` is invalid."""
        with self._lock:
            if path not in self._descriptors:
                self._descriptors[path] = _receive_descriptor(path)
                if len(self._descriptors) > _MAX_DESCRIPTOR_COUNT:
                    os.close(self._descriptors.pop(next(iter(self._descriptors))))
            content = os.pread(self._descriptors[path], size_bytes, location.offset)
        return np.frombuffer(content, location.dtype).reshape(location.shape)

    def close_descriptor(self, path: str) -> None:
        """Drop the descriptor from `path`, which may be that of a producer that has exited."""
        with self._lock:
            if path in self._descriptors:
                os.close(self._descriptors.pop(path))

    def close(self) -> None:
        for path in list(self._descriptors):
            self.close_descriptor(path)


def _receive_descriptor(path: str) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(CONNECT_TIMEOUT_S)
        connection.connect(path)
        (descriptor,) = socket.recv_fds(connection, 1, 1)[1]
    os.set_inheritable(descriptor, False)
    return descriptor
