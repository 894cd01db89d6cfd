"""Serves a simulated device on a pseudo-terminal or a TCP socket, with fault injection."""

import os
import select
import socket
import threading
import time
import tty
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol
from urllib.parse import urlsplit

from burnish.errors import BurnishError

_BUSY_TICK_S = 0.005
_IDLE_TICK_S = 0.25


class Device(Protocol):
    replies: list[bytes]

    @property
    def busy(self) -> bool: ...

    def advance_time(self) -> None: ...

    def receive_bytes(self, data: bytes) -> None: ...


class _Terminal:
    def __init__(self, path: Path) -> None:
        if os.path.lexists(path) and not _is_terminal_link(path):
            raise BurnishError(
                f"{path} exists, so it cannot be a simulated port. Choose another path."
            )
        self._path = path
        # Keep the slave open, or reads fail while no driver has it open.
        self._master_fd, self._slave_fd = os.openpty()
        tty.setraw(self._slave_fd)
        os.set_blocking(self._master_fd, False)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(os.ttyname(self._slave_fd))

    def list_descriptors(self) -> list[int]:
        return [self._master_fd]

    def read_bytes(self, ready: int) -> bytes:
        return os.read(ready, 4096)

    def write_bytes(self, data: bytes) -> None:
        os.write(self._master_fd, data)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._master_fd)
        os.close(self._slave_fd)


def _is_terminal_link(path: Path) -> bool:
    return path.is_symlink() and str(path.readlink()).startswith(("/dev/pts/", "/dev/ttys"))


class _Socket:
    """Serves only the newest connection, since the previous client may have crashed."""

    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        try:
            self._server = socket.create_server((address.hostname, address.port))
        except OSError as error:
            raise BurnishError(f"cannot serve the simulated port {url}: {error}") from error
        self._streams: list[socket.socket] = []

    def list_descriptors(self) -> list[int]:
        return [stream.fileno() for stream in (*self._streams, self._server)]

    def read_bytes(self, ready: int) -> bytes:
        if ready == self._server.fileno():
            self._close_streams()
            stream = self._server.accept()[0]
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stream.setblocking(False)
            self._streams.append(stream)
            return b""
        with suppress(OSError):
            if data := self._streams[0].recv(4096):
                return data
        self._close_streams()
        return b""

    def write_bytes(self, data: bytes) -> None:
        for stream in self._streams:
            stream.send(data)

    def close(self) -> None:
        self._close_streams()
        self._server.close()

    def _close_streams(self) -> None:
        while self._streams:
            self._streams.pop().close()


class Cable:
    """Serves `device` on `port`, from its own thread.

    The `fault` `cut` blocks both directions, like a disconnected RS-232 cable. The others affect
    only the replies. `disconnect_port` removes the port, like a disconnected USB adapter.
    """

    def __init__(self, device: Device, port: str) -> None:
        self.fault: Literal["cut", "dropped", "fused", "late"] | None = None
        self.delay_s = 1.0
        self.lock = threading.Lock()
        self._device = device
        self._port = port
        self._previous = b""
        self._scheduled_replies: deque[tuple[float, bytes]] = deque()
        self._endpoint: _Terminal | _Socket | None = None
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._closing = False
        self._thread = threading.Thread(target=self._serve_device, daemon=True)
        self.connect_port()
        self._thread.start()

    def connect_port(self) -> None:
        with self.lock:
            self.fault = None
            if not self._endpoint:
                is_socket = "://" in self._port
                self._endpoint = _Socket(self._port) if is_socket else _Terminal(Path(self._port))
        self.wake_thread()

    def disconnect_port(self) -> None:
        with self.lock:
            if self._endpoint:
                self._endpoint.close()
            self._endpoint = None
        self.wake_thread()

    def wake_thread(self) -> None:
        self._wake_writer.send(b".")

    def close(self) -> None:
        self._closing = True
        self.disconnect_port()
        self._thread.join()
        self._wake_reader.close()
        self._wake_writer.close()

    def _serve_device(self) -> None:
        while not self._closing:
            with self.lock:
                endpoint = self._endpoint
                descriptors = [
                    self._wake_reader.fileno(),
                    *(endpoint.list_descriptors() if endpoint else ()),
                ]
                timeout_s = (
                    _BUSY_TICK_S if self._device.busy or self._scheduled_replies else _IDLE_TICK_S
                )
            ready: list[int] = []
            with suppress(OSError):  # The port was closed concurrently.
                ready = select.select(descriptors, [], [], timeout_s)[0]
            with self.lock:
                self._device.advance_time()
                if self._wake_reader.fileno() in ready:
                    self._wake_reader.recv(64)
                elif ready and endpoint and endpoint is self._endpoint:
                    data = endpoint.read_bytes(ready[0])
                    if self.fault != "cut":
                        self._device.receive_bytes(data)
                self._send_replies()

    def _send_replies(self) -> None:
        now = time.monotonic()
        for reply in self._device.replies:
            if self.fault not in ("cut", "dropped"):
                prefix = self._previous.rstrip() if self.fault == "fused" else b""
                self._scheduled_replies.append(
                    (now + self.delay_s * (self.fault == "late"), prefix + reply)
                )
            self._previous = reply
        self._device.replies.clear()
        data = b""
        while self._scheduled_replies and self._scheduled_replies[0][0] <= now:
            data += self._scheduled_replies.popleft()[1]
        if data and self._endpoint:
            with suppress(OSError):  # No client is connected.
                self._endpoint.write_bytes(data)
