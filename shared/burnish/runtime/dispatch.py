"""Dispatches packets to handlers, and converts every handler error into a refusal."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from burnish.errors import BurnishError, TransientError, get_reason, to_single_line
from burnish.messages.base import Command, Message, Reply, Work, get_utc_now
from burnish.messages.drift import DriftState
from burnish.messages.records import Recorded, Refusal
from burnish.messages.status import HEARTBEAT_S
from burnish.reasons import Reason, ReasonCode
from burnish.runtime.bus import Packet
from burnish.runtime.client import unpack_message
from burnish.runtime.health import HANDLER_TIMEOUT_S
from burnish.runtime.poison_messages import MAX_CRASH_COUNT, PoisonMessageTracker
from burnish.runtime.service import Messages, Service
from burnish.runtime.worker_thread import Task

MAX_COMMAND_HISTORY = 10_000


class Dispatcher:
    """Runs one service's handlers. `prepare_work` returns False while a restart is pending."""

    def __init__(self, service: Service, prepare_work: Callable[[], bool]) -> None:
        self._prepare_work = prepare_work
        self.handled_count = self.error_count = 0
        self._service = service
        self._command_hashes: OrderedDict[str, int] = OrderedDict()
        self._log_suppressed_until: OrderedDict[str, float] = OrderedDict()
        self._poison_tracker: PoisonMessageTracker | None = None
        self._current_work: Work | None = None
        self._current_work_heartbeats = 0

    def run_task(self, task: Task, *, suppress_errors: bool = False) -> None:
        try:
            for message in task() or ():
                self._service.send(message)
        except Exception as error:
            if not suppress_errors:
                self._record_error(error)

    def dispatch_packet(
        self, message_type: type[Message], handler: Callable[..., Messages], packet: Packet
    ) -> Iterator[Message]:
        try:
            message = unpack_message(packet, message_type)
        except BurnishError as error:
            yield from reject_undecoded_command(message_type, packet, self._record_error(error))
            return
        if isinstance(message, Command) and (
            reason := self._find_rejection_reason(message, packet)
        ):
            if reason != "repeated":
                self._log_rate_limited(f"rejected a {reason} command on {packet.topic}")
            yield from self._service.handle_rejection(message, reason) or ()
            return
        if isinstance(message, Work):
            if not self._prepare_work():
                return  # The producer resends it.
            if not message.configuration:  # The results inherit the version.
                version = self._service.configuration.version
                message = message.model_copy(update={"configuration": version})
        try:
            with self._track_work(message):
                for response in handler(message) or ():
                    self._service.send(response)  # Inside `try`, to refuse an oversized response.
        except Exception as error:
            if isinstance(error, TransientError) and not isinstance(message, Command):
                self._service.log.debug("%s", error)
            else:
                yield from self._create_refusal(message, error)
        self.handled_count += message_type not in (Recorded, DriftState)

    def check_watchdog(self) -> Iterator[Message]:
        """Refuse an input whose handler hangs.

        The timeout counts heartbeats, not clock time, so that a suspended host does not trigger it.
        """
        self._current_work_heartbeats += 1
        if (work := self._current_work) and self._current_work_heartbeats % (
            HANDLER_TIMEOUT_S // HEARTBEAT_S
        ) == 0:
            reason = f"{self._service.name} has not finished this input after {HANDLER_TIMEOUT_S} s"
            error = BurnishError(
                f"{reason}. Restart the service, and report the fault.", ReasonCode.WORKER_FAILED
            )
            yield from self._create_refusal(work, error)

    def close(self) -> None:
        if self._poison_tracker:
            self._poison_tracker.close()

    @contextmanager
    def _track_work(self, message: Message) -> Iterator[None]:
        if not isinstance(message, Work):
            yield
            return
        name = self._service.name
        self._poison_tracker = self._poison_tracker or PoisonMessageTracker(
            self._service.cell.state / "suspects" / name
        )
        if self._poison_tracker.is_poison(message.input_id):
            raise BurnishError(
                f"{name} crashed {MAX_CRASH_COUNT} times on this input. "
                "Check its log and its memory limit.",
                ReasonCode.WORKER_FAILED,
            )
        self._poison_tracker.mark_current_input(message.input_id)
        self._current_work_heartbeats, self._current_work = 0, message
        try:
            yield
        finally:
            self._current_work = None
            self._poison_tracker.mark_current_input(None)

    def _find_rejection_reason(self, command: Command, packet: Packet) -> str | None:
        if command.id in self._command_hashes:
            return (
                "repeated" if self._command_hashes[command.id] == hash(packet.payload) else "reused"
            )
        self._command_hashes[command.id] = hash(packet.payload)
        if len(self._command_hashes) > MAX_COMMAND_HISTORY:
            self._command_hashes.popitem(last=False)
        if packet.retain:
            return "retained"
        return "stale" if command.deadline < get_utc_now() else None

    def _create_refusal(self, message: Message, error: Exception) -> Iterator[Message]:
        reason = self._record_error(error)
        if isinstance(message, Command):
            yield Reply(cause=message.id, **reason.to_fields())
        elif isinstance(message, Work):
            yield Refusal.answering(message, **reason.to_fields(), service=self._service.name)

    def _record_error(self, error: Exception) -> Reason:
        self.error_count += 1
        reason = get_reason(error)
        self._log_rate_limited(reason.message)
        self._service.log.debug("raised at", exc_info=error)
        return reason

    def _log_rate_limited(self, line: str) -> None:
        """Log each distinct `line` at most once a minute."""
        if time.monotonic() > self._log_suppressed_until.get(line, 0):
            self._log_suppressed_until[line] = time.monotonic() + 60
            if len(self._log_suppressed_until) > 100:
                self._log_suppressed_until.popitem(last=False)
            self._service.log.warning("%s", to_single_line(line))


def reject_undecoded_command(
    message_type: type[Message], packet: Packet, reason: Reason
) -> list[Reply]:
    """Return a refusal for the command in `packet`, or nothing if its id cannot be parsed."""
    if not issubclass(message_type, Command):
        return []
    try:
        envelope = unpack_message(packet, Message)
    except BurnishError:
        return []
    return (
        [Reply(cause=envelope.id, **reason.to_fields())]
        if "id" in envelope.model_fields_set
        else []
    )
