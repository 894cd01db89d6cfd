"""Each login records only its own kinds of result, and needs no other right."""

import json

import pytest

from burnish.messages.base import Result
from burnish.messages.records import AnyResult, Gap
from burnish.runtime.bus import Packet
from burnish.runtime.memory_bus import MemoryBus
from burnish_services.demo import load_demo, prepared_cell
from burnish_services.deployment.acl import ROLES, can_publish
from burnish_services.in_process import running
from tools.testbed.cells import CellProcesses, read_results, write_cell
from tools.write_topics import list_message_types

JOB_RESULT = {
    "part": "P1",
    "job": "j",
    "verdict": "pass",
    "ending": "finished",
    "summary": "forged",
}
GAP = {"stream": "scanner", "first": 1, "last": 1, "reason": "lost"}


def test_result_type_must_match_its_topic(tmp_path, broker):
    forgeries = [
        ("result/gap", {**JOB_RESULT, "kind": "part"}),
        ("result/gap", JOB_RESULT),
        ("result/gap", {**GAP, "id": "j.part"}),
        ("result/gap/part", JOB_RESULT),
        ("result", {**JOB_RESULT, "kind": "part"}),
        ("results", {"results": [{**JOB_RESULT, "kind": "part"}]}),
    ]
    with CellProcesses(
        write_cell(tmp_path, 'name = "test"\nservices.recorder = 1', broker)
    ) as cell:
        for topic, fields in forgeries:
            cell.client.bus.publish(Packet(topic, json.dumps(fields).encode(), qos=1))
        cell.client.bus.publish(Packet("result/gloss", b'{"gloss_gu": 3}', qos=1))
        cell.client.record(Gap(**GAP), timeout_s=60)
        assert [result.kind for result in read_results(cell.cell)] == ["settings", "gloss", "gap"]


def test_result_topics_have_expected_publishers():
    topics = {kind.topic for kind in list_message_types() if issubclass(kind, Result)}
    publishers = {topic: {role for role in ROLES if can_publish(role, topic)} for topic in topics}
    written_locally = {"conflict", "drift", "model", "settings", "training"}
    written_locally |= {"baseline", "control", "golden_set", "golden_replay", "recipe"}
    unpublished = {topic.removeprefix("result/") for topic in topics if not publishers[topic]}
    assert unpublished == written_locally
    assert {topic for topic in topics if "line" in publishers[topic]} == {"result/gap"}


def test_result_topic_follows_its_type():
    assert AnyResult(kind="gloss").get_topic() == "result/gloss"


# test_compose.py runs a cleaning cell, with the services of inspection, under the broker's ACL.
@pytest.mark.integration
@pytest.mark.parametrize("kind", ["alignment", "spray", "tube"])
def test_every_service_has_the_rights_that_it_uses(kind, tmp_path, copy_demo_models, monkeypatch):
    published, publish = set(), MemoryBus.publish

    def record_publication(bus, packet):
        published.add((bus, packet.topic))
        publish(bus, packet)

    monkeypatch.setattr(MemoryBus, "publish", record_publication)
    with running(prepared_cell(kind, copy_demo_models(kind, tmp_path / kind))) as client:
        list(load_demo(kind).run_parts(client, ["P1"]))
    roles = {service.client.bus: name for name, service in client.services.items()}
    used = {(roles.get(bus, "operator"), topic) for bus, topic in published}
    assert len(used) > len(roles)
    assert not {(role, topic) for role, topic in used if not can_publish(role, topic)}
