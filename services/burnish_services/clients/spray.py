"""The client that a booth controller uses to announce spray runs."""

import time

from burnish.errors import BurnishError
from burnish.messages.records import AnyResult, Recorded
from burnish.messages.spray import SprayRun, SprayRunEvaluated
from burnish.reasons import ReasonCode
from burnish.runtime.client import Client, ReplyTimeoutError, pack_message, unpack_message


def announce_run(client: Client, run: SprayRun, timeout_s: float = 10) -> SprayRunEvaluated:
    """Resend `run` until its result is in the journal, and return it. Resending is idempotent.

    Raises BurnishError if the run is rejected, or if nothing is recorded within `timeout_s`.
    """
    deadline = time.monotonic() + timeout_s
    with client.subscribe_to(AnyResult) as results, client.subscribe_to(Recorded) as receipts:
        while time.monotonic() < deadline:
            client.send(run)
            if receipt := receipts.poll_message(1, lambda recorded: run.input_id in recorded.ids):
                if run.input_id in receipt.conflicts:
                    raise BurnishError(
                        f"input_id {run.input_id!r} was already used for another part, recipe or "
                        "settings. Announce this run with a new input_id.",
                        ReasonCode.DUPLICATE_ID,
                    )
                result = results.get(timeout_s, lambda result: result.input_id == run.input_id)
                if result.kind == "refusal":
                    raise BurnishError(result.refused, result.reason_code)
                return unpack_message(pack_message(result), SprayRunEvaluated)
    cause = client.bus.get_connection_error() or "are spray-predictor and the recorder running?"
    raise ReplyTimeoutError(
        f"no verdict on {run.part} was recorded within {timeout_s:g} s: {cause}"
    )
