"""Compares the journals with the broker traffic, InfluxDB and the simulator's ground truth."""

import bisect
import json
import math
from collections import Counter, defaultdict
from contextlib import suppress

import numpy as np

from burnish.errors import BurnishError
from burnish.messages.base import Stop
from burnish.runtime.input_stream import PRODUCER_EXIT_REASON
from burnish.storage.images import read_stored_array
from burnish.storage.influx import InfluxClient
from tests.chaos import configurations, passes, statuses, watched
from tests.chaos.emissions import find_unrecorded_emissions
from tests.chaos.factory import LASER_CELLS, LEASE_S
from tests.chaos.fault_controls import CAMERA_MODE, HALTED
from tests.chaos.faults import STALL_TIMEOUT_S, read_last_sequence_number
from tests.chaos.operators import PROFILES_PER_BATCH
from tools.testbed.cells import wait_until
from tools.testbed.metrics import Metric

NUMBERED_SOURCES = {"inspection": ("belt", "bench"), "spot": ("beam",), "tube": ("scanner",)}
NUMBERED_SOURCES["machine"] = "plate", "spot", "stripe"
BRAKING_S = 0.6


def expect_none(name, violations, total=None):
    """Return a metric that is met if `violations` is empty, and otherwise lists the first three."""
    violations = list(violations)
    measured = f"{len(violations):,}" + (f" of {total:,}" if total is not None else "")
    return Metric(
        name, measured + (f": {violations[:3]}" if violations else ""), "0", not violations
    )


def drain_cells(factory, operators):
    """Halt the cameras, wait until all inputs are recorded and forwarded, and stop the cells."""
    factory.controls[CAMERA_MODE] = HALTED
    if spot := factory.cells.get("spot"):
        last_file = operators.files[-1]
        wait_until(
            lambda: spot.query_rows("SELECT 1 FROM results WHERE part = ?", last_file),
            STALL_TIMEOUT_S,
        )
    _wait_for_watched_parts(factory.cells["inspection"], operators.part_writer.parts)
    for name in factory.cells.keys() & LASER_CELLS:
        factory.cells[name].client.send(Stop(by="chaos"))  # A job may still wait to be armed.
    for cell in factory.cells.values():
        for service in [name for name in reversed(cell.running) if name != "recorder"]:
            if service in ("job-runner", "camera-capture"):
                cell.wait_for_status(service, _is_drained, STALL_TIMEOUT_S)
            while cell.running[service]:
                cell.stop(service)
        wait_until(
            lambda cell=cell: not cell.query_rows("SELECT 1 FROM unsent LIMIT 1"), STALL_TIMEOUT_S
        )
        cell.stop("recorder")


def _wait_for_watched_parts(cell, parts):
    """Wait for the last five only. The audit reports any earlier loss."""
    with suppress(AssertionError):
        wait_until(
            lambda: not any(watched.find_unaccounted_parts(cell, parts[-5:])), STALL_TIMEOUT_S
        )


def _is_drained(status):
    is_idle = status.activity in (None, "idle") or status.activity.startswith("interrupted")
    return is_idle and not status.unconfirmed and not status.gauges.get("held_frames")


def audit_cells(factory, operators, min_input_count):
    records_by_cell = {name: _CellRecords(cell) for name, cell in factory.cells.items()}

    def collect_all(check, *arguments):
        return [item for records in records_by_cell.values() for item in check(records, *arguments)]

    input_count = sum(len(records.by_input) for records in records_by_cell.values())
    result_count = sum(len(records.results) for records in records_by_cell.values())
    lost_count = sum(len(records.lost) for records in records_by_cell.values())
    yield Metric(
        "Inputs with a result",
        f"{input_count:,}",
        f"{min_input_count:,}",
        input_count >= min_input_count,
    )
    yield expect_none(
        "Inputs with no result and in no gap",
        collect_all(_CellRecords.find_unaccounted),
        input_count + lost_count,
    )
    yield expect_none(
        "Inputs counted twice", collect_all(_CellRecords.find_duplicates), input_count + lost_count
    )
    spots = collect_all(_CellRecords.select_kind, "spot")
    in_inbox = Counter(spot["part"] for spot in spots if spot.get("source") == "inbox")
    files = operators.files
    yield expect_none(
        "Files without exactly one result", (f for f in files if in_inbox[f] != 1), len(files)
    )
    parts = operators.part_writer.parts
    yield expect_none(
        "Watched parts with an image unaccounted for",
        watched.find_unaccounted_parts(factory.cells["inspection"], parts),
        len(parts),
    )
    confirmed = sum(len(cell.confirmed_at) for cell in factory.cells.values())
    yield expect_none(
        "Confirmed inputs missing from the journal",
        collect_all(_CellRecords.find_lost_after_receipt),
        confirmed,
    )
    yield expect_none(
        "Results not exactly once in InfluxDB",
        collect_all(_CellRecords.find_influxdb_mismatches),
        result_count,
    )
    causes = Counter()
    for gap in collect_all(_CellRecords.select_kind, "gap"):
        cause = (
            "lost when the camera exited"
            if _is_from_camera_exit(gap)
            else "dropped at full capacity"
        )
        causes["overwritten" if _is_of_watched_part(gap) else cause] += gap["count"]
    yield Metric(
        "Inputs in gaps",
        ", ".join(f"{n:,} {description}" for description, n in causes.items()) or "0",
    )
    yield expect_none(
        "Gaps with a wrong count or cause", collect_all(_CellRecords.find_invalid_gaps)
    )
    # If a fault ends a job, an image that only that job would read is refused.
    job_results = collect_all(_CellRecords.select_kind, "part")
    ended_early = {
        job_result["job"] for job_result in job_results if job_result["ending"] != "finished"
    }
    refusals = [
        refusal["refused"]
        for refusal in collect_all(_CellRecords.select_kind, "refusal")
        if not (refusal["reason_code"] == "job_aborted" and refusal["job"] in ended_early)
    ]
    yield expect_none("Refusals of valid inputs", refusals)
    image_paths = [path for path in factory.disk.glob("*/images/*/*") if path.suffix != ".part"]
    yield expect_none(
        "Unreadable stored images", filter(_is_unreadable, image_paths), len(image_paths)
    )
    yield from _audit_jobs(records_by_cell, operators)
    yield from _audit_passes(records_by_cell, factory, operators)
    revision_count = sum(len(cell.editor.revisions) - 1 for cell in factory.cells.values())
    yield expect_none(
        "Edits without their settings record",
        collect_all(configurations.find_unrecorded_edits),
        revision_count,
    )
    yield expect_none(
        "Versions in use before their settings record",
        collect_all(configurations.find_unrecorded_versions),
    )
    emission_count = sum(len(cell.emissions) for cell in factory.cells.values())
    yield expect_none(
        "Emissions before their arming or pass was recorded",
        collect_all(find_unrecorded_emissions),
        emission_count,
    )
    if "laser" in factory.cells:
        yield _audit_lease(factory)


class _CellRecords:
    """One cell's journal. `settled` has the id of each input with a result or in a gap."""

    def __init__(self, cell):
        self.cell = cell
        rows = cell.query_rows("SELECT row, body FROM results")
        self.results = [{**json.loads(body), "row": row} for row, body in rows]
        self.by_id = {result["id"]: result for result in self.results}
        self.lost = {id for (id,) in cell.query_rows("SELECT input_id FROM lost")}
        self.by_input = defaultdict(list)
        for result in self.results:
            if "input_id" in result:
                self.by_input[result["input_id"]].append(result)
        self.settled = self.by_input.keys() | self.lost

    def select_kind(self, kind):
        return [result for result in self.results if result["kind"] == kind]

    def find_unaccounted(self):
        yield from self.cell.announced - self.settled
        for source in NUMBERED_SOURCES.get(self.cell.name, ()):
            numbers = range(1, read_last_sequence_number(self.cell, source) + 1)
            yield from (
                f"{source} {n}" for n in set(numbers) - set(self._count_sequence_numbers(source))
            )

    def find_duplicates(self):
        expected_count = PROFILES_PER_BATCH if self.cell.name == "tube" else 1
        yield from (id for id, matches in self.by_input.items() if len(matches) != expected_count)
        yield from self.lost & self.by_input.keys()
        for source in NUMBERED_SOURCES.get(self.cell.name, ()):
            yield from (
                f"{source} {n}"
                for n, count in self._count_sequence_numbers(source).items()
                if count > 1
            )

    def find_lost_after_receipt(self):
        return (
            self.cell.confirmed_at.keys()
            - self.settled
            - self.by_id.keys()
            - self._find_empty_gaps()
        )

    def find_influxdb_mismatches(self):
        influx, stored = InfluxClient(self.cell.cell), Counter()
        for kind in {result["kind"] for result in self.results}:
            query = f"SELECT id FROM \"{kind}\" WHERE cell = '{self.cell.name}'"
            stored.update(row["id"] for row in influx.run_query(query))
        return [id for id in stored.keys() | self.by_id.keys() if stored[id] != (id in self.by_id)]

    def find_invalid_gaps(self):
        gaps = self.select_kind("gap")
        if sum(gap["count"] for gap in gaps) != len(self.lost):
            yield f"{self.cell.name}: the gap counts differ from the number of lost inputs"
        streams = {gap["stream"] for gap in gaps if _is_from_camera_exit(gap)}
        for source, exit_count in Counter(stream.partition("-")[0] for stream in streams).items():
            if exit_count > len(self.cell.downtimes["camera-capture"]):
                yield f"{source}: more camera exits than kills"
        for gap in gaps:
            if not (
                _is_from_camera_exit(gap)
                or _is_of_watched_part(gap)
                or any(gap["row"] in rows for rows in self.cell.gap_rows)
            ):
                yield gap["id"]

    def _count_sequence_numbers(self, source):
        source_ids = (id for id in self.settled if id.startswith(f"{source}-"))
        return Counter(int(id.rpartition("-")[2]) for id in source_ids)

    def _find_empty_gaps(self):
        """A gap whose inputs were all settled already is confirmed, but not stored."""
        spans = {id: id[:-4].rsplit("-", 2) for id in self.cell.confirmed_at if id.endswith(".gap")}
        return {
            id
            for id, (stream, first, last) in spans.items()
            if all(f"{stream}-{n}" in self.settled for n in range(int(first), int(last) + 1))
        }


def _is_from_camera_exit(gap):
    return gap["reason"] == PRODUCER_EXIT_REASON


def _is_of_watched_part(gap):
    """These are checked for each part, by `watched.find_unaccounted_parts`."""
    return gap["stream"].startswith(f"{watched.CAMERA}-") and "part" in gap


def _is_unreadable(path):
    try:
        return not read_stored_array(path).size
    except BurnishError:
        return True


def _audit_jobs(records_by_cell, operators):
    reported = [
        (records_by_cell[name].by_id.get(job_result.id, {}), job_result)
        for name, job_result in operators.job_results
    ]
    mismatched = [
        job_result.id
        for recorded, job_result in reported
        if recorded.get("verdict") != job_result.verdict
    ]
    yield expect_none("Reported verdicts that differ from the journal's", mismatched, len(reported))
    started = [
        (records, start["job"])
        for records in records_by_cell.values()
        for start in records.select_kind("start")
    ]
    unfinished = [job for records, job in started if f"{job}.part" not in records.by_id]
    yield expect_none("Started jobs without a result", unfinished, len(started))


def _audit_passes(records_by_cell, factory, operators):
    runs = [
        run
        for records in records_by_cell.values()
        for run in passes.list_runs(records, factory, operators)
    ]
    runs += passes.list_watched_runs(records_by_cell["inspection"], operators)
    for kind in sorted({run.kind for run in runs}):
        verdicts = Counter(run.verdict for run in runs if run.kind == kind)
        bad_count = sum(run.is_bad for run in runs if run.kind == kind)
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
        yield Metric(f"Runs of {kind}", f"{counts}; {bad_count:,} were truly bad")
    passed = [run for run in runs if run.verdict == "pass"]
    yield expect_none("Bad parts passed", (run.id for run in passed if run.is_bad), len(passed))
    yield expect_none(
        "Parts passed on missing or stale data",
        (f"{run.id}: {defect}" for run in passed for defect in run.defects),
        len(passed),
    )
    part_count = sum(
        len(records.cell.query_rows("SELECT 1 FROM parts")) for records in records_by_cell.values()
    )
    yield expect_none(
        "Statuses that differ from the journal's",
        (
            mismatch
            for records in records_by_cell.values()
            for mismatch in statuses.find_wrong_statuses(records)
        ),
        part_count,
    )
    # The checks above are vacuous for a run type that never passes.
    yield expect_none(
        "Run types that never passed", {run.kind for run in runs} - {run.kind for run in passed}
    )


def _audit_lease(factory):
    """Measure the maximum age, during emission, of the lease and of laser-control's state."""
    cell, spans = factory.cells["laser"], factory.world.lit.intervals
    sample_times = [
        sample_time for start, end in spans for sample_time in (*np.arange(start, end, 0.02), end)
    ]
    oldest_s = max(
        sample_time - receive_times[index - 1]
        if (index := bisect.bisect(receive_times, sample_time + 0.1))
        else math.inf
        for receive_times in (cell.lease_times, cell.laser_state_times)
        for sample_time in sample_times
    )
    measured = f"{oldest_s:.2f} s, over {len(spans):,} emitted lines"
    target = f"the {LEASE_S:g} s lease and {BRAKING_S} s to stop"
    return Metric(
        "Maximum lease age during emission", measured, target, bool(oldest_s < LEASE_S + BRAKING_S)
    )
