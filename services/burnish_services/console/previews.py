"""JPEG previews of each camera's latest frame, fetched only while a browser is polling."""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from burnish.files.images import Image
from burnish.messages.base import Traced
from burnish.report.images import encode_jpeg
from burnish.runtime.arrays import ArrayFetcher, ArrayUnavailableError
from burnish.runtime.client import Client
from burnish.storage.images import find_stored_array, read_stored_array

REFRESH_INTERVAL_S = 0.125
IDLE_TIMEOUT_S = 5
MAX_SIDE_PX = 960

log = logging.getLogger("console")


@dataclass(frozen=True)
class Preview:
    """`width` and `height` are those of the original frame, in pixels."""

    frame: Traced
    jpeg: bytes
    width: int
    height: int


class PreviewCache:
    """Encodes previews on a background thread, and calls `on_change` when there is a new one."""

    def __init__(self, client: Client, on_change: Callable[[], None]) -> None:
        self._client, self._on_change = client, on_change
        self._fetcher = ArrayFetcher(client.cell)
        self._frames: dict[str, Traced] = {}
        self._previews: dict[str, deque[Preview]] = defaultdict(lambda: deque(maxlen=8))
        self._active_until = 0.0
        self._refresh_requested, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(
            target=self._run_refresh_loop, name="console cameras", daemon=True
        )
        self._thread.start()

    def on_frame(self, frame: Traced) -> None:
        """Register a frame, or a result that refers to one, if it is its camera's newest."""
        if not (frame.source and frame.source in self._client.cell.cameras and frame.seen_at):
            return
        previous = self._frames.get(frame.source)
        # Delivery is at-least-once, so an older frame may be sent again.
        if not (previous and previous.seen_at) or frame.seen_at > previous.seen_at:
            self._frames[frame.source] = frame
            if time.monotonic() < self._active_until:
                self._refresh_requested.set()

    def get_latest(self) -> dict[str, Preview | None]:
        """Return each camera's latest preview, and keep refreshing for `IDLE_TIMEOUT_S`."""
        self._active_until = time.monotonic() + IDLE_TIMEOUT_S
        self._refresh_requested.set()
        buffers = {name: self._previews[name] for name in self._client.cell.cameras}
        return {name: previews[-1] if previews else None for name, previews in buffers.items()}

    def find_jpeg(self, input_id: str) -> bytes | None:
        cached = (
            preview for previews in list(self._previews.values()) for preview in list(previews)
        )
        return next(
            (preview.jpeg for preview in cached if preview.frame.input_id == input_id), None
        )

    def close(self) -> None:
        self._closed.set()
        self._refresh_requested.set()
        self._thread.join()
        self._fetcher.close()

    def _run_refresh_loop(self) -> None:
        while self._refresh_requested.wait() and not self._closed.is_set():
            self._refresh_requested.clear()
            if sum(
                self._refresh_preview(name, frame) for name, frame in list(self._frames.items())
            ):
                self._on_change()
                self._closed.wait(REFRESH_INTERVAL_S)

    def _refresh_preview(self, name: str, frame: Traced) -> bool:
        previews = self._previews[name]
        if previews and previews[-1].frame.input_id == frame.input_id:
            return False
        try:
            pixels = self._load_pixels(frame)
            previews.append(
                Preview(frame, encode_jpeg(pixels, MAX_SIDE_PX), pixels.shape[1], pixels.shape[0])
            )
        except Exception as error:  # The previous preview stays, with its age.
            log.debug("no preview from camera %s: %s", name, error)
            return False
        return True

    def _load_pixels(self, frame: Traced) -> Image:
        """Read from the recorder's image store, or else fetch from the frame's producer."""
        if path := find_stored_array(self._client.cell.state, frame.input_id or ""):
            return read_stored_array(path)
        if not frame.array:
            raise ArrayUnavailableError(f"{frame.input_id}: the image was not stored")
        return self._fetcher.fetch(frame.array)
