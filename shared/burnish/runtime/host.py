"""Runs one service, and restarts it inside the process when an edited cell file requires that."""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from burnish.config.cell import Cell, read_cell
from burnish.errors import format_error
from burnish.messages.base import generate_id
from burnish.messages.status import Status
from burnish.runtime.loop import ServiceLoop
from burnish.runtime.service import Service

_RETRY_INTERVAL_S = 1

OpenService = Callable[[Cell], AbstractContextManager[Service]]


class ServiceHost:
    """`open_service` is a context manager for the service, exited after the service stops."""

    service: Service

    def __init__(
        self,
        open_service: OpenService,
        on_heartbeat: Callable[[Status], None] | None = None,
        replica_id: str | None = None,
    ) -> None:
        self._open_service, self._on_heartbeat = open_service, on_heartbeat
        self._replica_id = replica_id or generate_id()[:8]
        self._resources = ExitStack()
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def start(self, cell: Cell) -> None:
        with self._lock:
            self._start_service(cell)

    def stop(self) -> None:
        self._stopping.set()
        with self._lock:
            self._resources.close()

    def _start_service(self, cell: Cell) -> None:
        with ExitStack() as resources:
            self.service = resources.enter_context(self._open_service(cell))
            loop = ServiceLoop(
                self.service, self._on_heartbeat, self._request_restart, self._replica_id
            )
            resources.callback(loop.stop)
            loop.start()
            self._resources = resources.pop_all()

    def _request_restart(self) -> None:
        threading.Thread(target=self._restart_service, name="restart", daemon=True).start()

    def _restart_service(self) -> None:
        with self._lock:
            previous = self.service
            assert previous.cell.source  # Only an edit of its file requests a restart.
            self._resources.close()
            last_message = None
            while not self._stopping.is_set():
                try:
                    self._start_service(read_cell(previous.cell.source.path))
                except Exception as error:
                    if (message := format_error(error)) != last_message:
                        logging.getLogger(previous.name).error("cannot restart: %s", message)
                    last_message = message
                    self._stopping.wait(_RETRY_INTERVAL_S)
                else:
                    previous.outbox.transfer_to(self.service.outbox)
                    return
