"""At-least-once delivery of inputs. Each gets a result or a gap record, even after a crash."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.base import ArrayRef, Message, Traced, generate_id, get_utc_now
from burnish.messages.records import MAX_GAP_LENGTH, Gap, format_input_id
from burnish.reasons import ReasonCode
from burnish.runtime.arrays import ArrayServer
from burnish.runtime.client import pack_message
from burnish.runtime.ledger import Ledger, get_subject, read_ledger
from burnish.runtime.locks import lock_directory
from burnish.runtime.outbox import Outbox
from burnish.subject import Subject

MAX_PENDING_INPUTS = 10_000
PRODUCER_EXIT_REASON = "the producer stopped before they were recorded"
_OVERLOAD_REASON = "inputs arrived faster than they could be recorded"


class InputStream:
    """Retains one source's arrays, and resends each input until its result is confirmed.

    The producer passes the ids of every `Recorded` to `confirm_receipts`, and calls
    `poll_outboxes` several times a second. Each instance has a new stream id, so that input ids
    stay unique after a power failure.
    """

    def __init__(
        self,
        cell: Cell,
        name: str,
        send: Callable[[Message], None],
        array_server: ArrayServer | None = None,
    ) -> None:
        directory = cell.state / "inputs" / name
        # A second producer would report the first one's inputs as lost.
        self._lock_descriptor = lock_directory(
            directory, f"another program is already sending inputs as {name}"
        )
        self._capacity_bytes = cell.arrays.hold_mb * 1e6
        self._array_server = array_server or ArrayServer(cell, name, public=True)
        self._outbox = Outbox(send, cell.arrays.resend_s, cell.arrays.in_flight)
        self._gap_outbox = Outbox(send, cell.arrays.resend_s, cell.arrays.in_flight)
        self._changed = threading.Condition()
        self._stream = f"{name}-{generate_id()[:8]}"
        self._unconfirmed: OrderedDict[str, int] = OrderedDict()  # Oldest first.
        self._dropped_range: tuple[int, int] | None = None
        self._is_dropping = False
        self._sequence_number = 0
        self._last_sync_s = 0
        self._old_ledgers: dict[str, Path] = {}
        for path in list(directory.glob(f"{name}-{'?' * 8}")):
            self._recover_ledger(path)
        self._ledger = Ledger(directory / self._stream)
        self._write_ledger_range()
        os.fsync(self._lock_descriptor)

    def __len__(self) -> int:
        return len(self._outbox)

    def has_capacity(self, timeout_s: float = 0, *, max_count: int = MAX_PENDING_INPUTS) -> bool:
        """Wait up to `timeout_s` for capacity for one more input, and return whether there is.

        An empty stream always has capacity, so that an overloaded source cannot starve the others.
        After `drop_input`, a tenth must be free, so that overload gives few, long gaps.
        """

        def is_free() -> bool:
            pending_count, share = len(self), 0.9 if self._is_dropping else 1
            return pending_count < share * max_count and (
                not pending_count
                or self._array_server.get_size_bytes() < share * self._capacity_bytes
            )

        with self._changed:
            return self._changed.wait_for(is_free, timeout_s)

    def add_input(
        self,
        message_type: type[Traced],
        array: NDArray[Any] | None,
        *,
        durable_id: str | None = None,
        **fields: Any,
    ) -> str:
        """Serve `array`, send a `message_type` with `fields`, and return the input's id.

        An input that can be read again after a restart, such as a file, has its own `durable_id`
        and no sequence number.
        """
        with self._changed:
            id = durable_id or format_input_id(self._stream, self._sequence_number + 1)
            ref: ArrayRef | None = None if array is None else self._array_server.put(id, array)
            try:
                message = message_type(
                    **{"input_id": id, "seen_at": get_utc_now(), "array": ref, **fields}
                )
                pack_message(message)
                if not durable_id:
                    self._ledger.assign_subject(self._sequence_number + 1, get_subject(message))
            except ValueError, BurnishError, OSError:
                self._array_server.remove_array(id)
                raise
            if not durable_id:
                self._is_dropping = False
                self._close_gap()
                self._unconfirmed[id] = self._sequence_number = self._sequence_number + 1
                self._write_ledger_range()
        self._outbox.add_message(id, message)
        return id

    def drop_input(self) -> None:
        """Count an input that belongs to no part and was dropped for lack of capacity."""
        with self._changed:
            self._ledger.assign_subject(self._sequence_number + 1, {})
            self._is_dropping = True
            self._sequence_number += 1
            self._dropped_range = (
                self._dropped_range[0] if self._dropped_range else self._sequence_number,
                self._sequence_number,
            )
            if self._sequence_number - self._dropped_range[0] + 1 == MAX_GAP_LENGTH:
                self._close_gap()
            self._write_ledger_range()

    def report_lost(self, reason: str = _OVERLOAD_REASON, count: int = 1, **subject: Any) -> None:
        """Record `count` inputs as a gap immediately, so that their part cannot pass.

        `subject` has any of `part`, `lot`, `job` and `recipe`. If this process exits before the
        gap is confirmed, the next producer reports it.
        """
        fields = get_subject(Subject(**subject))
        with self._changed:
            self._close_gap()
            first = self._sequence_number + 1
            self._ledger.assign_subject(first, fields)
            self._sequence_number += count
            self._unconfirmed |= self._send_gaps(
                self._stream, first, self._sequence_number, reason, fields
            )
            self._write_ledger_range()

    def confirm_receipts(self, receipts: Iterable[str]) -> list[str]:
        """Release the confirmed inputs and gaps, and return this stream's confirmed input ids."""
        receipts = list(receipts)
        inputs, gaps = (
            self._outbox.confirm_receipts(receipts),
            self._gap_outbox.confirm_receipts(receipts),
        )
        with self._changed:
            for id in inputs + gaps:
                self._array_server.remove_array(id)
                self._unconfirmed.pop(id, None)
                ledger = self._old_ledgers.pop(id, None)
                if ledger and ledger not in self._old_ledgers.values():
                    ledger.unlink(missing_ok=True)
            self._changed.notify_all()
        return inputs

    def poll_outboxes(self) -> None:
        """Resend overdue messages, and sync the ledger once a second."""
        if (second := int(time.monotonic())) != self._last_sync_s:
            self._last_sync_s = second
            with self._changed:
                if len(self._gap_outbox) < 64:
                    self._close_gap()
                self._write_ledger_range()
            self._ledger.sync_file()
        self._outbox.send_due()
        self._gap_outbox.send_due()

    def close(self) -> None:
        with self._changed:
            self._write_ledger_range()
        self._ledger.close()
        self._array_server.close()
        os.close(self._lock_descriptor)

    def _write_ledger_range(self) -> None:
        open_numbers = [*islice(self._unconfirmed.values(), 1), *(self._dropped_range or ())]
        self._ledger.write_range(
            min(open_numbers, default=self._sequence_number + 1), self._sequence_number
        )

    def _close_gap(self) -> None:
        if self._dropped_range:
            self._unconfirmed |= self._send_gaps(
                self._stream, *self._dropped_range, _OVERLOAD_REASON, {}
            )
            self._dropped_range = None

    def _recover_ledger(self, ledger: Path) -> None:
        newest, spans = read_ledger(ledger)
        self._sequence_number = max(self._sequence_number, newest)
        for first, last, subject in spans:
            gap_ids = self._send_gaps(ledger.name, first, last, PRODUCER_EXIT_REASON, subject)
            self._old_ledgers |= dict.fromkeys(gap_ids, ledger)
        if not spans:
            ledger.unlink()

    def _send_gaps(
        self, stream: str, first: int, last: int, reason: str, subject: dict[str, Any]
    ) -> dict[str, int]:
        """Send gaps that cover `first` to `last`, and return each one's first number by id."""
        first_numbers = {}
        for start in range(first, last + 1, MAX_GAP_LENGTH):
            end = min(start + MAX_GAP_LENGTH - 1, last)
            gap = Gap(
                id=f"{stream}-{start}-{end}.gap",
                stream=stream,
                first=start,
                last=end,
                reason=reason,
                reason_code=ReasonCode.INPUT_LOST,
                **subject,
            )
            self._gap_outbox.add_message(gap.id, gap)
            first_numbers[gap.id] = start
        return first_numbers
