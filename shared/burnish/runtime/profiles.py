"""Sends a scanner's profiles to a cell from a user program."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from burnish.errors import BurnishError
from burnish.messages.parts import format_batch_view
from burnish.messages.profile import MAX_BATCH_PROFILES, ProfileBatch
from burnish.messages.records import Recorded
from burnish.runtime.client import Client, ReplyTimeoutError
from burnish.runtime.input_stream import InputStream

# About 0.1 s of processing, so that replicas share the load and no batch times out and is resent.
POINTS_PER_BATCH = 640_000


class ProfileSender:
    """Retains and resends each batch until all its results are in the journal."""

    def __init__(self, inputs: InputStream, name: str, timeout_s: float) -> None:
        self._inputs, self._name, self._timeout_s = inputs, name, timeout_s

    def send(
        self, x_mm: ArrayLike, z_mm: ArrayLike, along_mm: Sequence[float] = (), **subject: Any
    ) -> list[str]:
        """Send profiles in batches, and return the batches' input ids.

        It blocks while the cell has a backlog. On a timeout, it records a gap for the part and
        raises `ReplyTimeoutError`. The part cannot pass until every batch has its results.

        Parameters
        ----------
        x_mm : array of shape (n_points,) or (n_profiles, n_points)
            Lateral positions.
        z_mm : array of shape (n_points,) or (n_profiles, n_points)
            Heights, one profile per row. NaN marks a missing point.
        along_mm : sequence of length n_profiles, optional
            Each profile's position along the tube.
        **subject
            `part`, `lot` and `recipe`.
        """
        z = np.atleast_2d(z_mm)
        try:
            x = np.broadcast_to(x_mm, z.shape)
        except ValueError as error:
            raise BurnishError(
                f"x_mm of shape {np.shape(x_mm)} cannot be broadcast to z_mm of shape {z.shape}"
            ) from error
        if z.ndim != 2 or len(along_mm) not in (0, len(z)):
            raise BurnishError(
                "expected z_mm with one profile per row, and one along_mm per row or none, but "
                f"received z_mm of shape {z.shape} and {len(along_mm)} along_mm values"
            )
        ids, batch_size = [], min(MAX_BATCH_PROFILES, 1 + POINTS_PER_BATCH // max(1, z.shape[1]))
        starts = range(0, len(z), batch_size)
        for index, start in enumerate(starts):
            batch_rows = slice(start, start + batch_size)
            if not self._inputs.has_capacity(self._timeout_s):
                self._inputs.report_lost(count=len(starts) - index, **subject)
                raise self._create_timeout_error()
            fields = {"along_mm": list(along_mm[batch_rows]), "source": self._name, **subject}
            if len(starts) > 1:
                fields["view"] = format_batch_view(index + 1, len(starts))
            points = np.stack([x[batch_rows], z[batch_rows]], axis=-1)
            ids.append(self._inputs.add_input(ProfileBatch, points, **fields))
        return ids

    def flush(self) -> None:
        """Block until every batch is recorded. Raises `ReplyTimeoutError` if progress stalls."""
        while pending_count := len(self._inputs):
            if not self._inputs.has_capacity(self._timeout_s, max_count=pending_count):
                raise self._create_timeout_error()

    def _create_timeout_error(self) -> ReplyTimeoutError:
        return ReplyTimeoutError(
            f"no profile was recorded for {self._timeout_s:g} s: check the services' status"
        )


@contextmanager
def sending_profiles(
    client: Client, name: str = "scanner", timeout_s: float = 60
) -> Iterator[ProfileSender]:
    """Yield a `ProfileSender`, and flush it when the block ends.

    `name` is the results' `source`; concurrent programs need different names. `timeout_s` is the
    longest wait for the cell to record a batch.
    """
    inputs, closing = InputStream(client.cell, name, client.send), threading.Event()

    def poll_receipts() -> None:
        while not closing.is_set():
            if recorded := receipts.poll_message(0.1):
                inputs.confirm_receipts(recorded.ids)
            inputs.poll_outboxes()

    with client.subscribe_to(Recorded) as receipts:
        poller_thread = threading.Thread(target=poll_receipts, daemon=True)
        poller_thread.start()
        try:
            yield (sender := ProfileSender(inputs, name, timeout_s))
            sender.flush()
        finally:
            closing.set()
            poller_thread.join()
            inputs.close()
