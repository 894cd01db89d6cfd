"""Groups the commits of fast free-running cameras."""

import time

from burnish.config.cell import Cell
from burnish.messages.base import Traced

BATCH_INTERVAL_S = 0.02


class BatchPacer:
    """Keeps the recorder's batches `BATCH_INTERVAL_S` apart while only free-run inputs arrive.

    A commit's sync and receipt cost more than a result does. A job awaits each of its results, so
    they start no wait.
    """

    def __init__(self) -> None:
        self._due_at = 0.0
        self._free_run_flags: set[bool] = set()

    def add_input(self, cell: Cell, message: Traced) -> None:
        camera = cell.cameras.get(message.source or "")
        self._free_run_flags.add(bool(camera and camera.rate_hz and not message.job))

    def wait_for_next_batch(self) -> None:
        """Call it when the queue is empty. An isolated input causes no wait."""
        if self._free_run_flags == {True}:
            time.sleep(max(0, self._due_at - time.monotonic()))
            self._due_at = time.monotonic() + BATCH_INTERVAL_S
        self._free_run_flags.clear()
