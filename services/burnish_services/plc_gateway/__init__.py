"""plc-gateway: lets a PLC start jobs and read their results over Modbus TCP."""

import threading
from collections.abc import Iterator
from contextlib import closing, suppress

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.base import Reply, get_utc_now
from burnish.messages.jobs import JobState
from burnish.messages.records import Recorded
from burnish.reasons import ReasonCode
from burnish.runtime.health import HealthMonitor
from burnish.runtime.service import Service
from burnish.storage.job_results import get_job_result_id, read_job_outcome, select_verdict
from burnish.storage.journal import Journal
from burnish.storage.key_value_file import KeyValueFile
from burnish.verdict import Verdict
from burnish_services.clients.machine import stop_cell
from burnish_services.plc_gateway.codes import ErrorCode
from burnish_services.plc_gateway.handshake import PLC_USER, CellCondition, Handshake
from burnish_services.plc_gateway.job_request import JobRequest
from burnish_services.plc_gateway.server import ModbusServer
from burnish_services.plc_gateway.state_file import STATE_FILE, Trigger, read_state

_OPTIONAL_SERVICES = ("console", "plc-gateway")
_STOP_RETRY_S = 0.1
_RECENT_JOB_COUNT = 10_000


class PlcGateway(Service):
    """Takes each verdict from the journal. Messages only prompt it to look there."""

    startup_sections = frozenset({"modbus"})
    tick_s = 0.25

    _server: ModbusServer | None = None
    _request: JobRequest | None = None
    _stop_thread: threading.Thread | None = None
    _is_stop_requested = False
    _is_online = False
    _last_job_id: str | None = None
    _job_state = JobState(stage="idle")

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        settings = cell.need("modbus", cell.modbus)
        numbers = [
            f"{recipe.number} = {name}" for name, recipe in cell.recipes.items() if recipe.number
        ]
        if not numbers:
            raise BurnishError("A PLC can start no job: give a recipe a `number`.")
        clients = ", ".join(map(str, settings.clients or ["any address"]))
        yield f"Modbus TCP on {settings.host}:{settings.port}, for {clients}"
        yield f"recipe numbers: {', '.join(numbers)}"
        with closing(KeyValueFile(cell.state / STATE_FILE)) as state_file:
            yield f"{len(read_state(state_file).results)} unacknowledged results"

    def start(self) -> None:
        self._closing = threading.Event()
        self._state_file = KeyValueFile(self.cell.state / STATE_FILE)
        settings = self.cell.need("modbus", self.cell.modbus)
        self.cell.state.mkdir(parents=True, exist_ok=True)
        self._health = HealthMonitor(self.client)
        self._handshake = Handshake(self._state_file, settings, self)
        self._stop_problem = "The PLC's stop was not confirmed. Use the emergency stop."
        if trigger := self._handshake.state.trigger:
            self._request = JobRequest(trigger.start)
            if trigger.is_stopped:
                self.request_stop()
        if not self._handshake.state.sequence and self._has_recent_plc_job():
            # The state file was lost. Unix time exceeds the numbers that were counted from 1.
            self._handshake.seed_sequence(int(get_utc_now().timestamp()))
        self._revoke_outdated_passes()
        self._server = ModbusServer(settings, self._handshake)

    def run_periodic(self) -> None:
        self._is_online = not self.client.bus.get_connection_error() and all(
            health.online or health.service in _OPTIONAL_SERVICES
            for health in self._health.assess_services()
        )
        self._handshake.retry_storage()
        self._advance_request()
        self._revoke_outdated_passes()
        self._report_status()

    def on_job_state(self, state: JobState) -> None:
        self._job_state = state

    def on_reply(self, reply: Reply) -> None:
        with self._handshake.lock:
            is_refused = self._request and self._request.handle_reply(reply)
        if is_refused:
            self._advance_request()

    def on_recorded(self, recorded: Recorded) -> None:
        if (request := self._request) and get_job_result_id(request.start.job_id) in recorded.ids:
            self._advance_request()

    def handle_disconnect(self) -> None:
        self._is_online = False

    def stop(self) -> None:
        self._closing.set()
        if self._server:
            self._server.close()
        if stop_thread := self._stop_thread:
            stop_thread.join()
        self._state_file.close()

    def get_condition(self) -> CellCondition:
        state = self._job_state
        # job-runner's last state of a job can arrive after the journal has its result.
        is_over = state.stage == "idle" or (
            state.job == self._last_job_id and state.stage != "interrupted"
        )
        return CellCondition(
            is_online=self._is_online,
            is_busy=not is_over or bool(self._stop_thread),
            is_awaiting_operator=not is_over and state.stage != "running",
        )

    def find_recipe(self, number: int) -> str | None:
        """Use the cell file as it is now, since job-runner applies an edit before it starts."""
        self.configuration.reload_files()
        recipes = (self.configuration.pending or self.cell).recipes
        return next((name for name, recipe in recipes.items() if recipe.number == number), None)

    def start_job(self, trigger: Trigger) -> None:
        self._request = JobRequest(trigger.start)
        self._send_due_command(self._request)

    def request_stop(self) -> None:
        with self._handshake.lock:
            if self._request:
                self._request.cancel_start(ReasonCode.JOB_ABORTED)
            self._is_stop_requested = True
            if not self._stop_thread:
                self._stop_thread = threading.Thread(target=self._send_stops, daemon=True)
                self._stop_thread.start()

    def _send_stops(self) -> None:
        """Repeat an unconfirmed stop while the broker is unreachable or the PLC's job may run."""
        while True:
            with self._handshake.lock:
                if not self._is_stop_requested:
                    self._stop_thread = None
                    return
                self._is_stop_requested = False
            was_disconnected = self.client.bus.get_connection_error()
            try:
                stop_cell(self.client, PLC_USER)
            except BurnishError as error:
                self._stop_problem = str(error)
                self._handshake.report_unconfirmed_stop()
                is_disconnected = was_disconnected or self.client.bus.get_connection_error()
                if (is_disconnected or self._request) and not self._closing.wait(_STOP_RETRY_S):
                    self._is_stop_requested = True

    def _send_due_command(self, request: JobRequest) -> None:
        with self._handshake.lock:  # A start must not be sent after a stop that cancels it.
            if command := request.poll_command():
                self.client.send(command)

    def _advance_request(self) -> None:
        if not (request := self._request):
            return
        start = request.start
        if outcome := read_job_outcome(self.cell.state, start.job_id):
            verdict = outcome.verdict or "refused"
            self._finish_request(request, verdict, outcome.reason_code, outcome.values)
        elif request.final_refusal:
            status = None
            with suppress(BurnishError), Journal(self.cell.state) as journal:
                status = journal.parts.get_status(start.part)
            verdict, code = select_verdict(status, start.job_id, "refused", request.final_refusal)
            self._finish_request(request, verdict, code, {})
        else:
            self._send_due_command(request)

    def _has_recent_plc_job(self) -> bool:
        with suppress(BurnishError), Journal(self.cell.state) as journal:
            starts = journal.iter_entries(kind="start", newest_first=True, limit=_RECENT_JOB_COUNT)
            return PLC_USER in [start.fields.get("by") for start in starts]
        return False

    def _revoke_outdated_passes(self) -> None:
        """Give each queued pass its part's current status, unless that awaits a run's end."""
        passes = [result for result in self._handshake.state.results if result.verdict == "pass"]
        if not passes:
            return
        with suppress(BurnishError), Journal(self.cell.state) as journal:
            for result in passes:
                status = journal.parts.get_status(result.part_id.strip())
                if not status:
                    self._handshake.revoke_pass(result.sequence, "refused", ReasonCode.INPUT_LOST)
                elif status.status != "pass" and status.reason_code != ReasonCode.JOB_UNFINISHED:
                    self._handshake.revoke_pass(result.sequence, status.status, status.reason_code)

    def _finish_request(
        self,
        request: JobRequest,
        verdict: Verdict,
        reason_code: ReasonCode | None,
        values: dict[str, float],
    ) -> None:
        with self._handshake.lock, suppress(BurnishError):  # The next tick retries.
            self._handshake.queue_result(verdict, reason_code, values)
            self._request, self._last_job_id = None, request.start.job_id
            latency_ms = (get_utc_now() - request.start.time).total_seconds() * 1000
            self.gauges = self.gauges | {"result_latency_ms": latency_ms}

    def _report_status(self) -> None:
        handshake, fault = self._handshake, self._handshake.find_fault()
        self.problem = {
            ErrorCode.STOP_UNCONFIRMED: self._stop_problem,
            ErrorCode.STORAGE_FAULT: handshake.storage_error,
            ErrorCode.HEARTBEAT_STALLED: (
                "The PLC's heartbeat in register 1 has stalled. Check that the PLC is running and "
                "connected."
            ),
        }.get(fault)
        queued_count = len(handshake.state.results)
        connection_count = self._server.count_connections() if self._server else 0
        self.activity = f"connections: {connection_count}, unacknowledged results: {queued_count}"
        gauges = self.gauges | {
            "results_queued": queued_count,
            "triggers_accepted": handshake.response_counts["acknowledged"],
            "triggers_refused": handshake.response_counts["refused"],
            "modbus_connections": connection_count,
            "error_code": int(fault or handshake.state.latched_error),
        }
        if (age_s := handshake.get_heartbeat_age_s()) is not None:
            gauges["plc_heartbeat_age_s"] = age_s
        self.gauges = gauges
