"""The status in running cells, on Mosquitto and InfluxDB."""

import threading
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.messages.jobs import ControlJob, JobState, StartJob
from burnish.messages.machine import GantryState
from burnish.messages.parts import GetPartStatus, PartStatusChanged, PartStatusReply
from burnish.messages.profile import ProfileBatch
from burnish.messages.records import Recorded
from burnish.messages.spray import SprayRun
from burnish.runtime.client import connected
from burnish.runtime.input_stream import InputStream
from burnish.runtime.loop import ServiceLoop
from burnish.runtime.mqtt_bus import MqttBus
from burnish.runtime.profiles import sending_profiles
from burnish.sim.booth import Booth
from burnish.sim.tube import scan
from burnish.storage.influx import InfluxClient
from burnish_services.clients.machine import query_state
from burnish_services.clients.spray import announce_run
from burnish_services.demo import read_demo_cell_file
from burnish_services.deployment.acl import can_publish
from burnish_services.deployment.factory import create_service
from burnish_services.in_process import running
from burnish_services.job_runner.operating import run_part
from tools.dashboards.panels import STATUS_SUMS
from tools.testbed.cells import read_results, wait_until, write_cell
from tools.testbed.recording import BAD, BORDERLINE, GOOD

pytestmark = pytest.mark.integration

TIMEOUT_S = 60
VIEW_RECIPES = """
[recipes.worst]
kind = "inspection"
camera = "surface"
max_ra_um = 50
views = { front = {}, back = { prompt = "Turn the part over." } }
[recipes.mean]
kind = "inspection"
camera = "surface"
max_ra_um = 50
views = 4
aggregate = "mean"
"""


@contextmanager
def run_services(cell):
    """Run the cell's services in this process, each with its own connection to the broker."""
    with ExitStack() as stack:
        for name in cell.services:
            loop = ServiceLoop(create_service(name, cell, MqttBus(cell, name)))
            stack.callback(loop.stop)
            loop.start()
        yield stack.enter_context(connected(cell))


def request_status(client, part):
    return client.send_command(
        GetPartStatus(part=part), PartStatusReply, timeout_s=TIMEOUT_S
    ).status


def test_only_recorder_publishes_statuses():
    assert can_publish("recorder", PartStatusChanged.topic)
    assert can_publish("recorder", PartStatusReply.topic)
    assert not can_publish("line", "result/override")


def test_decisions_are_published_to_mqtt_and_influxdb(burnish, recording, broker, influxd):
    write_cell(recording.path.parent, recording.path.read_text(), broker, influxd)
    cell = recording.cell = read_cell(recording.path)

    def wait_for_counts(**expected):
        counts = {"pass": 0, "fail": 0, "measure": 0, "refused": 0} | expected
        query = f"SELECT {STATUS_SUMS} FROM part_status"
        wait_until(
            lambda: [row for row in influx.run_query(query) if counts.items() <= row.items()]
        )

    influx = InfluxClient(cell)
    influx.run_query("CREATE DATABASE burnish")
    for ra_um in GOOD, GOOD, GOOD, BORDERLINE:
        recording.add_image(ra_um)
    recording.add_job(BAD, "B")
    with connected(cell) as listener, listener.subscribe_to(PartStatusChanged) as changes:

        def wait_for_status(*expected):
            changes.get(TIMEOUT_S, lambda status: (status.part, status.status) == expected)

        with run_services(cell) as client:
            wait_for_status("A", "measure")
            wait_for_counts(measure=1, fail=1)
            burnish("gauge", recording.path, "A", "1.9")
            wait_for_status("A", "pass")
            wait_for_counts(**{"pass": 1, "fail": 1})
            assert request_status(client, "A").decided_by == "gauge"
            with pytest.raises(BurnishError, match="no part 'C'"):
                request_status(client, "C")
        burnish("rework", recording.path, "B", "--reason", "polished")
        with run_services(cell):
            wait_for_status("B", "refused")
            wait_for_counts(**{"pass": 1, "refused": 1})
    with connected(cell) as late:
        retained = []
        late.bus.subscribe(PartStatusChanged.topic, retained.append, replay=True)
        late.send(PartStatusChanged(**vars(recording.get_status()) | {"part": "marker"}))
        assert b"marker" in wait_until(lambda: retained)[0].payload


def test_job_captures_every_view_in_one_run(tmp_path, copy_demo_models, broker):
    copy_demo_models("inspection", tmp_path)
    cell = read_cell(write_cell(tmp_path, read_demo_cell_file("inspection") + VIEW_RECIPES, broker))

    def confirm_prompt(state: JobState):
        if state.stage == "waiting":
            prompts.append(state.step)
            threading.Thread(
                target=client.send_command, args=[ControlJob(action="confirm")]
            ).start()

    prompts = []
    with run_services(cell) as client:
        job_results = {
            name: run_part(client, StartJob(recipe=name, part=name, lot="L"), confirm_prompt)
            for name in ("worst", "mean")
        }
        dry_run = run_part(client, StartJob(recipe="mean", part="mean", dry_run=True))
        assert (dry_run.ending, dry_run.verdict) == ("dry run", None)
        statuses = [request_status(client, part) for part in job_results]
    assert prompts == ["Turn the part over."]
    assert {(status.status, status.lot, status.run_count) for status in statuses} == {
        ("pass", "L", 1)
    }
    for name, views, aggregate in ("worst", ["front", "back"], max), ("mean", "1234", np.mean):
        readings = read_results(cell, kind="roughness", part=name, limit=len(views))
        assert [reading.view for reading in readings] == list(views)
        expected = aggregate([reading.ra_um for reading in readings])
        assert job_results[name].values["ra_um"] == pytest.approx(expected)


def test_job_moves_gantry_to_view_positions(tmp_path, copy_demo_models):
    copy_demo_models("cleaning", tmp_path)
    recipe = """
        [recipes.positions]
        kind = "inspection"
        camera = "plate"
        views = { near = { x_mm = 100, y_mm = 100 }, far = { x_mm = 110, y_mm = 105 } }
    """
    with running(
        cell := read_cell(write_cell(tmp_path, read_demo_cell_file("cleaning") + recipe))
    ) as client:
        job_result = run_part(client, StartJob(recipe="positions", part="A"))
        assert query_state(client, GantryState).position_mm == (110, 105)
    readings = read_results(cell, kind="roughness")
    assert job_result.ending == "finished"
    assert [(reading.view, reading.at_x_mm) for reading in readings] == [
        ("near", 100),
        ("far", 110),
    ]


def test_tube_with_lost_batch_is_refused(tmp_path, broker):
    text = """name = "line"
        services = { recorder = 1, profile-cleaner = 1 }
        recipes.round = { kind = "tube", max_ellipticity = 0.9 }"""
    cell, tube = read_cell(write_cell(tmp_path, text, broker)), scan(0)
    with run_services(cell) as client:
        with sending_profiles(client) as sender:
            for part in "lost", "complete":
                sender.send(tube.x_mm, tube.z_mm, part=part, recipe="round")
        assert request_status(client, "lost").status == "pass"
        producer = InputStream(cell, "scanner", lambda message: None)
        producer.add_input(ProfileBatch, np.zeros((1, 9, 2)), part="lost", recipe="round")
        producer.close()
        with sending_profiles(client):
            wait_until(lambda: request_status(client, "lost").reason_code == "input_lost")
        assert request_status(client, "complete").status == "pass"


def test_reused_spray_id_is_reported_and_refused(tmp_path, copy_demo_models, broker):
    copy_demo_models("spray", tmp_path)
    cell = read_cell(write_cell(tmp_path, read_demo_cell_file("spray"), broker))
    settings = {name: float(values[0]) for name, values in Booth(0).sample_settings(1).items()}
    fields = {"input_id": "reused", "recipe": "topcoat", "settings": settings}
    with run_services(cell) as client:
        verdict = announce_run(client, SprayRun(part="first", **fields), TIMEOUT_S).verdict
        with client.subscribe_to(Recorded) as receipts:
            client.send(SprayRun(part="second", **fields))
            assert receipts.get(TIMEOUT_S, lambda receipt: receipt.conflicts).conflicts == [
                "reused"
            ]
        first, second = (request_status(client, part) for part in ("first", "second"))
    assert (first.status, first.predicted) == (verdict, True)
    assert (second.status, second.reason_code) == ("refused", "duplicate_id")
