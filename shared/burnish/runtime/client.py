"""The typed client that commands, jobs and user programs use to communicate with a cell."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import overload

from pydantic import ValidationError

from burnish.config.cell import Cell
from burnish.errors import BurnishError, format_error
from burnish.messages.base import Command, Message, Reply, Result, Stop
from burnish.messages.records import Recorded, get_receipt_id
from burnish.reasons import ReasonCode
from burnish.runtime.bus import MAX_MESSAGE_BYTES, Bus, Packet

RETRY_INTERVAL_S = 0.5
log = logging.getLogger("client")


class ReplyTimeoutError(BurnishError):
    """No reply arrived in time. The command may or may not have been executed."""

    code = ReasonCode.TIMEOUT


def pack_message(message: Message) -> Packet:
    """Serialise `message` as JSON. Raises `BurnishError` above `MAX_MESSAGE_BYTES`."""
    payload = message.__pydantic_serializer__.to_json(message)
    _check_size(payload)
    return Packet(message.get_topic(), payload, message.retained, message.qos)


def unpack_message[M: Message](packet: Packet, message_type: type[M]) -> M:
    """Parse and validate `packet`. Raises `BurnishError` if it is malformed or oversized."""
    try:
        if not issubclass(message_type, Stop):
            _check_size(packet.payload)
        if issubclass(message_type, Result):
            context = {"kind": packet.topic.partition("/")[2]}
            return message_type.model_validate_json(packet.payload, context=context)
        return message_type.from_payload(packet.payload)
    except (ValidationError, BurnishError) as error:
        raise BurnishError(f"malformed message on {packet.topic}: {format_error(error)}") from error


def _check_size(payload: bytes) -> None:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise BurnishError(
            f"payload of {len(payload):,} bytes exceeds the limit of {MAX_MESSAGE_BYTES:,}"
        )


class Subscription[M: Message]:
    """A bounded FIFO queue of one message type. When it is full, new messages are dropped."""

    def __init__(self, message_type: type[M]) -> None:
        self._message_type = message_type
        self._packets: queue.Queue[Packet] = queue.Queue(20_000)

    def enqueue_packet(self, packet: Packet) -> None:
        with suppress(queue.Full):
            self._packets.put_nowait(packet)

    def poll_message(self, timeout_s: float, predicate: Callable[[M], object] = bool) -> M | None:
        """Return the next message that satisfies `predicate`, or None after `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        while True:
            try:
                message = unpack_message(
                    self._packets.get(timeout=max(0, deadline - time.monotonic())),
                    self._message_type,
                )
            except queue.Empty:
                return None
            except BurnishError as error:
                log.debug("%s", error)
            else:
                if predicate(message):
                    return message

    def get(self, timeout_s: float, predicate: Callable[[M], object] = bool) -> M:
        """As `poll_message`, but raises `ReplyTimeoutError` on a timeout."""
        message = self.poll_message(timeout_s, predicate)
        if message is None:
            raise ReplyTimeoutError(
                f"no message on {self._message_type.topic} within {timeout_s:g} s"
            )
        return message


class _AnyReply(Reply, extra="allow"):
    """A reply of any type. A refusal lacks the fields of the expected type."""


class Client:
    """Sends and receives typed messages on `bus`. Thread-safe."""

    def __init__(self, cell: Cell, bus: Bus) -> None:
        self.cell = cell
        self.bus = bus
        self._subscribe_lock = threading.Lock()
        self._receivers: dict[str, list[Callable[[Packet], None]]] = {}
        self._retained: dict[str, dict[str, Packet]] = {}
        self._delivery_lock = threading.Lock()

    def send(self, message: Message) -> None:
        """Publish `message` once, without waiting for a reply."""
        self.bus.publish(pack_message(message))

    @contextmanager
    def subscribe_to[M: Message](self, message_type: type[M]) -> Iterator[Subscription[M]]:
        """Subscribe to `message_type` within the block. Retained messages are delivered first."""
        subscription = Subscription(message_type)
        self._ensure_subscribed(message_type)
        with self._delivery_lock:
            self._receivers[message_type.topic].append(subscription.enqueue_packet)
            for packet in self._retained[message_type.topic].values():
                subscription.enqueue_packet(packet)
        try:
            yield subscription
        finally:
            with self._delivery_lock:
                self._receivers[message_type.topic].remove(subscription.enqueue_packet)

    @overload
    def send_command(
        self, command: Command, *, timeout_s: float = 5, retry: bool = False
    ) -> Reply: ...
    @overload
    def send_command[R: Reply](
        self, command: Command, reply_type: type[R], *, timeout_s: float = 5, retry: bool = False
    ) -> R: ...
    def send_command(
        self,
        command: Command,
        reply_type: type[Reply] = Reply,
        *,
        timeout_s: float = 5,
        retry: bool = False,
    ) -> Reply:
        """Send `command`, and return its reply as a `reply_type`.

        Raises `BurnishError` with the reason if the command is refused, and `ReplyTimeoutError`
        after `timeout_s`. See `begin_command` for `retry`.
        """
        with self.begin_command(command, reply_type, retry=retry) as wait_for_reply:
            reply = wait_for_reply(timeout_s)
        if reply is None:
            cause = (
                self.bus.get_connection_error()
                or "check that its service is running and that this login may publish on the topic"
            )
            raise ReplyTimeoutError(f"no reply to {command.topic} within {timeout_s:g} s: {cause}")
        return reply

    @contextmanager
    def begin_command[R: Reply](
        self, command: Command, reply_type: type[R], *, retry: bool = False
    ) -> Iterator[Callable[[float], R | None]]:
        """Send `command`, and yield `wait_for_reply(timeout_s)`, which returns None on a timeout.

        With `retry`, the command is resent until a reply arrives. A service that restarts in the
        meantime would execute it again.
        """
        retry_at = time.monotonic() + RETRY_INTERVAL_S if retry else math.inf

        def poll_reply(deadline: float) -> Reply | None:
            return replies.poll_message(
                deadline - time.monotonic(), lambda reply: reply.cause == command.id
            )

        def wait_for_reply(timeout_s: float) -> R | None:
            nonlocal retry_at
            deadline = time.monotonic() + timeout_s
            while not (reply := poll_reply(min(deadline, retry_at))) and retry_at < deadline:
                retry_at = time.monotonic() + RETRY_INTERVAL_S
                self.send(command)
            if reply and reply.refused:
                raise BurnishError(reply.refused, reply.reason_code)
            return unpack_message(pack_message(reply), reply_type) if reply else None

        with self.subscribe_to(_AnyReply) as replies:
            self.send(command)
            yield wait_for_reply

    def record(self, result: Result, *, timeout_s: float = 10) -> None:
        """Resend `result` until the recorder confirms it.

        Raises `ReplyTimeoutError` after `timeout_s`, and `BurnishError` if the journal has a
        different result with the same id.
        """
        deadline = time.monotonic() + timeout_s
        receipt_id = get_receipt_id(result)
        with self.subscribe_to(Recorded) as receipts:
            while (remaining_s := deadline - time.monotonic()) > 0:
                self.send(result)
                if confirmation := receipts.poll_message(
                    min(remaining_s, 1), lambda recorded: receipt_id in recorded.ids
                ):
                    if receipt_id in confirmation.conflicts:
                        message = f"Id {receipt_id!r} is already recorded with different content."
                        raise BurnishError(message, ReasonCode.DUPLICATE_ID)
                    return
        cause = self.bus.get_connection_error() or "check that the recorder is running"
        raise ReplyTimeoutError(
            f"the {result.kind} record was not confirmed within {timeout_s:g} s: {cause}"
        )

    def _ensure_subscribed(self, message_type: type[Message]) -> None:
        def deliver_packet(packet: Packet) -> None:
            with self._delivery_lock:
                if message_type.retained:
                    self._retained[message_type.topic][packet.topic] = packet
                for receiver in self._receivers[message_type.topic]:
                    receiver(packet)

        with self._subscribe_lock:
            if message_type.topic not in self._receivers:
                self._receivers[message_type.topic], self._retained[message_type.topic] = [], {}
                self.bus.subscribe(message_type.topic, deliver_packet, replay=message_type.retained)


@contextmanager
def connected(cell: Cell, role: str = "operator") -> Iterator[Client]:
    """Yield a client on the cell's MQTT broker, with the login and topic rights of `role`.

    Raises `BurnishError` if there is no connection within 3 s.
    """
    from burnish.runtime.mqtt_bus import MqttBus

    bus = MqttBus(cell, role)
    bus.connect()
    try:
        if connection_error := bus.get_connection_error(timeout_s=3):
            raise BurnishError(connection_error)
        yield Client(cell, bus)
    finally:
        bus.close()
