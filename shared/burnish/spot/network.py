"""The paper's first stage: a small convolutional network that detects the spot's region.

For each 8x8 block of a thumbnail it outputs the logit that the block contains the centre of a
spot's visible part, that centre's offset, and the log radius. `tools/train_spot_network.py` trains
it.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import cv2
import numpy as np

from burnish.dtypes import Floats32
from burnish.files.images import Image
from burnish.learning.graph import Graph
from burnish.spot.blob_detection import compute_quantile
from burnish.spot.frame import Frame

THUMBNAIL_PX = 128
STRIDE = 8


@dataclass(frozen=True)
class Detection:
    x_px: float
    y_px: float
    radius_px: float
    probability: float
    height: float


def create_thumbnail(despeckled: Image, max_side_px: int = THUMBNAIL_PX) -> Floats32:
    """Resize to a multiple of `STRIDE`, and normalise the median to 0 and the maximum to 1."""
    scale = max(despeckled.shape) / max_side_px
    height, width = (max(1, round(size / scale / STRIDE)) * STRIDE for size in despeckled.shape)
    while despeckled.shape[0] >= 2 * height and despeckled.shape[1] >= 2 * width:
        despeckled = cv2.resize(despeckled, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    thumbnail = np.asarray(cv2.resize(despeckled.astype(np.float32), (width, height)), np.float32)
    thumbnail -= compute_quantile(thumbnail[::3, ::3], 0.5)
    # The floor keeps noise from being amplified.
    return thumbnail / np.float32(max(np.abs(thumbnail).max(), 4))


def detect_spots(frame: Frame) -> list[Detection]:
    """Return the detections with a probability over 0.5, strongest first."""
    thumbnail = create_thumbnail(frame.compute_overview()[0])
    logits, offset_x, offset_y, log_radius = _load_network()(thumbnail[None, None])[0][0]
    scale_y, scale_x = np.divide(frame.pixels.shape, thumbnail.shape).tolist()
    peaks = (logits > 0) & (logits == cv2.dilate(logits, np.ones((3, 3), np.uint8)))
    detections = [
        Detection(
            x_px=float(column + 0.5 + offset_x[row, column]) * STRIDE * scale_x - 0.5,
            y_px=float(row + 0.5 + offset_y[row, column]) * STRIDE * scale_y - 0.5,
            radius_px=float(np.exp(log_radius[row, column])) * STRIDE * scale_x,
            probability=float(1 / (1 + np.exp(-logits[row, column]))),
            height=float(thumbnail[row * STRIDE :, column * STRIDE :][:STRIDE, :STRIDE].max()),
        )
        for row, column in np.argwhere(peaks)
    ]
    return sorted(detections, key=lambda detection: -detection.probability * detection.height)


@cache
def _load_network() -> Graph:
    return Graph(files("burnish.spot").joinpath("region.onnx").read_bytes())
