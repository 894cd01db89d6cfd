"""The client for a running cell's gantry and laser, used by jobs, the console and the CLI."""

import time
from collections.abc import Callable

from burnish.errors import BurnishError
from burnish.messages.base import Command, Stop, Stopped
from burnish.messages.machine import (
    Disarm,
    EndMotion,
    GantryState,
    LaserState,
    MotionCompleted,
    RequestMachineState,
)
from burnish.messages.status import Status
from burnish.reasons import ReasonCode
from burnish.runtime.client import Client, ReplyTimeoutError

_STATE_TIMEOUT_S = 8.0
_STOP_TIMEOUT_S = 0.9
_STOPPING_SERVICES = ("laser-control", "gantry-motion", "job-runner")
_SERVICES = {GantryState: "gantry-motion", LaserState: "laser-control"}


class GantryStatus(Status):
    topic = "status/gantry-motion"


def query_state[S: (GantryState, LaserState)](
    client: Client,
    state_type: type[S],
    condition: Callable[[S], object] = bool,
    timeout_s: float = _STATE_TIMEOUT_S,
) -> S:
    """Request a device's state, and return the first that meets `condition`.

    After `timeout_s`, return the last state received, or raise if there was none.
    """
    latest, deadline = None, time.monotonic() + timeout_s
    with client.subscribe_to(state_type) as states:
        client.send(RequestMachineState())
        while state := states.poll_message(deadline - time.monotonic()):
            if condition(latest := state):
                break
    if not latest:
        raise ReplyTimeoutError(
            f"{_SERVICES[state_type]} is not responding: "
            f"{client.bus.get_connection_error() or 'is it running?'}"
        )
    return latest


def disarm_laser(client: Client, by: str) -> None:
    """Disarm as the user `by`, and raise unless the laser confirms that it is off."""
    client.send(Disarm(by=by))
    laser = query_state(client, LaserState, lambda laser: not laser.token)
    if laser.state not in ("disarmed", "fault"):
        raise ReplyTimeoutError(f"the laser is not confirmed off: {laser.problem or laser.state}")


def stop_cell(client: Client, by: str, timeout_s: float = _STOP_TIMEOUT_S) -> str:
    """Send a stop, and return a message that lists the services that confirmed it.

    Raise unless every service that can be stopped confirms within `timeout_s`.
    """
    expected = [name for name in _STOPPING_SERVICES if name in client.cell.services]
    stop, deadline = Stop(by=by), time.monotonic() + timeout_s
    replies: dict[str, Stopped] = {}
    with client.subscribe_to(Stopped) as listener:
        client.send(stop)
        while not replies.keys() >= set(expected) and (
            reply := listener.poll_message(
                deadline - time.monotonic(), lambda reply: reply.cause == stop.id
            )
        ):
            replies[reply.service] = reply
    problems = [f"{reply.service}: {reply.refused}" for reply in replies.values() if reply.refused]
    if unconfirmed := [name for name in expected if name not in replies]:
        problems.append(f"no answer from {', '.join(unconfirmed)} within {timeout_s:g} s")
    if problems:
        raise BurnishError(
            f"Stop NOT confirmed: {'; '.join(problems).rstrip('.')}. Use the emergency stop.",
            ReasonCode.TIMEOUT if unconfirmed else ReasonCode.MACHINE_FAULT,
        )
    return f"Stop confirmed by {', '.join(expected)}." if expected else "Nothing here can move."


def move_gantry(
    client: Client,
    command: Command,
    on_progress: Callable[[GantryState | None], None] | None = None,
) -> MotionCompleted:
    """Send a motion command once, and wait for as long as the gantry reports on it.

    `on_progress` is called with each report, and with None every few milliseconds in between. On
    any exception, the motion is cancelled.
    """
    with (
        client.subscribe_to(GantryState) as states,
        client.subscribe_to(GantryStatus) as statuses,
        client.begin_command(command, MotionCompleted) as poll_reply,
    ):
        try:
            received_at, reply_timeout_s = time.monotonic(), 0.0
            while not (arrived := poll_reply(reply_timeout_s)):
                state = states.poll_message(0.02)
                is_progress_report = state and state.cause == command.id
                # A state without this cause means that the reply is about to arrive.
                reply_timeout_s = 0.02 if state and not is_progress_report else 0.0
                if on_progress:
                    on_progress(state if is_progress_report else None)
                if is_progress_report:
                    received_at = time.monotonic()
                elif final_status := statuses.poll_message(
                    0, lambda status: status.state in ("offline", "stopped")
                ):
                    if arrived := poll_reply(0):  # It replied before it stopped.
                        break
                    raise ReplyTimeoutError(
                        f"gantry-motion is {final_status.state}, so the move is not confirmed"
                    )
                elif time.monotonic() - received_at > _STATE_TIMEOUT_S:
                    cause = (
                        client.bus.get_connection_error()
                        or "is it running, and may this login move?"
                    )
                    raise ReplyTimeoutError(f"gantry-motion sent no progress report: {cause}")
        except BaseException:
            client.send(EndMotion(cause=command.id, at_once=True))
            raise
    return arrived
