"""The MQTT 5 bus.

It uses clean sessions. Mosquitto loses its queues when killed, and does not redeliver a crashed
replica's messages to another, so at-least-once delivery relies on producers resending.
"""

import contextlib
import logging
import socket
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.base import generate_id
from burnish.runtime.bus import Packet, Receiver

log = logging.getLogger("mqtt")
KEEP_ALIVE_S = 5
RETAIN_S = 24 * 3600  # Expires the retained statuses of replicas that no longer exist.
_DEFAULT_RECEIVE_MAXIMUM = 65_535  # MQTT 5's value for a broker that states none.


@dataclass
class _Subscription:
    identifier: int
    replay: bool
    max_qos: int
    receivers: list[Receiver] = field(default_factory=list)


class MqttBus:
    """Logs in as `<site>.<cell>.<role>`, with the secret named `role`."""

    def __init__(self, cell: Cell, role: str = "operator") -> None:
        self._broker = cell.broker
        self._root = f"{cell.broker.prefix}/{cell.site}/{cell.name}/"
        self._broker_label = f"the MQTT broker at {cell.broker.host}:{cell.broker.port}"
        self._connection_error: str | None = f"{self._broker_label} is not responding"
        self._changed = threading.Condition()
        self._subscriptions: dict[str, _Subscription] = {}
        self._subscriptions_by_id: list[_Subscription] = []
        self._acknowledged_id = 0
        self._requested_patterns: dict[int | None, str] = {}
        self.subscription_error: str | None = None
        self._disconnect_callback: Callable[[], None] | None = None
        self._expiry = _create_properties(PacketTypes.PUBLISH, MessageExpiryInterval=RETAIN_S)
        login = cell.get_login(role)
        client = Client(CallbackAPIVersion.VERSION2, f"{login}.{generate_id()}", protocol=MQTTv5)
        if password := cell.read_secret(role):
            client.username_pw_set(login, password)
        elif not cell.broker.anonymous:
            raise BurnishError(
                f"{cell.secrets / role}: the password of login {login} is missing. Run "
                "`burnish init` on the cell's directory, or set broker.anonymous = true."
            )
        if cell.broker.tls:
            try:
                client.tls_set(str(cell.broker.ca_file) if cell.broker.ca_file else None)
            except OSError as error:
                raise BurnishError(f"broker.ca_file {cell.broker.ca_file}: {error}") from error
        client.suppress_exceptions = True  # An exception would terminate the network thread.
        client.connect_timeout = 2
        client.reconnect_delay_set(1, 1)
        client.max_inflight_messages_set(_DEFAULT_RECEIVE_MAXIMUM)
        client.max_queued_messages_set(10_000)
        client.on_socket_open = _disable_nagle
        client.on_connect = self._on_connect
        client.on_connect_fail = self._on_connect_fail
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        self._client = client

    def connect(
        self, will: Packet | None = None, on_disconnect: Callable[[], None] | None = None
    ) -> None:
        self._disconnect_callback = on_disconnect
        if will:
            expiry = _create_properties(PacketTypes.WILLMESSAGE, MessageExpiryInterval=RETAIN_S)
            self._client.will_set(self._root + will.topic, will.payload, 1, will.retain, expiry)
        self._client.connect_async(self._broker.host, self._broker.port, KEEP_ALIVE_S)
        self._client.loop_start()

    def get_connection_error(self, timeout_s: float = 0) -> str | None:
        with self._changed:
            self._changed.wait_for(lambda: self._connection_error is None, timeout_s)
            return self._connection_error

    def subscribe(
        self,
        topic: str,
        receiver: Receiver,
        *,
        group: str | None = None,
        replay: bool = False,
        max_qos: int = 1,
    ) -> None:
        pattern = (f"$share/{group}/" if group else "") + f"{self._root}{topic}/#"
        with self._changed:
            if pattern not in self._subscriptions:
                self._subscriptions_by_id.append(
                    _Subscription(len(self._subscriptions_by_id) + 1, replay, max_qos)
                )
                self._subscriptions[pattern] = self._subscriptions_by_id[-1]
            self._subscriptions[pattern].receivers.append(receiver)
            if self._connection_error is None:
                request_id = self._send_subscribe(pattern)
                self._changed.wait_for(lambda: self._acknowledged_id == request_id, 2)

    def publish(self, packet: Packet) -> None:
        if self._connection_error is None:
            topic, expiry = self._root + packet.topic, self._expiry if packet.retain else None
            self._last_publication = self._client.publish(
                topic, packet.payload, packet.qos, packet.retain, expiry
            )

    def close(self) -> None:
        self._disconnect_callback = None
        with contextlib.suppress(AttributeError, RuntimeError, ValueError):
            self._last_publication.wait_for_publish(1)
        self._client.disconnect()
        self._client.loop_stop()

    def _send_subscribe(self, pattern: str) -> int | None:
        subscription = self._subscriptions[pattern]
        # `retainAsPublished` lets a service detect and reject a retained command.
        options = SubscribeOptions(
            qos=subscription.max_qos,
            retainAsPublished=True,
            retainHandling=0 if subscription.replay else 2,
        )
        properties = _create_properties(
            PacketTypes.SUBSCRIBE, SubscriptionIdentifier=subscription.identifier
        )
        request_id = self._client.subscribe(pattern, options=options, properties=properties)[1]
        self._requested_patterns[request_id] = pattern
        return request_id

    def _on_connect(
        self, client: Client, _: Any, __: Any, reason: ReasonCode, properties: Any
    ) -> None:
        with self._changed:
            if reason.is_failure:
                self._connection_error = f"{self._broker_label} refused the login: {reason}"
                return
            # Paho ignores Receive Maximum, and its setter refuses an established connection.
            client._max_inflight_messages = getattr(
                properties, "ReceiveMaximum", _DEFAULT_RECEIVE_MAXIMUM
            )
            self.subscription_error = None
            for pattern in self._subscriptions:
                self._send_subscribe(pattern)
            self._connection_error = None
            self._changed.notify_all()

    def _on_connect_fail(self, *_: Any) -> None:
        error = sys.exception()  # Paho calls this inside its `except` block.
        self._connection_error = (
            f"{self._broker_label} cannot be reached: {getattr(error, 'strerror', None) or error}. "
            "Start it, or correct [broker] in the cell file."
        )

    def _on_disconnect(self, *_: Any) -> None:
        with self._changed:
            was_connected, self._connection_error = (
                not self._connection_error,
                self._connection_error or f"{self._broker_label} is disconnected",
            )
        if was_connected and self._disconnect_callback:
            self._disconnect_callback()

    def _on_subscribe(
        self, _: Client, __: Any, request_id: int, reasons: list[ReasonCode], ___: Any
    ) -> None:
        with self._changed:
            pattern = self._requested_patterns.pop(request_id, None)
            if reasons[0].is_failure:
                self.subscription_error = (
                    f"{self._broker_label} rejected the subscription to {pattern}: {reasons[0]}. "
                    "Grant this login access to it."
                )
                log.warning("%s", self.subscription_error)
            self._acknowledged_id = request_id
            self._changed.notify_all()

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        topic = message.topic.removeprefix(self._root)
        packet = Packet(topic, bytes(message.payload), bool(message.retain), message.qos)
        for identifier in getattr(message.properties, "SubscriptionIdentifier", ()):
            for receiver in self._subscriptions_by_id[identifier - 1].receivers:
                receiver(packet)


def _disable_nagle(_: Client, __: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _create_properties(packet_type: int, **values: int) -> Properties:
    properties = Properties(packet_type)  # type: ignore[no-untyped-call, unused-ignore]
    for name, value in values.items():
        setattr(properties, name, value)
    return properties
