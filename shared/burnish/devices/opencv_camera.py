"""Drivers for USB cameras, network streams and video files, through OpenCV."""

import os
import re
import threading
import time
from collections.abc import Container
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args, override

import xxhash
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from burnish.devices.camera import Camera, DriverSection, Picture
from burnish.errors import BurnishError
from burnish.reasons import ReasonCode
from burnish.redaction import redact_url
from burnish.settings import CellPath
from burnish.subject import CaptureRequest

if TYPE_CHECKING:
    import cv2

    from burnish.devices.scene_monitor import SceneMonitor
    from burnish.files.images import Image

# FFmpeg writes a stream's URL, with its password, directly to standard error.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

StreamAddress = Annotated[str, Field(pattern="^[a-z]+://")]
_CaptureMode = Literal["trigger", "free run"]

USB_LATENCY_S = 0.1
STREAM_LATENCY_S = 1.0
_MALFORMED_URL = re.compile(r"\w\w:/|:.*@")
_MANUAL_EXPOSURE = 1
_GRID_SIZE = 16
_MIN_CHANGED_FRACTION = 1 / 3


class OpenCvSettings(DriverSection):
    """A USB camera, a network stream or a video file. A frame without new noise is frozen."""

    kind: Literal["opencv"]
    """Selects the OpenCV driver."""
    source: Annotated[int | StreamAddress | CellPath, Field(union_mode="left_to_right")]
    """A USB camera's index, a path under `/dev`, a URL such as `rtsp://...`, or a video file."""
    size_px: tuple[PositiveInt, PositiveInt] | None = None
    """The frame width and height to set, in pixels. They are read back."""
    exposure: float | None = None
    """The manual exposure to set, in the device's unit. It is read back."""
    latency_s: NonNegativeFloat | None = None
    """Frames that arrive within this time of a trigger are discarded, in seconds.

    The default is 0.1 for USB and 1 for a stream. Set it above the stream's real latency.
    """
    timeout_s: PositiveFloat = 3
    """The timeout for opening a stream and for a new frame, in seconds."""
    keyframe_interval_s: NonNegativeFloat = 10
    """The longest time between a stream's keyframes, in seconds. It extends `timeout_s`.

    H.264 and H.265 repeat a still scene until the next keyframe, so a capture waits for that.
    It does not apply to Motion JPEG.
    """
    min_scene_change: float = Field(0.125, ge=0, le=1)
    """The fraction of an H.264 or H.265 image whose texture must change between two captures.

    These codecs hide a frozen sensor, so a capture without that change is refused, as is one that
    shows the previous part or view. Set it above the area of a burnt-in clock. 0 disables both
    checks, and a frozen sensor can then pass parts.
    """

    @field_validator("source")
    @classmethod
    def _reject_malformed_url(cls, source: int | str | Path) -> int | str | Path:
        """A URL that is parsed as a path would reach messages and records with its password."""
        if isinstance(source, Path) and _MALFORMED_URL.search(str(source)):
            raise ValueError("a URL must start with a lower-case scheme, such as rtsp://")
        return source

    @override
    def open(self, done: Container[str] = ()) -> Camera:
        if isinstance(self.source, Path) and not self.source.is_relative_to("/dev"):
            return VideoFile(self.source, done)
        return LiveCamera(self)


class VideoFile(Camera):
    """Returns each frame of a video file once."""

    live = False

    def __init__(self, path: Path, processed_keys: Container[str]) -> None:
        import cv2

        if not path.is_file():
            raise BurnishError(f"{path}: no such video file", ReasonCode.CAMERA_FAULT)
        self._video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
        if not self._video.isOpened():
            raise BurnishError(f"{path}: not a video that OpenCV can read", ReasonCode.CAMERA_FAULT)
        version = f"{path.name} {path.stat().st_size} {path.stat().st_mtime_ns}"
        self._key = xxhash.xxh3_64_hexdigest(version.encode())
        self._path, self._processed_keys, self._frame_number = path, processed_keys, 0

    @override
    def next(self) -> Picture | None:
        while self._video.grab():
            self._frame_number += 1
            if (key := f"{self._key}-{self._frame_number}") not in self._processed_keys:
                name = f"{self._path.name}#{self._frame_number}"
                return Picture(self._video.retrieve()[1], file=name, key=key)
        return None

    @override
    def trigger(self, part: str | None) -> Picture:
        if image := self.next():
            return image
        raise BurnishError(f"{self._path}: the video has ended", ReasonCode.CAMERA_FAULT)

    @override
    def close(self) -> None:
        self._video.release()


class LiveCamera(Camera):
    """A thread reads continuously, so that the driver's buffer never holds a stale frame."""

    def __init__(self, settings: OpenCvSettings) -> None:
        self._name = redact_url(str(settings.source))
        self._timeout_s = settings.timeout_s
        is_stream = isinstance(settings.source, str)
        default_latency_s = STREAM_LATENCY_S if is_stream else USB_LATENCY_S
        self._latency_s = default_latency_s if settings.latency_s is None else settings.latency_s
        self._device = self._open_device(settings)
        # A free run has its own monitor, so that it does not consume a trigger's scene change.
        self._scene_monitors: dict[_CaptureMode, SceneMonitor] = {}
        self._accepted_command: CaptureRequest | None = None
        self._first_keyframe_deadline = time.monotonic() + settings.keyframe_interval_s
        if is_stream and not _is_motion_jpeg(self._device):
            self._timeout_s += settings.keyframe_interval_s
            if settings.min_scene_change:
                from burnish.devices import scene_monitor

                self._scene_monitors = {
                    mode: scene_monitor.SceneMonitor(settings.min_scene_change)
                    for mode in get_args(_CaptureMode)
                }
                self.usage_note = "not Motion JPEG, so each capture needs a change of the scene"
        self._condition = threading.Condition()
        self._latest_pixels: Image | None = None
        self._requested_after: float | None = None
        self._frames_to_skip = 0
        self._fault: str | None = None
        threading.Thread(target=self._read_frames, name="camera reader", daemon=True).start()

    @override
    def next(self) -> Picture:
        pixels = self._wait_for_frame(delay_s=0, skip_count=0)
        return self._verify_frame(pixels, CaptureRequest(), "free run")

    @override
    def read_preview(self) -> Picture:
        return Picture(self._wait_for_frame(delay_s=0, skip_count=0))

    @override
    def trigger(self, part: str | None) -> Picture:
        return self.capture(CaptureRequest(part=part))

    @override
    def capture(self, command: CaptureRequest) -> Picture:
        # The frame after the latency may have begun its exposure before the trigger.
        pixels = self._wait_for_frame(delay_s=self._latency_s, skip_count=1)
        return self._verify_frame(pixels, command, "trigger")

    @override
    def check(self) -> None:
        self._wait_for_frame(delay_s=0, skip_count=0)

    @override
    def close(self) -> None:
        """Signal the reader thread, which releases the device since it may be blocked in a read."""
        self._fault = "is closed"

    def _verify_frame(self, pixels: Image, command: CaptureRequest, mode: _CaptureMode) -> Picture:
        """Refuse a frame that may be frozen. Raising would reconnect, and lose the baseline."""
        monitor = self._scene_monitors.get(mode)
        if monitor is None or command is self._accepted_command:  # Further exposures.
            return Picture(pixels)
        with self._condition:
            cause = monitor.find_stale_cause(pixels, command)
            if not cause or command.reference:  # A reference gives no verdict.
                monitor.set_baseline(pixels, command)
                self._accepted_command = command
                return Picture(pixels)
            suspect = monitor.pop_suspect(command)
        message = (
            f"camera {self._name} may be frozen: {cause}. Load the part again, or restart the "
            "camera. For a still scene, use Motion JPEG, or see min_scene_change."
        )
        return Picture(None, message, reason_code=ReasonCode.CAMERA_FAULT, suspect=suspect)

    def _wait_for_frame(self, delay_s: float, skip_count: int) -> Image:
        with self._condition:
            self._requested_after, self._frames_to_skip = time.monotonic() + delay_s, skip_count
            self._condition.wait_for(
                lambda: self._requested_after is None or self._fault, delay_s + self._timeout_s
            )
            if self._requested_after is None and self._latest_pixels is not None:
                return self._latest_pixels
        cause = self._fault or "is frozen: no new frame arrived. Check its cable, lens and light."
        raise BurnishError(f"camera {self._name} {cause}", ReasonCode.CAMERA_FAULT)

    def _read_frames(self) -> None:
        previous = None
        while not self._fault:
            is_read, pixels = self._device.read()
            with self._condition:
                for monitor in self._scene_monitors.values() if is_read else ():
                    monitor.observe_frame(pixels, is_complete=self._is_frame_complete())
                if not is_read:
                    self._fault = "stopped sending frames. Check its cable and power."
                # A disconnected camera can repeat its last frame; live frames differ by noise.
                elif self._is_due() and previous is not None and _is_refreshed(pixels, previous):
                    self._latest_pixels, self._requested_after = pixels, None
                self._condition.notify_all()
            previous = pixels
        self._device.release()

    def _is_frame_complete(self) -> bool:
        """A decoder that joins a stream can output grey frames until the first keyframe."""
        import cv2

        is_keyframe = self._device.get(cv2.CAP_PROP_FRAME_TYPE) == ord("I")
        return is_keyframe or time.monotonic() >= self._first_keyframe_deadline

    def _is_due(self) -> bool:
        if self._requested_after is None or time.monotonic() < self._requested_after:
            return False
        self._frames_to_skip -= 1
        return self._frames_to_skip < 0

    def _open_device(self, settings: OpenCvSettings) -> cv2.VideoCapture:
        import cv2

        source = settings.source
        if isinstance(source, str):
            timeout_ms = round(settings.timeout_s * 1000)
            timeout_properties = [
                cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
                timeout_ms,
                cv2.CAP_PROP_READ_TIMEOUT_MSEC,
                timeout_ms,
            ]
            device = cv2.VideoCapture(source, cv2.CAP_FFMPEG, timeout_properties)
        else:
            device = cv2.VideoCapture(source if isinstance(source, int) else str(source))
        if not device.isOpened():
            raise BurnishError(
                f"camera {self._name} cannot be opened. Check its cable and power.",
                ReasonCode.CAMERA_FAULT,
            )
        requested: list[tuple[str, int, float]] = []
        if settings.size_px:
            requested.append(("width", cv2.CAP_PROP_FRAME_WIDTH, settings.size_px[0]))
            requested.append(("height", cv2.CAP_PROP_FRAME_HEIGHT, settings.size_px[1]))
        if settings.exposure is not None:
            requested.append(("manual exposure", cv2.CAP_PROP_AUTO_EXPOSURE, _MANUAL_EXPOSURE))
            requested.append(("exposure", cv2.CAP_PROP_EXPOSURE, settings.exposure))
        for _, key, value in requested:
            device.set(key, value)
        for name, key, value in requested:
            if (actual := device.get(key)) != value:
                device.release()
                raise BurnishError(
                    f"camera {self._name} reads back {name} = {actual:g}; expected {value:g}",
                    ReasonCode.CAMERA_FAULT,
                )
        return device


def _is_motion_jpeg(device: cv2.VideoCapture) -> bool:
    import cv2

    return device.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"MJPG")


def _is_refreshed(pixels: Image, previous: Image) -> bool:
    """Return whether much of the frame changed, as from sensor noise but not a burnt-in clock.

    Uniform grid cells are not counted, since black and saturated areas have no noise.
    """
    import cv2
    import numpy as np

    if pixels.shape != previous.shape:
        return True
    changed_count = unchanged_count = 0
    for band, previous_band in zip(
        np.array_split(pixels, _GRID_SIZE), np.array_split(previous, _GRID_SIZE), strict=True
    ):
        for cell, previous_cell in zip(
            np.array_split(band, _GRID_SIZE, axis=1),
            np.array_split(previous_band, _GRID_SIZE, axis=1),
            strict=True,
        ):
            if not np.array_equal(cell, previous_cell):
                changed_count += 1
            elif cell.size and cv2.meanStdDev(cell)[1].any():
                unchanged_count += 1
    return changed_count > _MIN_CHANGED_FRACTION * (changed_count + unchanged_count)
