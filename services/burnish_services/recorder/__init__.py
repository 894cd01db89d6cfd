"""recorder: commits each result to the journal, confirms it, then forwards it to InfluxDB."""

import shutil
import time
from collections.abc import Iterator, Sequence

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.base import Result, check_kind
from burnish.messages.drift import DriftState
from burnish.messages.parts import GetPartStatus, PartStatusReply
from burnish.messages.records import AnyResult, AnyResultBatch, Gap, Recorded, get_receipt_id
from burnish.records.configuration_log import create_settings_records
from burnish.records.control_charts import ControlMonitor
from burnish.records.drift import DriftMonitor
from burnish.records.golden_gate import GoldenGate
from burnish.redaction import redact_url
from burnish.runtime.client import pack_message, unpack_message
from burnish.runtime.job_lock import is_job_running
from burnish.runtime.service import Service
from burnish.storage.archiver import check_archive_size, list_archives
from burnish.storage.journal import Journal
from burnish.storage.queries import require_history, require_status
from burnish_services.recorder.forwarder import Forwarder
from burnish_services.recorder.image_writer import ImageWriter
from burnish_services.recorder.maintenance import Maintenance
from burnish_services.recorder.pacing import BatchPacer
from burnish_services.recorder.status_publisher import StatusPublisher

MAX_COMMIT_SIZE = 1000
MAX_BATCH_DELAY_S = 0.1
_DRIFT_REPEAT_S = 10  # For a worker that was disconnected when the last warning cleared.


class Recorder(Service):
    """Commits results in batches, so that the disk's sync rate does not limit throughput."""

    awaits_receipts = False
    _forwarder: Forwarder | None = None
    _journal_fault: str | None = None

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        with Journal(cell.state, writable=True) as journal:
            yield f"journal {journal.path}, with {_get_free_disk_mb(cell):,.0f} MB free"
            for file in list_archives(journal):
                check_archive_size(journal.archive.directory, file)
        if cell.influxdb:
            from burnish.storage.influx import InfluxClient

            InfluxClient(cell).run_query("SHOW DATABASES")
            yield f"InfluxDB responds at {redact_url(cell.influxdb.url)}"

    def start(self) -> None:
        self._pending: list[Result] = []
        self._unmonitored: list[Result] = []
        self._journal = Journal(self.cell.state, writable=True)
        self._batch_started_at = 0.0
        self._pacer = BatchPacer()
        self._unsaved_records: list[Result] = []
        self._recorded_version = ""
        self._record_configuration()
        self._drift_monitor = DriftMonitor(self.cell, self._journal)
        self._control_monitor = ControlMonitor(self._journal)
        self._golden_gate = GoldenGate(self._journal)
        self._update_pass_blocks()
        self._published_drift = self.drift
        self._drift_due_at = 0.0
        self._image_writer = ImageWriter(self)
        self._publisher = StatusPublisher(
            self.client, self._journal, self._image_writer.notify_status
        )
        self._maintenance = Maintenance(self, self._image_writer.store)
        if self.cell.influxdb:
            self._forwarder = Forwarder(self.client, self.log)

    def on_result(self, result: AnyResult) -> Iterator[Recorded]:
        if result.kind != "gap":
            self._pacer.add_input(self.cell, result)
        return self._enqueue_results([result])

    def on_batch(self, batch: AnyResultBatch) -> Iterator[Recorded]:
        for result in batch.results:  # Only profile-cleaner may publish a batch.
            check_kind({"kind": result.kind, "id": result.id}, "section")
        return self._enqueue_results(batch.results)

    def on_status_request(self, request: GetPartStatus) -> Iterator[PartStatusReply]:
        status = require_status(require_history(self._journal, request.part))
        yield PartStatusReply(cause=request.id, status=status)

    def handle_idle(self) -> Iterator[Recorded]:
        yield from self._commit_pending()
        self._pacer.wait_for_next_batch()

    def run_periodic(self) -> Iterator[DriftState]:
        self._record_configuration()
        forwarder = self._forwarder
        new_results, self._unmonitored = self._unmonitored, []
        self._commit_internal_records(self._drift_monitor.process_results(new_results))
        if not self._unsaved_records:
            self._commit_internal_records(self._control_monitor.create_points())
        if self._publisher.publish_changes() and forwarder:  # A command wrote to the journal.
            forwarder.notify_commit()
        self._publisher.save_cursor()
        self._update_pass_blocks()
        states = self._published_drift, self.drift
        is_blocking = any(state.warnings or state.golden_failure for state in states)
        if is_blocking or time.monotonic() > self._drift_due_at:
            self._drift_due_at = time.monotonic() + _DRIFT_REPEAT_S
            self._published_drift = self.drift
            yield self.drift
        self.activity = "; ".join(self._drift_monitor.warnings) or None
        faults = (
            self._journal_fault,
            self._golden_gate.failure,
            self._image_writer.fault,
            self._maintenance.fault,
            forwarder.fault if forwarder else None,
        )
        self.problem = "; ".join(filter(None, faults)) or None
        self.gauges = {
            "disk_free_mb": _get_free_disk_mb(self.cell),
            "images_mb": self._image_writer.store.total_bytes / 1e6,
            **self._maintenance.gauges,
            **(forwarder.gauges if forwarder else {}),
        }
        if forwarder:
            forwarder.storage_gauges = self._maintenance.gauges

    def stop(self) -> None:
        self._image_writer.close()
        self._maintenance.close()
        self._publisher.save_cursor()
        if self._forwarder:
            self._forwarder.close()
        self._journal.close()

    def _commit_pending(self) -> Iterator[Recorded]:
        results, self._pending = self._pending, []
        self._record_configuration()
        if self.configuration.pending and not is_job_running(self.cell.state):
            return  # They are resent after the restart, which records the edit first.
        self._update_pass_blocks()
        results = [self.apply_pass_blocks(result) for result in results]
        if self._unsaved_records or not self._commit_results(results):
            return  # Their producers retain them, and resend.
        inputs = {
            get_receipt_id(result): result for result in sorted(results, key=_get_image_priority)
        }
        conflicts = self._journal.conflicts
        if confirmed_ids := [
            id
            for id in inputs
            if id in conflicts or not self._image_writer.accept_result(inputs[id])
        ]:
            yield Recorded(ids=confirmed_ids, conflicts=sorted(conflicts))
        self._publisher.publish_changes()

    def _update_pass_blocks(self) -> None:
        """Called before each commit, so that no pass precedes the golden set's replay."""
        active, gate = self.configuration.active, self._golden_gate
        self._commit_internal_records(gate.update_failure(self.cell, active))
        self.drift = self._drift_monitor.get_state()
        if gate.failure:
            update = {"golden_failure": gate.failure, "golden_version": active.version}
            self.drift = self.drift.model_copy(update=update)

    def _record_configuration(self) -> None:
        """Called before each commit, so that a version's record precedes its results."""
        self.configuration.reload_files()
        active, simulated = self.configuration.active, self.cell.simulated
        records = []
        if active.version != self._recorded_version:
            records = create_settings_records(active, self._journal, simulated=simulated)
            self._recorded_version = active.version
        self._commit_internal_records(records)

    def _commit_internal_records(self, results: Sequence[Result]) -> None:
        """Buffer the recorder's own records while commits fail, since no producer resends them."""
        pending = [*self._unsaved_records, *results][:MAX_COMMIT_SIZE]
        self._unsaved_records = [] if self._commit_results(pending) else pending

    def _commit_results(self, results: Sequence[Result]) -> bool:
        if not results:
            return False
        try:
            self._unmonitored += self._journal.commit(results)
        except BurnishError as error:
            self._journal_fault = f"results cannot be recorded: {error}"
            return False
        self._journal_fault = None
        if self._forwarder:
            self._forwarder.notify_commit()
        return True

    def _enqueue_results(self, results: list[AnyResult]) -> Iterator[Recorded]:
        if not self._pending:
            self._batch_started_at = time.monotonic()
        # A malformed gap is rejected here, so that it cannot fail the whole batch's commit.
        self._pending += [
            unpack_message(pack_message(r), Gap) if r.kind == "gap" else r for r in results
        ]
        is_overdue = time.monotonic() - self._batch_started_at > MAX_BATCH_DELAY_S
        if is_overdue or len(self._pending) >= MAX_COMMIT_SIZE:
            yield from self._commit_pending()


def _get_image_priority(result: Result) -> tuple[bool, bool]:
    """Rank one input's results for image storage: with an array, then not passed, ranks highest."""
    return result.array is not None, result.verdict != "pass"


def _get_free_disk_mb(cell: Cell) -> float:
    return shutil.disk_usage(cell.state).free / 1e6
