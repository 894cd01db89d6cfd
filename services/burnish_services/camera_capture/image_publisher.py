"""Publishes the images of one camera as frames, refusals, gaps and station references."""

import threading
from typing import Any

from burnish.calibration.state import CameraStation
from burnish.devices.camera import Picture
from burnish.errors import BurnishError, to_single_line
from burnish.files.images import Image
from burnish.messages.frames import (
    FRAME_TYPE_BY_TASK,
    Capture,
    ReferenceCaptured,
)
from burnish.messages.records import Refusal
from burnish.reasons import Reason, ReasonCode
from burnish.runtime.arrays import ArrayServer
from burnish.runtime.input_stream import InputStream
from burnish.runtime.service import Service
from burnish.storage.processed_keys import ProcessedKeys
from burnish.subject import Region, Subject, Task


class ImagePublisher:
    """Adds images to `inputs`, and marks their files as processed once the results are recorded."""

    def __init__(
        self,
        service: Service,
        name: str,
        array_server: ArrayServer,
        inputs: InputStream,
        calibration: CameraStation,
        processed_keys: ProcessedKeys,
    ) -> None:
        self._service, self._name, self._array_server = service, name, array_server
        self._inputs, self._calibration, self._processed_keys = inputs, calibration, processed_keys
        self._settings = service.cell.cameras[name]
        self._reference_id: str | None = None
        self._keys_by_input_id: dict[str, list[str]] = {}
        self._publish_lock = threading.Lock()

    def confirm_inputs(self, recorded_ids: list[str]) -> list[str]:
        """Release the inputs whose results are recorded, and return the keys of their files."""
        with self._publish_lock:
            keys = [
                key
                for input_id in self._inputs.confirm_receipts(recorded_ids)
                for key in self._keys_by_input_id.pop(input_id, ())
            ]
        if keys:
            self._processed_keys.add_keys(keys)
        return keys

    def report_lost(self, reason: str, count: int, subject: Subject) -> None:
        """Record a gap of `count` images for `subject`."""
        self._service.log.warning("%s: %s (count %d)", self._name, reason, count)
        fields = subject.model_dump(include={"part", "lot", "job", "recipe"}, exclude_none=True)
        self._inputs.report_lost(reason, count, **fields)

    def store_reference(self, command: Capture, image: Picture) -> ReferenceCaptured:
        """Serve `image` as a station reference, in place of the previous one."""
        if image.key:  # Otherwise a restart would read the file again, as a part.
            self._processed_keys.add_keys(image.done_keys)
        if image.pixels is None:
            raise BurnishError(image.unreadable, image.reason_code)
        if self._reference_id:
            self._array_server.remove_array(self._reference_id)
        self._reference_id = command.id
        array = self._array_server.put(command.id, image.pixels)
        return ReferenceCaptured(cause=command.id, array=array)

    def publish_image(
        self, image: Picture, task: Task, region: Region | None, subject: dict[str, Any]
    ) -> str:
        """Publish `image` as a frame, or as a refusal if unreadable, and return its input id."""
        filename_fields = image.subject.model_dump(exclude_none=True) if image.subject else {}
        fields = {
            "recipe": self._settings.recipe,
            **filename_fields,
            **subject,
            "source": self._name,
        }
        if image.seen_at:
            fields["seen_at"] = image.seen_at
        with self._publish_lock:  # The keys must be stored before the receipt is handled.
            if image.pixels is None:
                reason = Reason(image.reason_code, to_single_line(str(image.unreadable)))
                self._service.log.warning("%s", reason.message)
                fields |= {**reason.to_fields(), "service": self._service.name}
                input_id = self._inputs.add_input(Refusal, None, **fields)
            else:
                height, width = image.pixels.shape[:2]
                status = self._calibration.get_status((width, height))
                input_id = self._inputs.add_input(
                    FRAME_TYPE_BY_TASK[task],
                    _crop_region(image.pixels, region) if region else image.pixels,
                    **fields,
                    file=image.file and to_single_line(image.file),
                    region=region,
                    station_calibration=status.calibration_id,
                    station_check=status.check,
                    truth=image.truth,
                    simulated=self._settings.kind == "simulated",
                )
            if image.key:
                self._keys_by_input_id[input_id] = image.done_keys
        return input_id


def _crop_region(pixels: Image, region: Region) -> Image:
    x, y, width, height = region
    crop = pixels[y : y + height, x : x + width]
    if crop.shape[:2] != (height, width) or not crop.size:
        raise BurnishError(
            f"region {region} is not inside {pixels.shape[1]}x{pixels.shape[0]}",
            ReasonCode.IMAGE_SIZE,
        )
    return crop
