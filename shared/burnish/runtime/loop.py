"""Runs a service on two threads: one for ordinary handlers, one for urgent ones and heartbeats."""

import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, get_type_hints

from burnish.messages.base import Message, generate_id
from burnish.messages.drift import DriftState
from burnish.messages.records import AnyResult, AnyResultBatch, Recorded
from burnish.messages.status import HEARTBEAT_S, Status
from burnish.reasons import Reason, ReasonCode
from burnish.runtime.bus import Packet
from burnish.runtime.client import pack_message
from burnish.runtime.dispatch import Dispatcher, reject_undecoded_command
from burnish.runtime.job_lock import is_job_running
from burnish.runtime.service import Messages, Service
from burnish.runtime.worker_thread import WorkerThread

STARTUP_GRACE_S = 4  # A problem during start-up, such as a booting device, is not logged.
# A producer resends until it has a receipt, so MQTT's acknowledgements would add only CPU time.
_RESENT_TYPES = AnyResult, AnyResultBatch, Recorded


class ServiceLoop:
    """Connects a service to its bus, from `start` until `stop`.

    `request_restart` is called once, when an edit of the cell file needs a new service.
    """

    def __init__(
        self,
        service: Service,
        on_heartbeat: Callable[[Status], None] | None = None,
        request_restart: Callable[[], object] = tuple,
        replica_id: str | None = None,
    ) -> None:
        self._request_restart = request_restart
        self._is_restarting = False
        self.service = service
        self._bus = service.client.bus
        self._on_heartbeat = on_heartbeat
        self._instance = (replica_id or generate_id()[:8]) if service.replicated else "main"
        self._state: Literal["starting", "online", "stopped"] = "starting"
        self._dispatcher = Dispatcher(service, self._prepare_work)
        self._worker, self._urgent_worker = (
            WorkerThread(self._dispatcher.run_task),
            WorkerThread(self._dispatcher.run_task),
        )
        self._problem: str | None = None
        self._grace_ends_at = time.monotonic() + STARTUP_GRACE_S

    def start(self) -> None:
        service = self.service
        will = Status(service=service.name, instance=self._instance, state="offline")
        self._bus.connect(pack_message(will), self._handle_disconnect)
        self._bus.get_connection_error(timeout_s=2)
        self._urgent_worker.start_thread(lambda: HEARTBEAT_S, self._send_heartbeat)
        if service.replicated:
            self._subscribe_handler(DriftState, self._set_drift, self._urgent_worker)
        elif service.awaits_receipts:
            self._bus.subscribe(Recorded.topic, self._enqueue_receipt, max_qos=0)
        for message in service.start() or ():
            service.send(message)
        for name in dir(type(service)):
            if name.startswith("on_"):
                handler = getattr(service, name)
                message_type = next(iter(get_type_hints(handler).values()))
                worker = self._urgent_worker if hasattr(handler, "urgent") else self._worker
                self._subscribe_handler(message_type, handler, worker)
        self._worker.start_thread(lambda: service.tick_s, service.run_periodic, service.handle_idle)
        self._state = "online"
        self._urgent_worker.enqueue_task(self._send_heartbeat)

    def stop(self) -> None:
        self._worker.stop_thread(timeout_s=0.2 if self._state == "online" else 0)
        # After a failed start, `stop` may find attributes missing.
        self._dispatcher.run_task(self.service.stop, suppress_errors=self._state != "online")
        self._worker.stop_thread(timeout_s=3)
        self.service.outbox.wait_until_empty(timeout_s=0 if self._bus.get_connection_error() else 2)
        self._urgent_worker.stop_thread(timeout_s=1)
        self._state = "stopped"
        self._dispatcher.run_task(self._send_heartbeat)
        self._bus.close()
        self._dispatcher.close()
        self.service.arrays.close()

    def _prepare_work(self) -> bool:
        """Apply a pending change unless a job is running. Return False if a restart is due."""
        service, configuration = self.service, self.service.configuration
        version = configuration.version
        configuration.reload_files()
        is_due = configuration.pending and not is_job_running(service.cell.state)
        if is_due and not self._is_restarting and not service.apply_configuration():
            self._is_restarting = True
            self._request_restart()
        if configuration.version != version:
            self._urgent_worker.enqueue_task(self._send_heartbeat)
        return not self._is_restarting

    def _update_configuration(self) -> None:
        self._prepare_work()

    def _set_drift(self, state: DriftState) -> None:
        self.service.drift = state

    def _handle_disconnect(self) -> None:
        self._urgent_worker.enqueue_task(self.service.handle_disconnect)

    def _subscribe_handler(
        self, message_type: type[Message], handler: Callable[..., Messages], worker: WorkerThread
    ) -> None:
        def receive_packet(packet: Packet) -> None:
            task = partial(self._dispatcher.dispatch_packet, message_type, handler, packet)
            if not worker.enqueue_task(task, message_type.topic, len(packet.payload)):
                message = (
                    f"{self.service.name} has too many of these waiting: send them more slowly"
                )
                for reply in reject_undecoded_command(
                    message_type, packet, Reason(ReasonCode.BUSY, message)
                ):
                    self.service.client.send(reply)

        group = self.service.name if self.service.replicated and not message_type.retained else None
        self._bus.subscribe(
            message_type.topic,
            receive_packet,
            group=group,
            replay=message_type.retained,
            max_qos=int(message_type not in _RESENT_TYPES),
        )

    def _enqueue_receipt(self, packet: Packet) -> None:
        """Skip parsing while the outbox is empty: there is a receipt for every frame."""
        if len(self.service.outbox):
            task = partial(
                self._dispatcher.dispatch_packet, Recorded, self._confirm_receipts, packet
            )
            self._urgent_worker.enqueue_task(task, Recorded.topic, len(packet.payload))

    def _confirm_receipts(self, recorded: Recorded) -> None:
        self.service.outbox.confirm_receipts(recorded.ids)

    def _send_heartbeat(self) -> Iterator[Message]:
        service, busy_since = self.service, self._worker.busy_since
        service.outbox.send_due()
        yield from self._dispatcher.check_watchdog()
        configuration = service.configuration
        if self._state == "online" and (configuration.pending or configuration.is_stale()):
            # Not on the urgent thread: hashing a model must not delay a stop.
            self._worker.enqueue_task(self._update_configuration)
        configuration_error = configuration.error and configuration.error.message
        bus_error = self._bus.get_connection_error() or self._bus.subscription_error
        problem = service.problem or configuration_error or bus_error
        is_in_grace = service.problem and time.monotonic() < self._grace_ends_at
        if problem != self._problem and not is_in_grace:
            self._problem = problem
            service.log.warning("%s", problem or "recovered")
        usage = resource.getrusage(resource.RUSAGE_SELF)
        status = Status(
            service=service.name,
            instance=self._instance,
            state=self._state,
            configuration=configuration.version,
            problem=problem,
            activity=service.activity,
            handled=self._dispatcher.handled_count,
            errors=self._dispatcher.error_count,
            dropped=self._worker.dropped_count + self._urgent_worker.dropped_count,
            waiting=self._worker.count_queued(),
            unconfirmed=len(service.outbox),
            busy_s=time.monotonic() - busy_since if busy_since else 0,
            gauges={"cpu_s": usage.ru_utime + usage.ru_stime, **service.gauges},
        )
        yield status
        if self._on_heartbeat:
            self._on_heartbeat(status)
