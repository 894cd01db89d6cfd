"""Regression tests for lost inputs and deadlocked services."""

import signal
import threading
from collections.abc import Iterator

import numpy as np
import pytest

from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError
from burnish.messages.base import Command, Reply, Result, Stop, Work, compute_deadline
from burnish.messages.frames import SurfaceFrame
from burnish.messages.machine import EndMotion, Home
from burnish.messages.records import MAX_GAP_LENGTH, Gap, Refusal
from burnish.messages.status import Status
from burnish.runtime import dispatch
from burnish.runtime.arrays import ArrayServer
from burnish.runtime.bus import MAX_MESSAGE_BYTES
from burnish.runtime.client import Client, ReplyTimeoutError, connected
from burnish.runtime.input_stream import InputStream
from burnish.runtime.loop import ServiceLoop
from burnish.runtime.memory_bus import MemoryBus, MemoryHub
from burnish.runtime.outbox import MAX_CONSECUTIVE_ATTEMPTS, Outbox
from burnish.runtime.service import Service, urgent
from burnish.runtime.worker_thread import INBOX_SIZE
from burnish.storage.journal import Journal
from burnish_services.clients.machine import move_gantry
from burnish_services.deployment import supervisor
from tools.testbed.cells import wait_until, write_cell

OVERSIZED_DETAIL = {"text": "x" * MAX_MESSAGE_BYTES}


class Hold(Command):
    topic = "command/hold"


class Count(Command):
    topic = "command/count"


class Inflate(Work):
    topic = "work/inflate"


class Toy(Service):
    def start(self):
        self.count = 0
        self.holding, self.released, self.stopped = (threading.Event() for _ in range(3))

    @urgent
    def on_hold(self, _: Hold) -> None:
        self.holding.set()
        self.released.wait(60)

    @urgent
    def on_stop(self, _: Stop) -> None:
        self.stopped.set()

    def on_count(self, command: Count) -> Iterator[Reply]:
        self.count += 1
        yield command.create_reply()

    def on_work(self, work: Inflate) -> Iterator[Result]:
        if work.step == "hang":
            self.released.wait(60)
        if work.step == "raise":
            raise BurnishError("\udcff" * MAX_MESSAGE_BYTES)
        yield Result.answering(work, detail=OVERSIZED_DETAIL)


@pytest.fixture
def toy(tmp_path):
    hub, cell = MemoryHub(), Cell(name="toy", state=tmp_path)
    loop = ServiceLoop(Toy(cell, MemoryBus(hub)))
    loop.start()
    yield loop.service, Client(cell, MemoryBus(hub))
    loop.service.released.set()
    loop.stop()


def test_full_inbox_refuses_commands_but_accepts_stop(toy):
    service, client = toy
    client.send(Hold())
    assert service.holding.wait(30)
    for _ in range(INBOX_SIZE):
        client.send(Hold())
    with pytest.raises(BurnishError, match="more slowly"):
        client.send_command(Hold(), timeout_s=0)
    client.send(Stop())
    service.released.set()
    assert service.stopped.wait(30)


def test_repeated_command_is_answered_but_executed_once(toy):
    service, client = toy
    command = Count()
    assert client.send_command(command, timeout_s=30) == client.send_command(command, timeout_s=30)
    assert service.count == 1


def test_retry_recovers_a_lost_command(toy, monkeypatch):
    service, client = toy
    send, losses = client.send, [None]
    monkeypatch.setattr(client, "send", lambda message: losses.pop() if losses else send(message))
    client.send_command(Count(deadline=compute_deadline(60)), timeout_s=60, retry=True)
    assert service.count == 1


@pytest.mark.parametrize("step", ["yield", "raise"])
def test_oversized_result_becomes_a_refusal(toy, step):
    _, client = toy
    with client.subscribe_to(Refusal) as refusals:
        client.send(Inflate(input_id="x" * 200, step=step))
        assert refusals.get(30).input_id == "x" * 200


@pytest.mark.accuracy
def test_hung_handler_refuses_its_input(toy, monkeypatch):
    monkeypatch.setattr(dispatch, "HANDLER_TIMEOUT_S", 2)
    _, client = toy
    with client.subscribe_to(Refusal) as refusals:
        client.send(Inflate(input_id="in", step="hang"))
        assert "has not finished this input" in refusals.get(30).refused


def test_move_aborts_when_gantry_motion_is_offline():
    client = Client(Cell(name="a"), MemoryBus(MemoryHub()))
    will = Status(service="gantry-motion", instance="main", state="offline")
    with client.subscribe_to(EndMotion) as end_messages:
        with pytest.raises(ReplyTimeoutError, match="gantry-motion is offline"):
            move_gantry(client, Home(), lambda _: client.send(will))
        assert end_messages.get(0).at_once


def test_outbox_rejects_oversized_message():
    outbox = Outbox(lambda _: None, 1, 1)
    with pytest.raises(BurnishError, match="exceeds the limit"):
        outbox.add_message("large", Result(detail=OVERSIZED_DETAIL))
    assert not len(outbox)


def test_unconfirmed_message_does_not_block_outbox():
    sent = []
    outbox = Outbox(sent.append, resend_s=0, window=1)
    unconfirmed_result, next_result = Result(), Result()
    outbox.add_message("stuck", unconfirmed_result)
    outbox.add_message("sound", next_result)
    for _ in range(MAX_CONSECUTIVE_ATTEMPTS):
        outbox.send_due()
    assert next_result in sent
    outbox.confirm_receipts(["sound"])
    assert sent[-1] == unconfirmed_result


@pytest.mark.parametrize("producer_crashes", [False, True])
def test_long_gap_is_counted_completely(tmp_path, producer_crashes):
    cell, sent, lost_count = Cell(name="a", state=tmp_path), [], 2 * MAX_GAP_LENGTH + 5
    inputs = InputStream(cell, "cam", sent.append)
    for _ in range(lost_count):
        inputs.drop_input()
    if producer_crashes:
        inputs.close()
        sent.clear()
        inputs = InputStream(cell, "cam", sent.append)
        inputs.confirm_receipts([sent[0].id])
        assert len(list((tmp_path / "inputs" / "cam").iterdir())) == 2
    inputs.add_input(SurfaceFrame, np.eye(2))
    inputs.close()
    with Journal(tmp_path, writable=True) as journal:
        gaps = journal.commit(message for message in sent if isinstance(message, Gap))
    assert sum(gap.count for gap in gaps) == lost_count


def test_overloaded_camera_does_not_starve_others(tmp_path):
    cell = Cell(name="a", state=tmp_path, arrays={"hold_mb": 0.001})
    array_server = ArrayServer(cell, "cameras")
    busy, other = (
        InputStream(cell, name, lambda _: None, array_server) for name in ("busy", "other")
    )
    busy.add_input(SurfaceFrame, np.eye(100))
    assert other.has_capacity() and not busy.has_capacity()
    busy.close()
    other.close()


def test_second_owner_of_a_stream_is_refused(tmp_path):
    cell = Cell(name="a", state=tmp_path)
    first = InputStream(cell, "scanner", lambda _: None)
    with pytest.raises(BurnishError, match="another program"):
        InputStream(cell, "scanner", lambda _: None)
    first.close()


def test_supervisor_restarts_a_frozen_service(tmp_path, broker, monkeypatch):
    path = write_cell(tmp_path, 'name = "a"\n[services]\nrecorder = 1', broker)
    monkeypatch.setattr(supervisor, "HEARTBEAT_TIMEOUT_S", 3)
    started, start, stopping = [], supervisor._start_child, threading.Event()
    monkeypatch.setattr(
        supervisor, "_start_child", lambda child, path: (start(child, path), started.append(child))
    )
    supervisor_thread = threading.Thread(
        target=supervisor.supervise_services, args=(str(path), ["recorder"], stopping)
    )
    with connected(read_cell(path)) as client, client.subscribe_to(Status) as statuses:
        supervisor_thread.start()
        try:
            frozen = wait_until(
                lambda: started and started[0].last_heartbeat_ns and started[0].process
            )
            frozen.send_signal(signal.SIGSTOP)
            for state in ("offline", "online"):
                statuses.get(60, lambda status, state=state: status.state == state)
        finally:
            stopping.set()
            supervisor_thread.join()
    assert frozen.returncode == -signal.SIGKILL
