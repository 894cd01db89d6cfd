"""The contract that both buses implement."""

import queue
import socket

import pytest

from burnish.config.cell import Cell
from burnish.runtime.bus import Packet
from burnish.runtime.memory_bus import MemoryBus, MemoryHub
from burnish.runtime.mqtt_bus import MqttBus
from tools.testbed.servers import wait_until


@pytest.fixture
def buses():
    opened = []
    yield opened
    for bus in opened:
        bus.close()


@pytest.fixture
def connect_mqtt(broker, buses):
    def connect_bus(name="a", **hooks):
        buses.append(MqttBus(Cell(name=name, broker={"port": broker.port, "anonymous": True})))
        buses[-1].connect(**hooks)
        assert buses[-1].get_connection_error(timeout_s=30) is None
        return buses[-1]

    return connect_bus


@pytest.fixture(params=["memory", pytest.param("mqtt", marks=pytest.mark.integration)])
def connect(request):
    hub = MemoryHub()
    return (
        request.getfixturevalue("connect_mqtt")
        if request.param == "mqtt"
        else lambda: MemoryBus(hub)
    )


def subscribe_queue(bus, topic, **options):
    packets = queue.Queue()
    bus.subscribe(topic, packets.put, **options)
    return packets


def receive_payloads(packets, count):
    return [packets.get(timeout=30).payload for _ in range(count)]


def test_topic_and_subtopics_arrive_in_order(connect):
    received, sender = subscribe_queue(connect(), "frame"), connect()
    for topic in ("frame", "frames", "other/frame", "frame/spot"):
        sender.publish(Packet(topic, topic.encode()))
    assert receive_payloads(received, 2) == [b"frame", b"frame/spot"]


@pytest.mark.integration
@pytest.mark.parametrize("max_qos", [0, 1])
def test_subscription_limits_the_qos(connect_mqtt, max_qos):
    received = subscribe_queue(connect_mqtt(), "result", max_qos=max_qos)
    connect_mqtt().publish(Packet("result", b"1", qos=1))
    assert received.get(timeout=30).qos == max_qos


def test_overlapping_subscriptions_get_one_copy(connect):
    bus = connect()
    broad, narrow, duplicate = (
        subscribe_queue(bus, "result"),
        subscribe_queue(bus, "result/a"),
        subscribe_queue(bus, "result"),
    )
    for payload in (b"1", b"2"):
        bus.publish(Packet("result/a", payload))
    assert [receive_payloads(received, 2) for received in (broad, narrow, duplicate)] == [
        [b"1", b"2"]
    ] * 3


def test_shared_subscription_distributes_messages(connect):
    members, sender = [subscribe_queue(connect(), "work", group="g") for _ in range(2)], connect()
    for number in range(10):
        sender.publish(Packet("work", bytes([number])))
    delivered = [payload for member in members for payload in receive_payloads(member, 5)]
    assert sorted(delivered) == [bytes([number]) for number in range(10)]


def test_retained_message_is_replayed_on_request(connect):
    sender = connect()
    echo = subscribe_queue(sender, "state")
    sender.publish(Packet("state", b"old", retain=True))
    assert echo.get(timeout=30).retain
    replayed, live = (
        subscribe_queue(connect(), "state", replay=True),
        subscribe_queue(connect(), "state"),
    )
    sender.publish(Packet("state", b"new"))
    assert receive_payloads(replayed, 2) == [b"old", b"new"]
    assert receive_payloads(live, 1) == [b"new"]


def test_closed_member_leaves_its_group(connect):
    closed_bus, open_bus = connect(), connect()
    subscribe_queue(closed_bus, "work", group="g")
    received = subscribe_queue(open_bus, "work", group="g")
    closed_bus.close()
    subscribe_queue(
        connect(), "sync"
    )  # A round trip, after which the broker has seen the disconnect.
    for _ in range(4):
        open_bus.publish(Packet("work", b"x"))
    assert receive_payloads(received, 4) == [b"x"] * 4


def test_cells_on_one_broker_are_isolated(connect_mqtt):
    own_bus, other_bus = connect_mqtt("a"), connect_mqtt("b")
    received, echo = subscribe_queue(own_bus, "stop"), subscribe_queue(other_bus, "stop")
    other_bus.publish(Packet("stop", b"theirs"))
    echo.get(timeout=30)
    own_bus.publish(Packet("stop", b"ours"))
    assert receive_payloads(received, 1) == [b"ours"]


def test_reconnect_resubscribes_without_buffering(connect_mqtt, broker):
    disconnects = []
    bus = connect_mqtt(on_disconnect=lambda: disconnects.append(1))
    received = subscribe_queue(bus, "command")
    broker.kill()
    assert "broker" in wait_until(bus.get_connection_error)
    bus.publish(Packet("command", b"while offline", qos=1))
    broker.start()
    assert bus.get_connection_error(timeout_s=30) is None
    bus.publish(Packet("command", b"after", qos=1))
    assert receive_payloads(received, 1) == [b"after"]
    assert disconnects == [1]


def test_will_is_sent_on_connection_loss(connect_mqtt):
    received = subscribe_queue(connect_mqtt(), "status")
    failing_bus = connect_mqtt(will=Packet("status/a", b"offline", retain=True))
    failing_bus._client.socket().shutdown(socket.SHUT_RDWR)
    assert receive_payloads(received, 1) == [b"offline"]


def test_receiver_exception_does_not_stop_delivery(connect_mqtt):
    bus = connect_mqtt()
    bus.subscribe("bad", lambda packet: 1 / 0)
    received = subscribe_queue(bus, "good")
    bus.publish(Packet("bad", b""))
    bus.publish(Packet("good", b"still here"))
    assert receive_payloads(received, 1) == [b"still here"]
