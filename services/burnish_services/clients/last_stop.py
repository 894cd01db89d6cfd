"""Rejects commands that were sent before the most recent stop."""

import time
from datetime import datetime, timedelta

from burnish.errors import BurnishError
from burnish.messages.base import Message, compute_deadline, get_utc_now
from burnish.reasons import ReasonCode

_MIN_CLOCK_STEP = timedelta(seconds=0.2)


class LastStop:
    """The time of the last stop, or of the service's start. It tolerates wall-clock steps."""

    def __init__(self) -> None:
        self._wall_time, self._monotonic_time = get_utc_now(), time.monotonic()

    def record_stop(self, stop: Message) -> None:
        self._wall_time = max(self._get_stop_time(), min(stop.time, get_utc_now()))
        self._monotonic_time = time.monotonic() - (get_utc_now() - self._wall_time).total_seconds()

    def refuse_if_older(self, command: Message) -> None:
        if command.time <= self._get_stop_time():
            raise BurnishError(
                "the command is older than the last stop or restart. Send it again.",
                ReasonCode.STALE_COMMAND,
            )

    def _get_stop_time(self) -> datetime:
        """Return the stop's own timestamp, or a monotonic estimate if the wall clock stepped."""
        estimated = compute_deadline(self._monotonic_time - time.monotonic())
        return self._wall_time if abs(estimated - self._wall_time) < _MIN_CLOCK_STEP else estimated
