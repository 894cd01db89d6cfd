"""The publish/subscribe interface that `MqttBus` and `MemoryBus` implement."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

MAX_MESSAGE_BYTES = 1_900_000  # Mosquitto 2.1 disconnects a sender at 2,000,000.


@dataclass(frozen=True)
class Packet:
    """A serialised message. `topic` is relative to the cell's topic prefix."""

    topic: str
    payload: bytes
    retain: bool = False
    qos: int = 0


Receiver = Callable[[Packet], None]


class Bus(Protocol):
    """Receivers run on the bus's network thread, so they must only enqueue the packet."""

    # Why the broker rejected a subscription. Publishing, and so a stop command, still works.
    subscription_error: str | None

    def connect(
        self, will: Packet | None = None, on_disconnect: Callable[[], None] | None = None
    ) -> None:
        """Connect in the background, and reconnect until closed.

        `will` is the MQTT last will. `on_disconnect` is called at each connection loss.
        """

    def get_connection_error(self, timeout_s: float = 0) -> str | None:
        """Wait up to `timeout_s` for a connection. Return None if connected, or else the cause."""

    def subscribe(
        self,
        topic: str,
        receiver: Receiver,
        *,
        group: str | None = None,
        replay: bool = False,
        max_qos: int = 1,
    ) -> None:
        """Deliver `topic` and its subtopics to `receiver`.

        Subscribers with the same `group` share the packets, one member each. With `replay`,
        packets that were retained before the subscription are delivered too. With a `max_qos` of 0,
        no packet is acknowledged.
        """

    def publish(self, packet: Packet) -> None:
        """Send `packet` immediately. It is discarded if there is no connection."""

    def close(self) -> None: ...
