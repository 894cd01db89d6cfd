"""Seeded sequences of runs, gaps, readings, decisions, configuration edits and restarts."""

import json
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.parts import PartStatusChanged
from burnish.records.export import ResultSelection
from burnish.report.page import render_report
from burnish.runtime.client import Client, unpack_message
from burnish.runtime.memory_bus import MemoryBus, MemoryHub
from burnish.storage.influx import InfluxClient
from burnish_services.console.history import list_parts
from burnish_services.console.journal_tail import JournalTail
from burnish_services.recorder.status_publisher import StatusPublisher
from tools.testbed import status_oracle
from tools.testbed.recording import HALF_WIDTH_UM, Recording

PARTS = st.sampled_from("AAAB")
# Binary fractions, so that both implementations round alike at a limit.
VALUES = st.sampled_from([1.0, 1.0, 1.5, 1.875, 2.0, 2.0, 2.125, 3.0])
DEFECTS = st.sampled_from([None] * 9 + ["blurred", "too_rusty", "drift"])
VIEWS = st.sampled_from(["left", "right"])
RECIPES = st.sampled_from(["single", "worst", "mean"])
DECISION_COUNTS = Counter()


class PartLifecycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.recording = Recording(Path(self.directory.name))
        self.parts = defaultdict(status_oracle.Part)
        self.readings = []
        self.published = {}
        self.client = Client(self.recording.cell, MemoryBus(MemoryHub()))
        self.client.bus.subscribe(PartStatusChanged.topic, self.receive_status)
        self.publisher = StatusPublisher(self.client, self.recording.journal)

    def receive_status(self, packet):
        message = unpack_message(packet, PartStatusChanged)
        self.published[message.part] = message.status

    def record_image(self, attempt, ra_um, view, defect, **subject):
        image = status_oracle.Image(ra_um, HALF_WIDTH_UM, self.recording.limit, view, defect)
        self.parts[subject["part"]].add_image(attempt, image, self.recording.version)
        cause = "pass_blocked" if defect == "drift" else "refused"
        fields = {cause: defect, "reason_code": defect} if defect else {}
        self.recording.add_image(ra_um, view=view, **subject, **fields)

    @initialize(recipe=RECIPES, values=st.tuples(VALUES, VALUES))
    def run_first_job(self, recipe, values):
        self.run_job("A", recipe, values, None, None)

    @rule(
        part=PARTS,
        recipe=RECIPES,
        values=st.tuples(VALUES, VALUES),
        defect=DEFECTS,
        fault=st.sampled_from([None] * 8 + ["abort", "gap", "edit"]),
    )
    def run_job(self, part, recipe, values, defect, fault):
        attempt, job = (
            self.parts[part].begin_attempt(recipe),
            self.recording.start_job(part, recipe),
        )
        self.record_image(attempt, values[0], "left", defect, **job)
        if fault == "abort":
            attempt.is_broken = attempt.is_aborted = True
            return self.recording.finish_job(job, "refused", "aborted")
        if fault == "gap":
            self.recording.add_gap(**job)
        if fault == "edit":
            self.recording.set_limit(self.recording.limit)
        if recipe != "single":
            self.record_image(attempt, values[1], "right", None, **job)
        # The job itself notices neither fault.
        verdict = status_oracle.Attempt(recipe, attempt.images, {"any"}).verdict
        attempt.is_broken = fault == "gap"
        return self.recording.finish_job(job, verdict)

    @rule(part=PARTS, ra_um=VALUES, ending=st.sampled_from(["dry run", "aborted"]))
    def run_dry(self, part, ra_um, ending):
        job = self.recording.start_job(part, dry_run=True)
        self.recording.finish_job(job, self.recording.add_image(ra_um, **job).verdict, ending)

    @rule(part=PARTS, ra_um=VALUES)
    def announce_spray(self, part, ra_um):
        model = self.parts[part]
        image = status_oracle.Image(ra_um, HALF_WIDTH_UM, self.recording.limit)
        model.add_image(model.begin_attempt("single"), image, self.recording.version)
        self.recording.add_spray(ra_um, part=part)

    @rule(part=PARTS, recipe=RECIPES, ra_um=VALUES, view=VIEWS, defect=DEFECTS)
    def capture_image(self, part, recipe, ra_um, view, defect):
        attempt = self.parts[part].get_open_attempt() or self.parts[part].begin_attempt(recipe)
        if attempt.is_superseded(view, self.recording.version, self.recording.limit):
            attempt = self.parts[part].begin_attempt(attempt.recipe)
        self.record_image(attempt, ra_um, view, defect, part=part, recipe=attempt.recipe)

    @rule(part=st.sampled_from("AB"))
    def drop_input(self, part):
        model = self.parts[part]
        (model.get_open_attempt() or model.begin_attempt("single")).is_broken = True
        model.revoke_pass_override()
        self.recording.add_gap(part)

    @rule(part=PARTS, value=VALUES)
    def add_reading(self, part, value):
        attempt = self.parts[part].get_open_attempt()
        if not (attempt and attempt.images):
            with pytest.raises(BurnishError):
                self.recording.add_reading(value, part)
            return
        self.readings.append(reading := self.recording.add_reading(value, part))
        self.parts[part].add_reading(reading.id, value, self.recording.limit)

    @precondition(lambda self: self.readings)
    @rule(index=st.integers(0, 5))
    def withdraw_reading(self, index):
        reading = self.readings.pop(index % len(self.readings))
        self.recording.add_withdrawal(reading)
        del self.parts[reading.part].readings[reading.id]

    @rule(part=PARTS, override=st.sampled_from([None, None, None, "pass", "pass", "fail"]))
    def record_decision(self, part, override):
        if self.parts[part].attempts:
            self.recording.add_override(override, part) if override else self.recording.add_rework(
                part
            )
            self.parts[part].record_decision(override)

    @rule(limit=st.sampled_from([1.25, 2.0, 2.5]))
    def update_configuration(self, limit):
        self.recording.set_limit(limit)

    @rule(rebuild=st.booleans())
    def restart_recorder(self, rebuild):
        self.publisher.save_cursor()
        if rebuild:
            script = "DROP TABLE parts; DROP TABLE cursors; PRAGMA user_version = 1"
            self.recording.journal.database.executescript(script)
        self.recording.open_journal()
        self.publisher = StatusPublisher(self.client, self.recording.journal)

    def compute_expected(self):
        statuses = {name: part.compute_status() for name, part in self.parts.items()}
        return {name: status for name, status in statuses.items() if status}

    @invariant()
    def check_status(self):
        expected, table = self.compute_expected(), self.recording.journal.parts
        for status in status_oracle.SEVERITY:
            listed = table.list_page(status=status).parts
            assert {entry.part: entry.status for entry in listed} == {
                part: status for part in expected if expected[part] == status
            }
            DECISION_COUNTS.update((entry.status, entry.decided_by) for entry in listed)
        self.publisher.publish_changes()
        assert self.published == expected

    def teardown(self):
        with self.directory, self.recording.journal:
            self.check_views()

    def check_views(self):
        expected, cell = self.compute_expected(), self.recording.cell
        assert {entry.part: entry.status for entry in list_parts(cell.state).parts} == expected
        journal_tail = JournalTail(cell.state)
        journal_tail.read_new_results()
        for part, status in journal_tail.statuses.items():
            assert (status and status.status) == expected.get(part)
        pages = ResultSelection(cell.state).map_pages(
            lambda page: list(map(json.loads, page)), None
        )
        exported = {(row.get("part"), row.get("part_status")) for page in pages for row in page}
        assert {pair for pair in exported if pair[0] in expected} == expected.items()
        influx = InfluxClient(Cell(name="test", influxdb={}))
        for change in self.recording.journal.parts.list_changes(0, 10):
            if status := change.status:
                line = influx.format_status(status, change.stamp_ns)
                assert f"is_{expected[status.part]}=1.0," in line
                title = re.search("<title>(.*?)</title>", render_report(cell, status.part))[1]
                assert title == f"{status.part}: {expected[status.part]}"
        influx.close()


def run_sequences(example_count):
    """Return how often each (status, decided_by) was checked against the oracle."""
    DECISION_COUNTS.clear()
    options = settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=example_count,
        stateful_step_count=25,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(PartLifecycle, settings=options)
    return DECISION_COUNTS
