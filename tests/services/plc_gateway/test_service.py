"""The gateway and the MES topics in a running inspection cell."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.jobs import ControlJob, GetJob, JobAccepted, JobReply, StartJob
from burnish.messages.parts import PartReworked
from burnish.reasons import Reason, ReasonCode
from burnish.records.backup import back_up, restore
from burnish.runtime.host import ServiceHost
from burnish.runtime.memory_bus import MemoryBus
from burnish.runtime.mqtt_bus import MqttBus
from burnish_services.catalog import list_replicas
from burnish_services.deployment.acl import can_publish
from burnish_services.deployment.factory import create_service
from burnish_services.in_process import running
from burnish_services.job_runner.operating import run_part
from burnish_services.plc_gateway.codes import REASON_NUMBERS, ErrorCode
from tests.docs.pages import REPOSITORY, read_code_blocks
from tests.support.demo_cells import copy_cell
from tools.testbed.cells import CellProcesses, read_results, wait_until
from tools.testbed.plc import (
    AWAITING_OPERATOR,
    BUSY,
    CLEAR_ERROR,
    ENABLE,
    READY,
    STOP,
    VALID,
    Plc,
    find_violations,
    format_plc_sections,
    run_with_faults,
)
from tools.testbed.servers import find_free_port
from tools.testbed.skipping import skip_unless_ci

pytestmark = pytest.mark.integration

PROMPTED_RECIPE = """
[recipes.prompted]
kind = "inspection"
camera = "surface"
number = 3
max_ra_um = 100
views.top = { prompt = "Turn the part over." }
"""


@pytest.fixture
def create_cell(inspection_template, tmp_path):
    def create_cell(broker_section="", **modbus):
        path = copy_cell(inspection_template, tmp_path / "cell")
        for database_file in path.parent.glob("state/*.sqlite*"):
            database_file.unlink()
        sections = format_plc_sections(find_free_port(), **modbus) + PROMPTED_RECIPE
        path.write_text(path.read_text() + sections + broker_section)
        return read_cell(path)

    return create_cell


@pytest.fixture
def line(create_cell):
    """A client of an in-process cell, and its PLC."""
    with running(cell := create_cell()) as client, Plc(cell.modbus.port) as plc:
        yield client, plc


@pytest.fixture
def lost_topics(monkeypatch):
    """The in-process bus discards packets on the topics in this set."""
    topics, publish = set(), MemoryBus.publish
    monkeypatch.setattr(
        MemoryBus, "publish", lambda bus, packet: packet.topic in topics or publish(bus, packet)
    )
    return topics


@contextmanager
def run_on_broker(cell, excluded_service=None):
    """Run the services on threads, which start much faster than processes."""

    @contextmanager
    def open_service(name, cell):
        yield create_service(name, cell, MqttBus(cell, name))

    with ExitStack() as stack:
        for name in list_replicas(cell):
            if name != excluded_service:
                host = ServiceHost(lambda cell, name=name: open_service(name, cell))
                host.start(cell)
                stack.callback(host.stop)
        yield


def test_mbpoll_takes_a_part_from_trigger_to_verdict(line):
    if not shutil.which("mbpoll"):
        skip_unless_ci("mbpoll is not installed: sudo apt-get install mbpoll")
    client, plc = line

    def run_mbpoll(options, *values):
        command = f"mbpoll -0 -1 -q -a 17 -o 10 -p {plc.port} {options} 127.0.0.1".split()
        return subprocess.run([*command, *map(str, values)], capture_output=True, text=True)

    def read_values(options):
        rows = [row for row in run_mbpoll(options).stdout.splitlines() if row.startswith("[")]
        return [row.split()[1] for row in rows]

    run_mbpoll("-r 0", ENABLE)
    wait_until(lambda: int(read_values("-r 100")[0]) & READY)
    run_mbpoll("-r 2", 1)
    run_mbpoll("-r 10", "0x4131", "0x3700")
    run_mbpoll("-r 30", "0x4c39")
    run_mbpoll("-r 0", 3)
    wait_until(lambda: int(read_values("-r 100")[0]) & VALID)
    (recorded,) = read_results(client.cell, kind="part")
    assert (recorded.part, recorded.lot, recorded.recipe) == ("A17", "L9", "loose")
    assert read_values("-r 110 -c 5") == ["0", "1", "1", "0", "1"]
    assert read_values("-r 130 -c 3 -t 4:hex") == ["0x4131", "0x3700", "0x0000"]
    expected = [recorded.values[key] for key in ("ra_um", "low_um", "high_um")]
    measured = map(float, read_values("-r 116 -c 3 -t 4:float -B"))
    assert list(measured) == pytest.approx(expected, rel=1e-5)
    assert "Illegal data address" in run_mbpoll("-r 112", 2).stderr
    run_mbpoll("-r 0", 5)
    assert read_values("-r 103") == ["0"]


def test_verdict_is_the_part_status_and_not_that_of_the_run(line):
    client, plc = line
    assert plc.run_part("A", 2).verdict == "fail"
    assert plc.run_part("A", 1).verdict == "fail"
    assert read_results(client.cell, kind="part")[-1].verdict == "pass"
    mistyped = plc.run_part("a", 1)
    assert mistyped.verdict == "refused"
    assert mistyped.reason == REASON_NUMBERS[ReasonCode.UNIDENTIFIED_PART]
    client.record(PartReworked(part="A", by="Quality", reason="polished"))
    assert plc.run_part("A", 1).verdict == "pass"


def test_pass_that_the_recorder_blocks_is_not_a_pass(line, monkeypatch):
    client, plc = line
    block = Reason(ReasonCode.DRIFT, "The model has drifted.")
    monkeypatch.setattr(
        client.services["recorder"],
        "apply_pass_blocks",
        lambda result: result.block_pass(block) if result.kind == "roughness" else result,
    )
    result = plc.run_part("A")
    assert (result.verdict, result.reason) == ("measure", REASON_NUMBERS[ReasonCode.DRIFT])


def test_queued_pass_is_revoked_with_the_part_status(line):
    client, plc = line
    for part, recipe_number in ("A", 1), ("B", 1), ("C", 1), ("B", 2), ("C", 3):
        plc.start_part(part, recipe_number)
    plc.wait_for_bits(AWAITING_OPERATOR)
    client.record(PartReworked(part="A", by="Quality", reason="polished"))
    revoked = plc.scan_until(lambda outputs: outputs.verdict == "refused", timeout_s=20)
    assert revoked.reason == REASON_NUMBERS[ReasonCode.AWAITING_INSPECTION]
    results = [plc.take_result() for _ in range(4)]
    assert [result.sequence for result in results] == [1, 2, 3, 4]
    # The second run of C is unfinished, which is no evidence against the first.
    assert [result.verdict for result in results] == ["refused", "fail", "pass", "fail"]


def test_restored_cell_repeats_no_result_or_sequence_number(create_cell, tmp_path):
    with running(cell := create_cell()), Plc(cell.modbus.port) as plc:
        plc.start_part("A")
        plc.wait_for_bits(VALID)
        back_up(cell.source.path, tmp_path / "backup.zip", images=False)
        last_sequence = plc.take_result().sequence
    shutil.rmtree(cell.state)
    restore(tmp_path / "backup.zip", cell.source.path)
    with running(cell), Plc(cell.modbus.port) as plc:
        result = plc.run_part("B", 2)
    assert (result.part, result.verdict) == ("B", "fail") and result.sequence > last_sequence


def test_renumbered_recipe_applies_to_the_next_trigger(line):
    client, plc = line
    plc.wait_for_bits(READY)
    path = client.cell.source.path
    text = path.read_text().replace("number = 1\n", "number = 9\n")
    path.write_text(text.replace("number = 2\n", "number = 1\n"))
    plc.run_part("A", 1)
    assert read_results(client.cell, kind="start")[0].recipe == "tight"


def test_waiting_job_is_shown_and_stop_aborts_it(line):
    client, plc = line
    plc.start_part("A", 3)
    plc.wait_for_bits(AWAITING_OPERATOR)
    assert plc.pulse_trigger("B").error == ErrorCode.BUSY
    client.send_command(ControlJob(action="confirm"), timeout_s=60)
    assert plc.take_result().verdict == "pass"
    plc.start_part("C", 3)
    plc.wait_for_bits(AWAITING_OPERATOR)
    plc.control |= STOP
    result = plc.take_result()
    assert (result.verdict, result.reason) == ("refused", REASON_NUMBERS[ReasonCode.JOB_ABORTED])
    assert read_results(client.cell, kind="part")[-1].by == "PLC"


def test_job_that_never_starts_does_not_inherit_an_earlier_pass(create_cell, lost_topics):
    with running(cell := create_cell(start_timeout_s=0.3)) as client, Plc(cell.modbus.port) as plc:
        for part, recipe in ("A", "loose"), ("B", "tight"):
            run_part(client, StartJob(recipe=recipe, part=part))
        lost_topics.add(StartJob.topic)
        result = plc.run_part("A")
        assert (result.verdict, result.reason) == ("refused", REASON_NUMBERS[ReasonCode.TIMEOUT])
        assert plc.run_part("B").verdict == "fail"


def test_start_that_job_runner_refuses_gets_a_result(line):
    client, plc = line
    plc.wait_for_bits(READY)
    client.cell.source.path.write_text("[")
    result = plc.run_part("A")
    expected_reason = REASON_NUMBERS[ReasonCode.CONFIGURATION_INVALID]
    assert (result.part, result.verdict, result.reason) == ("A", "refused", expected_reason)


def test_repeat_of_a_refused_start_is_answered_after_many_other_replies(line):
    client, _ = line
    starts = [StartJob(recipe="missing", part="A") for _ in range(40)]
    for start in *starts, starts[0]:
        with pytest.raises(BurnishError) as error:
            client.send_command(start, timeout_s=60)
    assert error.value.code == ReasonCode.STALE_COMMAND


def test_stop_cancels_a_pending_start_and_latches_if_unconfirmed(line, lost_topics):
    client, plc = line
    lost_topics |= {StartJob.topic, "stop"}
    plc.start_part("A")
    plc.control |= STOP
    plc.scan_until(lambda outputs: outputs.error == ErrorCode.STOP_UNCONFIRMED)
    lost_topics.clear()
    assert plc.take_result().reason == REASON_NUMBERS[ReasonCode.JOB_ABORTED]
    gateway = client.services["plc-gateway"]
    assert "Stop NOT confirmed" in wait_until(lambda: gateway.problem)
    plc.control = ENABLE
    assert not plc.scan_until(lambda outputs: not outputs.bits & BUSY).bits & READY
    plc.control |= CLEAR_ERROR
    assert plc.run_part("B").verdict == "pass"
    assert [start.part for start in read_results(client.cell, kind="start")] == ["B"]


def test_result_arrives_although_the_replies_are_lost(line, lost_topics):
    _, plc = line
    lost_topics |= {"reply/job", "reply/outcome", "state/part"}
    assert plc.run_part("A").verdict == "pass"


def test_random_kills_lose_and_repeat_nothing(create_cell, broker):
    cell = create_cell(broker.toml)
    others = [name for name in cell.services if name != "plc-gateway"]
    with (
        run_on_broker(cell, "plc-gateway"),
        CellProcesses(cell.source.path, others) as processes,
        Plc(cell.modbus.port) as plc,
    ):
        targets = [None, "connection", "plc-gateway", "connection", "broker", "plc-gateway", None]
        triggers, results, _ = run_with_faults(processes, broker, plc, targets, seed=0)
        assert find_violations(cell, plc, triggers, results) == []


def test_job_outcome_can_be_requested_at_any_time(line):
    client, _ = line

    def request_job(**key):
        return client.send_command(GetJob(**key), JobReply, timeout_s=60)

    start = StartJob(recipe="prompted", part="A")
    with pytest.raises(BurnishError) as error:
        request_job(start=start.id)
    assert error.value.code == ReasonCode.UNKNOWN_JOB
    run_part(client, StartJob(recipe="tight", part="A"))
    job_id = client.send_command(start := StartJob(recipe="prompted", part="A"), JobAccepted).job
    assert request_job(job=job_id).outcome is None
    wait_until(lambda: client.services["job-runner"]._get_state().stage == "waiting")
    client.send_command(ControlJob(action="confirm"), timeout_s=60)
    outcome = wait_until(lambda: request_job(start=start.id).outcome)
    assert (outcome.verdict, outcome.job_verdict, outcome.status.run) == ("fail", "pass", job_id)
    assert client.send_command(start, JobAccepted, timeout_s=60).outcome == outcome
    dry_run = run_part(client, StartJob(recipe="loose", part="A", dry_run=True))
    assert wait_until(lambda: request_job(job=dry_run.job).outcome).verdict is None


def test_manual_client_gets_the_outcome_once(create_cell, broker):
    (source,) = read_code_blocks(REPOSITORY / "docs/plant.md", "python")
    assert len(source.splitlines()) < 30 and "import burnish" not in source
    exec(source, namespace := {})
    cell = create_cell(broker.toml)

    def run_client(start_id, recipe):
        login = ("127.0.0.1", broker.port), cell.site, cell.name, "password"
        return namespace["run_part"](*login, start_id, recipe, "A", timeout_s=60)

    with run_on_broker(cell, "plc-gateway"):
        outcome = run_client("order-1", "loose")
        assert outcome["verdict"] == outcome["status"]["status"] == "pass"
        assert run_client("order-1", "loose") == outcome
        with pytest.raises(RuntimeError, match="unknown_recipe"):
            run_client("order-2", "missing")
    assert len(read_results(cell, kind="start")) == 1
    assert can_publish("line", GetJob.topic) and can_publish("job-runner", JobReply.topic)
