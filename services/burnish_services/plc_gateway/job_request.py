"""Gets one trigger's job started, or establishes that it never will be."""

import time

from burnish.messages.base import Command, Reply, generate_id, get_utc_now
from burnish.messages.jobs import GetJob, StartJob
from burnish.reasons import ReasonCode
from burnish.runtime.client import RETRY_INTERVAL_S


class JobRequest:
    """Resends `start` until it is accepted, refused, stopped or overdue.

    None of the last three proves that no copy of `start` took effect. job-runner handles its
    messages in order, so only its `unknown_job` reply to a later query does.
    """

    def __init__(self, start: StartJob) -> None:
        self.start = start
        # Why the job did not run, once that is certain.
        self.final_refusal: ReasonCode | None = None
        self._refusal: ReasonCode | None = None
        self._is_accepted = False
        self._due_at = 0.0
        self._query_prefix = generate_id()

    def cancel_start(self, reason_code: ReasonCode) -> None:
        """Never send `start` again. The first `reason_code` is the one reported."""
        if not self._refusal:
            self._refusal, self._due_at = reason_code, 0

    def poll_command(self) -> Command | None:
        """Return the command to send now, if any."""
        if get_utc_now() > self.start.deadline:
            self.cancel_start(ReasonCode.TIMEOUT)
        if self._is_accepted or self.final_refusal or time.monotonic() < self._due_at:
            return None
        self._due_at = time.monotonic() + RETRY_INTERVAL_S
        if self._refusal:
            return GetJob(id=self._query_prefix + generate_id(), start=self.start.id)
        return self.start

    def handle_reply(self, reply: Reply) -> bool:
        """Return whether `reply` is a refusal of this request, which needs prompt action."""
        is_query_reply = (reply.cause or "").startswith(self._query_prefix)
        if not (is_query_reply or reply.cause == self.start.id):
            return False
        if not reply.refused:
            self._is_accepted = True
        elif not is_query_reply:
            self.cancel_start(reply.reason_code or ReasonCode.INTERNAL_ERROR)
        elif reply.reason_code == ReasonCode.UNKNOWN_JOB:
            self.final_refusal = self._refusal
        return bool(reply.refused)
