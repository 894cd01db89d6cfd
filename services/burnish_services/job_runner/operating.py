"""The client side of a job: starts it and waits for its result."""

import time
from collections.abc import Callable

from burnish.messages.jobs import JobAccepted, JobState, PartFinished, StartJob
from burnish.messages.records import Recorded
from burnish.runtime.client import Client, ReplyTimeoutError
from burnish.storage.job_results import read_job_result

STATE_TIMEOUT_S = 15
_RECEIPT_TIMEOUT_S = 5


def run_part(
    client: Client, command: StartJob, on_state: Callable[[JobState], object] = bool
) -> PartFinished:
    """Start a job, and block until it has ended.

    Parameters
    ----------
    client : Client
        A client of a running cell, from `running` or `connected`.
    command : StartJob
        The recipe and the part.
    on_state : callable, optional
        Called with the `JobState` each time the job's stage or step changes.

    Returns
    -------
    PartFinished
        The job's result. The call waits up to 5 s for it to be recorded, so that the part's status
        includes it.

    Raises
    ------
    BurnishError
        If the start is refused, or job-runner reports no state for 15 s.
    """
    with (
        client.subscribe_to(PartFinished) as job_results,
        client.subscribe_to(JobState) as states,
        client.subscribe_to(Recorded) as receipts,
    ):
        job_id = client.send_command(command, JobAccepted, retry=True).job
        last_step, last_received_at = None, time.monotonic()
        while not (
            job_result := job_results.poll_message(0.05, lambda result: result.job == job_id)
        ):
            while state := states.poll_message(0, lambda state: state.job == job_id):
                last_received_at = time.monotonic()
                if (state.stage, state.step) != last_step:
                    last_step = state.stage, state.step
                    on_state(state)
            # The result may have been published while this client was disconnected.
            if time.monotonic() - last_received_at > 1 and (
                recorded_result := read_job_result(client.cell.state, command.part, job_id)
            ):
                return recorded_result
            if time.monotonic() - last_received_at > STATE_TIMEOUT_S:
                raise ReplyTimeoutError(
                    f"No state of the job for {command.part} was received for {STATE_TIMEOUT_S} s. "
                    "Check that job-runner is running."
                )
        result_id = job_result.id
        receipts.poll_message(_RECEIPT_TIMEOUT_S, lambda recorded: result_id in recorded.ids)
        return job_result
