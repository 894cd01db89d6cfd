import os
import time

import pytest

from burnish.devices.link import DeviceFault, Link


@pytest.fixture
def terminal():
    """Yield the device's descriptor and a `Link` on a pseudo-terminal."""
    device, port = os.openpty()
    link = Link(os.ttyname(port), 115200, b"\n", "gantry")
    yield device, link
    link.close()
    os.close(port)
    os.close(device)


def test_complete_write_succeeds_although_the_thread_is_then_descheduled(terminal, monkeypatch):
    (device, link), write = terminal, os.write

    def write_and_sleep(descriptor, data):
        byte_count = write(descriptor, data)
        time.sleep(0.25)
        return byte_count

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_and_sleep)
        link.write_bytes(b"?")
    assert os.read(device, 10) == b"?"


def test_write_to_a_blocked_port_times_out(terminal):
    with pytest.raises(DeviceFault, match=r"gantry's port .* \(Write timeout\)"):
        terminal[1].write_bytes(bytes(1_000_000))


def test_write_to_a_closed_port_is_a_fault(terminal):
    terminal[1].close()
    with pytest.raises(DeviceFault, match="not open"):
        terminal[1].write_bytes(b"?")
