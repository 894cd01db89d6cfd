"""Watched directories.

The camera is polled as camera-capture polls it, beside 50,000 files that have their results. A
share is simulated by discarding the notifications, so it has none of a network's latency.
"""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from burnish.devices.camera import Camera
from burnish.devices.directory_events import DirectoryEvents
from burnish.devices.file_versions import read_version
from burnish.devices.folder_camera import FolderSettings
from burnish.storage.processed_keys import ProcessedKeys
from burnish_services.camera_capture.camera_worker import POLL_INTERVAL_S
from tools.testbed.metrics import Metric

OLD_FILE_COUNT = 50_000
IDLE_S = 15
PIXELS = np.random.default_rng(1).integers(1, 256, (48, 64), np.uint8)
PNG_BYTES = cv2.imencode(".png", PIXELS)[1].tobytes()


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as name:
        (directory := Path(name) / "images").mkdir()
        processed_keys, keys = ProcessedKeys(Path(name) / "top.done"), []
        for number in range(OLD_FILE_COUNT):
            (path := directory / f"old-{number}.png").touch()
            version = read_version(directory, path.name)
            assert version
            keys.append(version.compute_key(path.name))
        processed_keys.add_keys(keys)
        for directory_type in ("local", "share"):
            with ExitStack() as stack:
                if directory_type == "share":
                    stack.enter_context(patch.object(DirectoryEvents, "dispatch"))
                settings = FolderSettings(kind="folder", folder=directory, rate_hz=100)
                camera = stack.enter_context(closing(settings.open(processed_keys)))
                delays_s = [
                    _measure_delay(camera, processed_keys, directory / f"{directory_type}-{n}.png")
                    for n in range(10)
                ]
                measured = f"median {statistics.median(delays_s):.2f} s, max {max(delays_s):.2f} s"
                yield Metric(
                    f"Watched directory, {directory_type}: a new file beside 50,000", measured
                )
                _measure_idle_cpu(camera, 4)  # Listings continue briefly after the last file.
                measured = f"{_measure_idle_cpu(camera, IDLE_S):.1%} of a core"
                yield Metric(
                    f"Watched directory, {directory_type}: idle with 50,000 files", measured
                )


def _measure_delay(camera: Camera, processed_keys: ProcessedKeys, path: Path) -> float:
    started_at = time.monotonic()
    path.write_bytes(PNG_BYTES)
    while not (image := camera.next()):
        time.sleep(POLL_INTERVAL_S)
    processed_keys.add_keys(image.done_keys)
    return time.monotonic() - started_at


def _measure_idle_cpu(camera: Camera, duration_s: float) -> float:
    started_at, started_cpu_s = time.monotonic(), time.process_time()
    while time.monotonic() < started_at + duration_s:
        assert camera.next() is None
        time.sleep(POLL_INTERVAL_S)
    return (time.process_time() - started_cpu_s) / (time.monotonic() - started_at)
