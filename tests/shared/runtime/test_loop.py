import threading
from collections.abc import Iterator

import pytest

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.base import Command, Message, Reply, Result, Stop, Work, compute_deadline
from burnish.messages.records import Recorded, Refusal
from burnish.messages.status import Status
from burnish.runtime.bus import MAX_MESSAGE_BYTES, Packet
from burnish.runtime.client import Client, ReplyTimeoutError, pack_message
from burnish.runtime.loop import ServiceLoop
from burnish.runtime.memory_bus import MemoryBus, MemoryHub
from burnish.runtime.service import Service, urgent
from burnish.runtime.worker_thread import INBOX_SIZE


class Count(Command):
    topic = "command/count"
    by: int = 1


class Block(Message):
    topic = "block"


class Divide(Work):
    topic = "work/divide"
    by: float


class Divided(Result):
    topic = "result/divided"
    value: float


class ToyCounter(Service):
    def start(self):
        self.total = 0
        self.blocked, self.stopped = threading.Event(), threading.Event()

    def on_count(self, command: Count) -> Iterator[Reply]:
        if command.by < 0:
            raise BurnishError("by must not be negative")
        self.total += command.by
        yield command.create_reply()

    def on_divide(self, work: Divide) -> Iterator[Divided]:
        yield Divided.answering(work, value=1 / work.by)

    def on_block(self, _: Block) -> None:
        self.blocked.set()
        self.stopped.wait(60)

    @urgent
    def on_stop(self, _: Stop) -> None:
        self.stopped.set()


@pytest.fixture
def hub():
    return MemoryHub()


@pytest.fixture
def loop(hub, tmp_path):
    cell = Cell(name="toy", state=tmp_path, arrays={"resend_s": 0.05})
    loop = ServiceLoop(ToyCounter(cell, MemoryBus(hub)))
    loop.start()
    yield loop
    loop.stop()


@pytest.fixture
def client(hub, loop):
    return Client(loop.service.cell, MemoryBus(hub))


def test_command_is_executed_once(client, loop):
    command = Count(by=2)
    client.send_command(command)
    client.send(command)
    client.send_command(Count(by=1))
    assert loop.service.total == 3


def test_stale_and_retained_commands_are_refused(client, loop):
    with pytest.raises(BurnishError, match="stale"):
        client.send_command(Count(deadline=compute_deadline(-1)))
    with client.subscribe_to(Reply) as replies:
        client.bus.publish(Packet(Count.topic, pack_message(Count()).payload, retain=True))
        assert "retained" in replies.get(30).refused
    assert loop.service.total == 0


def test_handler_error_refuses_the_command(client):
    with pytest.raises(BurnishError, match="must not be negative"):
        client.send_command(Count(by=-1))


def test_unhandled_command_times_out(client):
    class Unhandled(Command):
        topic = "command/unhandled"

    with pytest.raises(ReplyTimeoutError, match="command/unhandled"):
        client.send_command(Unhandled(), timeout_s=0.05)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"\xff\x00", "Invalid JSON"),
        (b'{"id": "a", "by": 1}', "is missing deadline"),
        (b'{"id": "a", "bye": 1}', "bye is not a known key"),
        (b'{"id": "a", "by": "many"}', "by is 'many'"),
        (b" " * (MAX_MESSAGE_BYTES + 1), "exceeds the limit"),
    ],
    ids=["bytes", "no deadline", "misspelt", "wrong type", "too large"],
)
def test_malformed_message_is_logged_and_skipped(client, loop, caplog, payload, cause):
    client.bus.publish(Packet(Count.topic, payload))
    client.send_command(Count())
    (line,) = caplog.messages
    assert "command/count" in line and cause in line
    assert loop.service.total == 1


def test_malformed_command_gets_a_refusal(client):
    with client.subscribe_to(Reply) as replies:
        client.bus.publish(Packet(Count.topic, b'{"id": "mine"}'))
        reply = replies.get(30)
    assert reply.cause == "mine" and "deadline" in reply.refused


def test_repeated_work_gives_the_same_result_id(client):
    with client.subscribe_to(Divided) as results:
        for _ in range(2):
            client.send(Divide(input_id="in-1", by=4, part="P1"))
        first, second = results.get(30), results.get(30)
    assert (first.id, first.part, first.value) == (second.id, "P1", 0.25)


def test_handler_exception_refuses_the_input(client):
    with client.subscribe_to(Refusal) as refusals:
        client.send(Divide(input_id="in-1", by=0))
        refusal = refusals.get(30)
    assert (refusal.input_id, refusal.verdict, refusal.service) == (
        "in-1",
        "refused",
        "toy-counter",
    )


@pytest.mark.parametrize("payload", [b"{}", b"", b"STOP"])
def test_stop_bypasses_a_full_inbox(client, loop, payload):
    client.send(Block())
    assert loop.service.blocked.wait(30)
    for _ in range(INBOX_SIZE + 5):
        client.send(Block())
    client.bus.publish(Packet("stop", payload))
    assert loop.service.stopped.wait(30)


def test_heartbeat_reports_busy_time_and_drops(client, loop):
    client.send(Block())
    assert loop.service.blocked.wait(30)
    for _ in range(INBOX_SIZE + 5):
        client.send(Block())
    with client.subscribe_to(Status) as statuses:
        status = statuses.get(30, lambda status: status.dropped == 5)
    loop.service.stopped.set()
    assert status.busy_s > 0 and status.waiting == INBOX_SIZE and status.state == "online"


def test_result_without_input_is_resent_until_recorded(client, loop):
    result = Divided(value=1)
    with client.subscribe_to(Divided) as results:
        loop.service.send(result)
        assert [results.get(30).id for _ in range(2)] == [result.id] * 2
    client.send(Recorded(ids=[result.id]))
    assert loop.service.outbox.wait_until_empty(30)


def test_stopped_service_publishes_its_state(hub):
    loop = ServiceLoop(ToyCounter(Cell(name="toy"), MemoryBus(hub)))
    loop.start()
    loop.stop()
    with Client(loop.service.cell, MemoryBus(hub)).subscribe_to(Status) as statuses:
        assert statuses.get(0).state == "stopped"


@pytest.mark.parametrize(
    ("grace_s", "logged"), [(600, []), (0, ["device is booting", "recovered"])]
)
def test_startup_problem_is_not_logged_during_grace(hub, caplog, monkeypatch, grace_s, logged):
    monkeypatch.setattr("burnish.runtime.loop.STARTUP_GRACE_S", grace_s)
    loop = ServiceLoop(ToyCounter(Cell(name="toy"), MemoryBus(hub)))
    loop.service.problem = "device is booting"
    with Client(loop.service.cell, MemoryBus(hub)).subscribe_to(Status) as statuses:
        loop.start()
        assert statuses.get(30).problem == "device is booting"
    loop.service.problem = None
    loop.stop()
    assert caplog.messages == logged
