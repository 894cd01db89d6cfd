"""Line-based I/O with timeouts, over a serial port or a TCP socket."""

import os
import select
import socket
import termios
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial

from burnish.errors import BurnishError
from burnish.reasons import ReasonCode

_MAX_LINE_BYTES = 4096
_WRITE_TIMEOUT_S = 0.2


class DeviceFault(BurnishError):
    """An unexpected or missing reply from a device. Unlike a refusal, it latches."""

    code = ReasonCode.MACHINE_FAULT


class Link:
    def __init__(self, port: str, baud: int, terminator: bytes, name: str) -> None:
        self._description = f"the {name}'s port {port}"
        self._terminator = terminator
        self._partial = b""
        self._lines: deque[bytes] = deque()
        with self._translate_errors("cannot be opened"):
            self._port = serial.serial_for_url(port, baudrate=baud, timeout=0, exclusive=True)
        if port.startswith("socket://"):
            with socket.socket(fileno=os.dup(self._port.fileno())) as stream:
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def write_bytes(self, data: bytes) -> None:
        """Write `data`. pyserial's `write` times out if the thread is preempted after sending."""
        with self._translate_errors("failed"):
            if not self._port.is_open:
                raise serial.PortNotOpenError
            while data:
                if not select.select([], [self._port], [], _WRITE_TIMEOUT_S)[1]:
                    raise TimeoutError("Write timeout")
                data = data[os.write(self._port.fileno(), data) :]

    def read_line(self, timeout_s: float) -> str | None:
        """Return the next complete line, or None. pyserial's `readline` can return part of one."""
        line = self.read_unstripped_line(timeout_s)
        return line and line.strip()

    def read_unstripped_line(self, timeout_s: float) -> str | None:
        deadline = time.monotonic() + timeout_s
        while not self._lines:
            remaining_s = deadline - time.monotonic()
            with self._translate_errors("failed"):
                if not select.select([self._port], [], [], max(remaining_s, 0))[0]:
                    return None
                received = self._partial + self._port.read(_MAX_LINE_BYTES)
            *lines, self._partial = received.split(self._terminator)
            self._lines.extend(lines)
            if len(self._partial) > _MAX_LINE_BYTES:
                self._partial = b""
                raise DeviceFault(
                    f"{self._description} sends unterminated data. Check the baud rate."
                )
            if remaining_s <= 0 and not lines:
                return None
        return self._lines.popleft().decode("ascii", "replace")

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    @contextmanager
    def _translate_errors(self, failure: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, termios.error) as error:
            error_number = getattr(error, "errno", None)
            cause = os.strerror(error_number) if error_number else str(error)
            raise DeviceFault(
                f"{self._description} {failure} ({cause}). Check the cable."
            ) from error
