"""A run's stored images, downscaled and embedded as data URLs."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2

from burnish.errors import BurnishError
from burnish.files.images import Image, eight_bit
from burnish.parts.measurements import Fields
from burnish.storage.images import find_stored_array, read_stored_array
from burnish.storage.queries import select_by_severity

MAX_IMAGES = 96
_MAX_LARGE_IMAGES, _LARGE_PX, _SMALL_PX = 4, 1280, 480


@dataclass(frozen=True)
class ReportImage:
    """`data_url` is None if the image was pruned. `width` and `height` are the original's."""

    result: Fields
    data_url: str | None = None
    width: int = 4
    height: int = 3


def load_report_images(
    state_directory: Path, run: Sequence[Fields], max_count: int = MAX_IMAGES
) -> list[ReportImage]:
    image_results = [result for result in run if "array" in result]
    side_px = _LARGE_PX if len(image_results) <= _MAX_LARGE_IMAGES else _SMALL_PX
    selected = select_by_severity(image_results, max_count, lambda result: result.get("verdict"))
    return [_load_report_image(state_directory, result, side_px) for result in selected]


def _load_report_image(state_directory: Path, result: Fields, side_px: int) -> ReportImage:
    path = find_stored_array(state_directory, result.get("input_id", ""))
    if not path or path.suffix != ".tif":
        return ReportImage(result)
    try:
        image = read_stored_array(path)
    except BurnishError:  # Pruned since the look-up.
        return ReportImage(result)
    data_url = f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(image, side_px)).decode()}"
    return ReportImage(result, data_url, image.shape[1], image.shape[0])


def encode_jpeg(image: Image, side_px: int) -> bytes:
    """Return `image` as JPEG, at most `side_px` per side. An integer factor resizes fastest."""
    height, width = image.shape[:2]
    if (step := math.ceil(max(height, width) / side_px)) > 1:
        size = max(1, width // step), max(1, height // step)
        cropped = image[: size[1] * step, : size[0] * step]
        image = cv2.resize(cropped, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", eight_bit(image), [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()
