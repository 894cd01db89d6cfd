"""A minimal MQTT 5 server that sets a Receive Maximum and rejects subscriptions."""

import socket
from contextlib import closing

import pytest

from burnish.config.cell import Cell
from burnish.runtime.bus import Packet
from burnish.runtime.mqtt_bus import MqttBus
from tools.testbed.servers import wait_until

RECEIVE_MAXIMUM = 3
PUBLISH, SUBSCRIBE = 3, 8
NOT_AUTHORISED = 0x87


def read_packet(connection):
    """Return the type and body of a packet whose body is under 128 bytes."""
    first_byte, length = connection.recv(2, socket.MSG_WAITALL)
    return first_byte >> 4, connection.recv(length, socket.MSG_WAITALL)


@pytest.fixture
def session():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        broker = {"port": listener.getsockname()[1], "anonymous": True}
        bus = MqttBus(Cell.model_validate({"name": "a", "broker": broker}))
        bus.subscribe("stop", print)
        bus.connect()
        with listener.accept()[0] as connection, closing(bus):
            read_packet(connection)
            connection.sendall(bytes([0x20, 6, 0, 0, 3, 0x21, 0, RECEIVE_MAXIMUM]))
            packet_type, body = read_packet(connection)
            assert packet_type == SUBSCRIBE
            connection.sendall(bytes([0x90, 4, *body[:2], 0, NOT_AUTHORISED]))
            wait_until(lambda: bus.subscription_error)
            yield bus, connection


def test_rejected_subscription_is_reported(session):
    bus, _ = session
    assert "a/stop/#: Not authorized" in bus.subscription_error
    assert bus.get_connection_error() is None


def test_unacknowledged_publications_stay_within_receive_maximum(session):
    bus, connection = session
    for index in range(RECEIVE_MAXIMUM + 1):
        bus.publish(Packet("t", bytes([index]), qos=1))
    bus.publish(Packet("t", b"marker", qos=0))
    bodies = [read_packet(connection)[1] for _ in range(RECEIVE_MAXIMUM + 1)]
    assert bodies[-1].endswith(b"marker")
    connection.sendall(bytes([0x40, 2, *bodies[0][-4:-2]]))
    packet_type, body = read_packet(connection)
    assert (packet_type, body[-1]) == (PUBLISH, RECEIVE_MAXIMUM)
    connection.sendall(bytes([0x40, 2, *body[-4:-2]]))
