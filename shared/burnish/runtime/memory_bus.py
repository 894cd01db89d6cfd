"""An in-process bus for the demo and tests. It carries the same payloads as MQTT."""

import threading
from collections import deque
from collections.abc import Callable

from burnish.runtime.bus import Packet, Receiver


def _match_topic(topic: str, packet: Packet) -> bool:
    return f"{packet.topic}/".startswith(f"{topic}/")


class MemoryHub:
    """The in-process broker: subscriptions and retained packets, shared by a cell's buses."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.retained: dict[str, Packet] = {}
        self.groups: dict[tuple[str, object], deque[tuple[MemoryBus, Receiver]]] = {}


class MemoryBus:
    def __init__(self, hub: MemoryHub) -> None:
        self._hub = hub
        self.subscription_error: str | None = None

    def connect(
        self, will: Packet | None = None, on_disconnect: Callable[[], None] | None = None
    ) -> None:
        """Do nothing: an in-process bus is always connected."""

    def get_connection_error(self, timeout_s: float = 0) -> str | None:
        return None

    def subscribe(
        self,
        topic: str,
        receiver: Receiver,
        *,
        group: str | None = None,
        replay: bool = False,
        max_qos: int = 1,
    ) -> None:
        with self._hub.lock:
            members = self._hub.groups.setdefault((topic, group or object()), deque())
            members.append((self, receiver))
            for packet in list(self._hub.retained.values()) if replay else ():
                if _match_topic(topic, packet):
                    receiver(packet)

    def publish(self, packet: Packet) -> None:
        with self._hub.lock:
            if packet.retain:
                self._hub.retained[packet.topic] = packet
            for (topic, _), members in list(self._hub.groups.items()):
                if _match_topic(topic, packet):
                    members.rotate()
                    members[0][1](packet)

    def close(self) -> None:
        with self._hub.lock:
            self._hub.groups = {
                key: remaining
                for key, members in self._hub.groups.items()
                if (remaining := deque(member for member in members if member[0] is not self))
            }
