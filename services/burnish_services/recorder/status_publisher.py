"""Publishes each change of a part's status, including those that commands wrote to the journal."""

from collections.abc import Callable
from contextlib import suppress

from burnish.errors import BurnishError
from burnish.messages.parts import PartStatus, PartStatusChanged
from burnish.runtime.client import Client
from burnish.storage.journal import Journal

MAX_CHANGES_PER_CALL = 1000


class StatusPublisher:
    """Changes since the last saved cursor are published again after a crash."""

    def __init__(
        self, client: Client, journal: Journal, on_change: Callable[[PartStatus], object] = bool
    ) -> None:
        self._on_change = on_change
        self._client, self._parts = client, journal.parts
        self._sequence = self._saved_sequence = self._parts.get_cursor("mqtt")

    def publish_changes(self) -> bool:
        """Return whether there was a change to publish."""
        changes = self._parts.list_changes(self._sequence, MAX_CHANGES_PER_CALL)
        for change in changes:
            if change.status:
                self._on_change(change.status)
                self._client.send(PartStatusChanged(**vars(change.status)))
            if self._client.bus.get_connection_error():
                break  # A disconnected bus discards messages.
            self._sequence = change.sequence
        return bool(changes)

    def save_cursor(self) -> None:
        if self._sequence != self._saved_sequence:
            with suppress(BurnishError):  # The recorder reports a full disk itself.
                self._parts.set_cursor("mqtt", self._sequence)
                self._saved_sequence = self._sequence
