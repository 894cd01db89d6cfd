"""Retransmission of messages until the recorder confirms their results."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable

from burnish.messages.base import Message
from burnish.runtime.client import pack_message

MAX_CONSECUTIVE_ATTEMPTS = 5


class Outbox:
    """Resends each message every `resend_s` seconds until it is confirmed. Thread-safe.

    At most `window` messages are in flight, so that retransmissions cannot overload a slow worker.
    After `MAX_CONSECUTIVE_ATTEMPTS`, a message is requeued, to avoid head-of-line blocking.
    """

    def __init__(self, send: Callable[[Message], None], resend_s: float, window: int) -> None:
        self._send = send
        self._resend_s = resend_s
        self._window = window
        self._lock = threading.Condition()
        self._queued: OrderedDict[str, Message] = OrderedDict()
        self._in_flight: dict[str, tuple[Message, float, int]] = {}  # Due time, attempt count.

    def __len__(self) -> int:
        with self._lock:
            return len(self._queued) + len(self._in_flight)

    def __contains__(self, receipt: str) -> bool:
        with self._lock:
            return receipt in self._queued or receipt in self._in_flight

    def wait_until_empty(self, timeout_s: float) -> bool:
        with self._lock:
            return self._lock.wait_for(lambda: len(self) == 0, timeout_s)

    def add_message(self, receipt: str, message: Message) -> None:
        pack_message(message)  # Rejects an oversized message now, not at every resend.
        with self._lock:
            if receipt not in self._in_flight:
                self._queued[receipt] = message
        self.send_due()

    def confirm_receipts(self, receipts: Iterable[str]) -> list[str]:
        """Remove the confirmed messages, and return the ids that were in this outbox."""
        with self._lock:
            confirmed_ids = [
                id for id in receipts if self._in_flight.pop(id, None) or self._queued.pop(id, None)
            ]
            self._lock.notify_all()
        self.send_due()
        return confirmed_ids

    def transfer_to(self, destination: Outbox) -> None:
        """Move every unconfirmed message to `destination`."""
        with self._lock:
            messages = {
                receipt: entry[0] for receipt, entry in self._in_flight.items()
            } | self._queued
            self._in_flight.clear()
            self._queued.clear()
        for receipt, message in messages.items():
            destination.add_message(receipt, message)

    def send_due(self) -> None:
        now = time.monotonic()
        with self._lock:
            due_messages = []
            for receipt, (message, due_at, attempt_count) in list(self._in_flight.items()):
                if due_at <= now and attempt_count >= MAX_CONSECUTIVE_ATTEMPTS and self._queued:
                    self._queued[receipt] = self._in_flight.pop(receipt)[0]
                elif due_at <= now:
                    self._in_flight[receipt] = message, now + self._resend_s, attempt_count + 1
                    due_messages.append(message)
            while self._queued and len(self._in_flight) < self._window:
                receipt, message = self._queued.popitem(last=False)
                self._in_flight[receipt] = message, now + self._resend_s, 1
                due_messages.append(message)
        for message in due_messages:
            self._send(message)
