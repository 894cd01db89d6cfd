"""The base class of services. Each `on_*` method handles one message type and yields messages."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.base import Command, Message, Reply, Result, Traced
from burnish.messages.drift import DriftState
from burnish.messages.records import ResultBatch, get_receipt_id
from burnish.reasons import Reason, ReasonCode
from burnish.runtime.arrays import ArrayFetcher
from burnish.runtime.bus import Bus
from burnish.runtime.client import Client
from burnish.runtime.configuration import ConfigurationTracker, list_changed_sections
from burnish.runtime.outbox import Outbox

Messages = Iterable[Message] | None

_CONNECTION_SECTIONS = frozenset({"site", "name", "state", "secrets", "broker", "arrays"})


def urgent[Handler: Callable[..., Any]](handler: Handler) -> Handler:
    """Run `handler` on the urgent thread, where it never queues behind work. It must not block."""
    handler.urgent = True  # type: ignore[attr-defined]
    return handler


class Service:
    """Base class of services. A handler subscribes to the type annotation of its parameter.

    An exception in a handler refuses that command or input, and the service keeps running.
    `name` is the class name in kebab case. It is also the service's login role and its `$share`
    group, so renaming a subclass changes the deployment.
    """

    name: ClassVar[str]
    replicated: ClassVar[bool] = False  # Replicas share a subscription, so must be stateless.
    # Cell-file sections that are read only at start-up, so an edit restarts it. None means all.
    startup_sections: ClassVar[frozenset[str] | None] = None
    awaits_receipts: ClassVar[bool] = True  # False if it sends no result without an input.
    tick_s: float = 1

    def __init_subclass__(cls) -> None:
        cls.name = re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()

    def __init__(self, cell: Cell, bus: Bus) -> None:
        self.cell = cell
        self.configuration = ConfigurationTracker(cell)
        self.drift = DriftState()
        self.log = logging.getLogger(self.name)
        self.client = Client(cell, bus)
        self.arrays = ArrayFetcher(cell)
        self.outbox = Outbox(self.client.send, cell.arrays.resend_s, window=256)
        self._replies: deque[Reply] = deque(maxlen=32)
        # Published with each heartbeat.
        self.problem: str | None = None
        self.activity: str | None = None
        self.gauges: dict[str, float] = {}

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterable[str]:
        """Yield a finding for each passed test of `burnish check`, and raise for a failed one."""
        return ()

    def send(self, message: Message) -> None:
        """Publish `message` from any thread. A result with no input is resent until recorded."""
        if isinstance(message, ResultBatch):
            self.configuration.reload_files()
            results = [
                self.apply_pass_blocks(self._attach_version(result)) for result in message.results
            ]
            message = message.model_copy(update={"results": results})
        elif isinstance(message, Result):
            message = self._attach_version(message)
            if message.input_id and message.can_be_blocked:
                self.configuration.reload_files()
                message = self.apply_pass_blocks(message)
        if isinstance(message, Result) and message.input_id is None:
            self.outbox.add_message(get_receipt_id(message), message)
        else:
            self.client.send(message)
        if isinstance(message, Reply):
            self._replies.append(message)

    def apply_pass_blocks[R: Result](self, result: R) -> R:
        """Return an input's result, blocked if drift or the configuration forbids a pass."""
        if not (result.input_id and result.can_be_blocked):
            return result
        reason = self.configuration.find_block(result.configuration)
        reason = reason or self.drift.find_block(result)
        return result.block_pass(reason) if reason else result

    def requires_restart(self, cell: Cell) -> bool:
        """Return whether the edited `cell` needs a new instance of this service."""
        changed = list_changed_sections(self.cell, cell) - {"services"}
        if self.startup_sections is not None:
            changed &= _CONNECTION_SECTIONS | self.startup_sections
        return bool(changed) or cell.simulated != self.cell.simulated

    def apply_configuration(self) -> bool:
        """Apply a pending edit. Return False if that requires a restart instead."""
        if cell := self.configuration.pending:
            if self.requires_restart(cell):
                return False
            self.cell = self.client.cell = cell
            self.configuration.activate_cell(cell)
            self.reload_settings()
        return True

    def reload_settings(self) -> None:
        """Called between runs, once `cell` has been replaced by an edit that needs no restart."""

    def _attach_version[T: Traced](self, message: T) -> T:
        if message.configuration:
            return message
        return message.model_copy(update={"configuration": self.configuration.version})

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Publish a `BurnishError` from this block as `problem`, until a later block succeeds."""
        try:
            yield
        except BurnishError as error:
            self.problem = str(error)
            raise
        self.problem = None

    def start(self) -> Messages:
        """Open resources and warm up. The service reports `online` afterwards."""
        return None

    def run_periodic(self) -> Messages:
        """Called every `tick_s`, between handlers. A handler may change that interval."""
        return None

    def handle_idle(self) -> Messages:
        """Called when a handler has finished and the queue is empty."""
        return None

    def handle_disconnect(self) -> Messages:
        """Called on the urgent thread when the broker connection is lost."""
        return None

    def handle_rejection(self, command: Command, reason: str) -> Messages:
        """Called instead of the handler for a rejected command.

        `reason` is `stale` (past its deadline), `retained`, `repeated` (a retransmission) or
        `reused` (the id of an earlier command with different content).
        """
        if reason == "reused":
            message = f"Id {command.id!r} belongs to an earlier command. Send this with a new id."
            return [Reply(cause=command.id, **Reason(ReasonCode.DUPLICATE_ID, message).to_fields())]
        if reason == "repeated":  # The first reply may have been lost.
            return [reply for reply in list(self._replies) if reply.cause == command.id][:1]
        refusal = Reason(ReasonCode.STALE_COMMAND, f"the command is {reason}: send a new one")
        return [Reply(cause=command.id, **refusal.to_fields())]

    def stop(self) -> Messages:
        """Put devices in a safe state and close resources. A handler may still be running."""
        return None
