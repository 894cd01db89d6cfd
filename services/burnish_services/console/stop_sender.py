"""The Stop control: sends to all cells concurrently, and collects their confirmations."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from burnish.errors import BurnishError, get_reason
from burnish.messages.base import Stopped
from burnish.reasons import ReasonCode
from burnish.runtime.client import Client
from burnish_services.clients.machine import stop_cell


class StopSender:
    """Stops the cell of `client`.

    A client serialises its subscriptions, and each can block for 2 s on an unresponsive broker. So
    this uses a dedicated client, which subscribes at start-up.
    """

    def __init__(self, client: Client) -> None:
        self._shared_client, self._client = client, Client(client.cell, client.bus)
        with self._client.subscribe_to(Stopped):
            pass

    def send_stop(self, by: str) -> str:
        """Return a sentence that names the confirming services. Raise if any does not confirm."""
        self._client.cell = self._shared_client.cell
        if connection_error := self._client.bus.get_connection_error():
            message = f"Stop was NOT sent: {connection_error.rstrip('.')}. Use the emergency stop."
            raise BurnishError(message, ReasonCode.INVALID_STATE)
        return stop_cell(self._client, by)


async def stop_cells(senders: dict[str, StopSender], by: str) -> str:
    """Stop each cell, keyed by name, on a new thread, so that no stop is queued."""
    loop, executor = asyncio.get_running_loop(), ThreadPoolExecutor(len(senders) or 1)
    futures = [loop.run_in_executor(executor, sender.send_stop, by) for sender in senders.values()]
    executor.shutdown(wait=False)
    outcomes = await asyncio.gather(*futures, return_exceptions=True)
    errors = {
        name: get_reason(outcome)
        for name, outcome in zip(senders, outcomes, strict=True)
        if isinstance(outcome, Exception)
    }
    if errors:
        messages = [
            f"{name}: {reason.message}" if len(senders) > 1 else reason.message
            for name, reason in errors.items()
        ]
        raise BurnishError(" ".join(messages), next(iter(errors.values())).code)
    return str(outcomes[0]) if len(outcomes) == 1 else f"Stop confirmed in {len(outcomes)} cells."
