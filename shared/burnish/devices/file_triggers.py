"""Matches the files of a watched directory to triggers."""

import math
from collections import deque
from dataclasses import dataclass

from burnish.subject import Subject

MIN_EXTRA_WINDOW_S = 30.0
_LATENCY_COUNT = 16
_HISTORY_LENGTH = 256


@dataclass(eq=False)
class Trigger:
    """`started_at` is monotonic. `is_outstanding` means that its image may still arrive.

    With `is_ambiguous`, the outstanding image may instead be that of an earlier part or view.
    """

    subject: Subject
    started_at: float
    is_outstanding: bool = True
    is_ambiguous: bool = False

    def is_compatible(self, filename_subject: Subject) -> bool:
        """Return whether the fields of a file name do not contradict this trigger."""
        pairs = (
            (getattr(filename_subject, field), getattr(self.subject, field))
            for field in ("part", "view", "recipe", "lot")
        )
        return all(None in pair or pair[0] == pair[1] for pair in pairs)


class TriggerHistory:
    """The recent triggers. An outstanding image never expires, since any delay is possible.

    An additional file belongs to the latest trigger for `extra_window_s`. `latencies_s` holds the
    times that recent triggers waited for their images.
    """

    def __init__(self, timeout_s: float) -> None:
        self.extra_window_s = max(MIN_EXTRA_WINDOW_S, 6 * timeout_s)
        self.latencies_s: deque[float] = deque(maxlen=_LATENCY_COUNT)
        self.triggers: deque[Trigger] = deque(maxlen=_HISTORY_LENGTH)

    def list_outstanding(self, timestamp: float = math.inf) -> list[Trigger]:
        """Return the triggers whose image could have arrived at `timestamp`, oldest first."""
        return [
            trigger
            for trigger in self.triggers
            if trigger.is_outstanding and trigger.started_at <= timestamp
        ]

    def cancel_outstanding(self) -> int:
        """Stop expecting the outstanding images, and return their number."""
        outstanding = self.list_outstanding()
        for trigger in outstanding:
            trigger.is_outstanding = False
        return len(outstanding)

    def find_latest(self, timestamp: float) -> Trigger | None:
        """Return the last trigger within `extra_window_s` before `timestamp`."""
        earlier = (
            trigger for trigger in reversed(self.triggers) if trigger.started_at <= timestamp
        )
        latest = next(earlier, None)
        return latest if latest and timestamp - latest.started_at < self.extra_window_s else None

    def list_job_triggers(self, trigger: Trigger) -> list[Trigger]:
        job = trigger.subject.job
        return [
            candidate for candidate in self.triggers if job and candidate.subject.job == job
        ] or [trigger]

    def assign_file(self, filename_subject: Subject, arrived_at: float) -> Subject:
        """Return the subject of a file that no trigger consumed, given its `filename_subject`.

        It is the oldest outstanding image, or else an additional image of the latest trigger.
        """
        candidates = [*self.list_outstanding(arrived_at), self.find_latest(arrived_at)]
        for trigger in candidates:
            if trigger and trigger.is_compatible(filename_subject):
                trigger.is_outstanding = False
                return trigger.subject if trigger.subject.part else filename_subject
        return filename_subject
