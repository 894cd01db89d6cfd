"""Delays a job's start until every service has loaded the current configuration."""

import time
from contextlib import ExitStack, suppress

from burnish.errors import BurnishError
from burnish.messages.base import compute_deadline
from burnish.messages.status import Status
from burnish.reasons import ReasonCode
from burnish.runtime.health import HEARTBEAT_TIMEOUT_S, HealthMonitor
from burnish.runtime.job_lock import hold_job_lock
from burnish.runtime.service import Service
from burnish.storage.journal import Journal

_TIMEOUT_S = 4  # Less than a client's default wait for the reply.
_POLL_INTERVAL_S = 0.02
_MAX_STATUS_AGE_S = 3
_EXEMPT_SERVICES = {"job-runner", "console", "plc-gateway"}


class VersionBarrier:
    """An unresponsive service does not block a start: the job checks the version of each result.

    After an edit an unresponsive recorder does, since it might never record that version.
    """

    def __init__(self, runner: Service) -> None:
        self._runner = runner
        self._health = HealthMonitor(runner.client)

    def acquire_lock(self) -> ExitStack:
        """Return the held job lock, which defers any later edit until it is closed."""
        runner, configuration = self._runner, self._runner.configuration
        deadline = time.monotonic() + _TIMEOUT_S
        while True:
            configuration.reload_files()
            if error := configuration.error:
                raise BurnishError(error.message, error.code)
            outdated = self._list_outdated() if runner.apply_configuration() else [runner.name]
            is_overdue = time.monotonic() > deadline
            if not outdated and (is_overdue or not self._is_any_starting()):
                with ExitStack() as lock:
                    lock.enter_context(hold_job_lock(runner.cell.state))
                    if not configuration.is_stale():
                        return lock.pop_all()
            if is_overdue:
                raise BurnishError(
                    f"Configuration {configuration.version} is not yet in force in "
                    f"{', '.join(outdated) or 'every service'}. Retry in a few seconds. "
                    "If this persists, check that service's log.",
                    ReasonCode.CONFIGURATION_CHANGED,
                )
            time.sleep(_POLL_INTERVAL_S)

    def _list_outdated(self) -> list[str]:
        current = None, self._runner.configuration.version
        statuses = self._list_statuses()
        outdated = {status.service for status in statuses if status.configuration not in current}
        if self._read_recorded_version() not in current:
            outdated.add("recorder")
        return sorted(outdated)

    def _read_recorded_version(self) -> str | None:
        """Return the version of the last `settings` record, or None if there is none."""
        with suppress(BurnishError), Journal(self._runner.cell.state) as journal:
            for entry in journal.iter_entries(kind="settings", newest_first=True, limit=1):
                return entry.fields.get("configuration")
        return None

    def _is_any_starting(self) -> bool:
        return any(status.state == "starting" for status in self._list_statuses())

    def _list_statuses(self) -> list[Status]:
        """Return recent statuses, including those of stopped services, which may be restarting."""
        return [
            status
            for status in self._health.list_statuses(time.monotonic() - HEARTBEAT_TIMEOUT_S)
            if status.service in self._runner.cell.services.keys() - _EXEMPT_SERVICES
            and status.time > compute_deadline(-_MAX_STATUS_AGE_S)
        ]
