"""A connection to a Grbl controller, with character-counting flow control and status polling."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from burnish.devices.grbl_replies import (
    BANNER,
    Alarm,
    Banner,
    Error,
    Ok,
    Reply,
    Status,
    parse_reply,
)
from burnish.devices.link import DeviceFault, Link
from burnish.devices.settings import GantrySettings

_RECEIVE_BUFFER_BYTES = 127
_STATUS, _HOLD, _RESET = b"?", b"!", b"\x18"
_COMMAND_TIMEOUT_S = 2.0
_MAX_CONFIG_LINES = 5000


class GrblSession:
    def __init__(self, config: GantrySettings) -> None:
        self._config = config
        self._command_timeout_s = _COMMAND_TIMEOUT_S + config.reply_timeout_s
        self._link = Link(config.port, config.baud, b"\n", "gantry")
        self.unacknowledged: deque[str] = deque()
        self.unacknowledged_since = self._status_requested_at = 0.0
        self.is_status_pending = False

    def close(self) -> None:
        self._link.close()

    def can_send(self, lines: Sequence[str]) -> bool:
        size_bytes = sum(len(line) + 1 for line in (*self.unacknowledged, *lines))
        return size_bytes <= _RECEIVE_BUFFER_BYTES or not self.unacknowledged

    def send_lines(self, lines: Sequence[str]) -> None:
        """Send `lines` in one write, so that the death of this process cannot separate them."""
        if not self.unacknowledged:
            self.unacknowledged_since = time.monotonic()
        self.unacknowledged.extend(lines)
        self._link.write_bytes("".join(f"{line}\n" for line in lines).encode("ascii"))

    def request_status(self, min_interval_s: float = 0.0) -> None:
        """Send a status query, unless one is pending or was sent within `min_interval_s`."""
        if (
            not self.is_status_pending
            and time.monotonic() - self._status_requested_at >= min_interval_s
        ):
            self._link.write_bytes(_STATUS)
            self.is_status_pending, self._status_requested_at = True, time.monotonic()

    def receive_reply(self, timeout_s: float) -> Reply | None:
        """Return the next reply or None. Raise on an error, alarm, restart or status timeout."""
        line = self._link.read_line(timeout_s)
        return self._handle_reply(None if line is None else parse_reply(line))

    def _handle_reply(self, reply: Reply | None) -> Reply | None:
        match reply:
            case Ok() if self.unacknowledged:
                self.unacknowledged.popleft()
            case Ok():
                raise DeviceFault("the gantry acknowledged a line that was never sent.")
            case Error():
                refused = self.unacknowledged[0] if self.unacknowledged else "a line"
                raise DeviceFault(f"the gantry refused {refused}: {reply}.")
            case Alarm():
                raise DeviceFault(f"the gantry raised {reply}.")
            case Banner():
                raise DeviceFault("the gantry's controller restarted.")
            case Status():
                self.is_status_pending = False
            case None if self.is_status_pending:
                if time.monotonic() - self._status_requested_at > self._config.reply_timeout_s:
                    raise DeviceFault("a status query timed out. Check the gantry's cable.")
        return reply

    def read_status(self) -> Status:
        self.request_status()
        while not isinstance(reply := self.receive_reply(0.02), Status):
            pass
        return reply

    def execute_command(self, line: str) -> list[Reply]:
        """Send a non-blocking command, and return the replies up to its acknowledgement."""
        self.send_lines([line])
        replies = []
        deadline = time.monotonic() + self._command_timeout_s
        while self.unacknowledged:
            if reply := self.receive_reply(0.02):
                replies.append(reply)
            elif time.monotonic() > deadline:
                raise DeviceFault(f"the gantry did not acknowledge {line}. Check its cable.")
        return replies

    def dump_config(self) -> list[str]:
        """Return the lines of FluidNC's configuration, with their indentation."""
        self.send_lines(["$CD"])
        lines: list[str] = []
        while self.unacknowledged:
            line = self._link.read_unstripped_line(self._command_timeout_s)
            if line is None or len(lines) > _MAX_CONFIG_LINES:
                raise DeviceFault("the gantry did not acknowledge $CD. Check its cable.")
            try:
                reply = parse_reply(line.strip())
            except DeviceFault:
                lines.append(line.rstrip())
            else:
                self._handle_reply(reply)
        return lines

    def send_feed_hold(self) -> None:
        self._link.write_bytes(_HOLD)

    def abort_motion(self) -> None:
        """Stop the laser output and the motion immediately. The position is lost."""
        with suppress(DeviceFault):
            self._link.write_bytes(_HOLD + _RESET)

    def wait_for_boot(self) -> None:
        """Wait for a board that reboots when its port opens, then reset it to a known state."""
        self._skip_until(_is_banner, self._config.boot_s)
        self.reset_controller()
        # That banner may have come from a slow boot. The reply to `$I` follows both banners.
        self._link.write_bytes(b"$I\n")
        if not self._skip_until(lambda line: line == "ok", self._command_timeout_s):
            raise DeviceFault(
                "no Grbl controller replies. Close the door, and check gantry.port and gantry.baud."
            )

    def reset_controller(self) -> None:
        """Flush the controller's queues. No banner is required, as FluidNC's is configurable."""
        self._link.write_bytes(_RESET)
        self._skip_until(_is_banner, self._command_timeout_s)
        self.unacknowledged.clear()
        self.is_status_pending = False

    def _skip_until(self, predicate: Callable[[str], bool], timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while (line := self._link.read_line(deadline - time.monotonic())) is not None:
            if predicate(line):
                return True
            if time.monotonic() > deadline:
                break
        return False


def _is_banner(line: str) -> bool:
    return BANNER.search(line) is not None
