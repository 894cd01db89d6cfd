"""Multi-scale blob detection in an image pyramid, and segmentation of each blob."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from burnish.dtypes import Floats
from burnish.files.images import Image
from burnish.jit import compile_jit
from burnish.spot.ellipse import Ellipse
from burnish.spot.frame import Frame, bin_pixels

_MAX_BLOB_COUNT = 8
_MIN_PROMINENCE_RATIO = 0.12


@dataclass(frozen=True)
class Blob:
    x_px: float
    y_px: float
    level: int
    prominence: float


@dataclass(frozen=True)
class BlobRegion:
    """A blob's area above half maximum, as the outline of the equivalent Gaussian beam."""

    outline: Ellipse
    floor: float
    height: float
    lobe_count: int


def compute_prominence(height: float, radius_px: float) -> float:
    """Return `height` weighted by size. The cap keeps a wide glow from outscoring a beam."""
    return height * math.sqrt(min(radius_px, 24))


class Pyramid:
    def __init__(self, frame: Frame) -> None:
        image, level = frame.compute_overview()
        self._frame, self._levels = frame, {level: image}
        while min(image.shape) >= 10:
            even = image[: image.shape[0] & ~1, : image.shape[1] & ~1]
            level += 1
            image = self._levels[level] = np.asarray(cv2.resize(even, None, fx=0.5, fy=0.5))

    def find_blobs(self) -> list[Blob]:
        """Return the blobs after non-maximum suppression, most prominent first."""
        candidates, noise = [], 0.0
        for level, image in self._levels.items():
            padded = cv2.copyMakeBorder(image, 3, 3, 3, 3, cv2.BORDER_REFLECT)
            peaks, level_noise = _find_peaks(cv2.GaussianBlur(padded, (3, 3), 0))
            size, noise = 2**level, level_noise if image.size > 1500 else noise / 2
            candidates += [
                (compute_prominence(height, 3 * size), level, (x + 0.5) * size, (y + 0.5) * size)
                for height, x, y in peaks.tolist()
                if height > 4 * noise
            ]
        candidates.sort(reverse=True)
        blobs: list[Blob] = []
        for strength, level, x, y in candidates:
            if len(blobs) == _MAX_BLOB_COUNT or strength < _MIN_PROMINENCE_RATIO * candidates[0][0]:
                break
            if not any(
                abs(level - blob.level) < 3
                and math.hypot(x - blob.x_px, y - blob.y_px) < 1.5 * 2 ** max(level, blob.level)
                for blob in blobs
            ):
                blobs.append(Blob(x - 0.5, y - 0.5, level, strength))
        return blobs

    def segment_blob(self, blob: Blob) -> BlobRegion:
        """Return the half-maximum region around `blob`, in the frame's pixels."""
        level = max(blob.level - 2, 0)
        size, step = 2**level, 2 ** (blob.level - level)
        x, y = int(blob.x_px / size), int(blob.y_px / size)
        left, top = max(x - 10 * step, 0), max(y - 10 * step, 0)
        right, bottom = x + 10 * step, y + 10 * step
        if level in self._levels:
            crop = self._levels[level][top:bottom, left:right]
        else:
            rows = slice(top * size, min(bottom * size, self._frame.height))
            columns = slice(left * size, min(right * size, self._frame.width))
            crop = bin_pixels(self._frame.filter_median((rows, columns)), size)
        x, y = x - left, y - top
        intensity, floor = _subtract_plane(cv2.GaussianBlur(crop, (0, 0), 0.3 * step), x, y)
        near_left, near_top = max(x - 2 * step, 0), max(y - 2 * step, 0)
        near = intensity[near_top : y + 2 * step + 1, near_left : x + 2 * step + 1]
        _, height, _, (column, row) = cv2.minMaxLoc(near)
        mask, lobe_count = _label_lobes(intensity, near_left + column, near_top + row)
        local = Ellipse.from_half_maximum(cv2.moments(mask, binaryImage=True))
        outline = Ellipse(
            x_px=(left + local.x_px + 0.5) * size - 0.5,
            y_px=(top + local.y_px + 0.5) * size - 0.5,
            shape_matrix=local.shape_matrix * size**2,
        )
        return BlobRegion(
            outline,
            floor=floor,
            height=height,
            lobe_count=lobe_count,
        )


def compute_quantile(values: Image, fraction: float) -> float:
    """Return a quantile without interpolation; ten times faster than NumPy on small arrays."""
    rank = int(fraction * values.size)
    return float(np.partition(values, rank, axis=None)[rank]) if values.size else 0.0


def _subtract_plane(crop: Image, x: int, y: int) -> tuple[Image, float]:
    """Return `crop` less its background plane, and the plane's level at (`x`, `y`)."""
    sparse = crop[::4, ::4]
    gradient_x = compute_quantile(sparse[:, 1:] - sparse[:, :-1], 0.5) / 4
    gradient_y = compute_quantile(sparse[1:] - sparse[:-1], 0.5) / 4
    rows, columns = (np.arange(size, dtype=np.float32) for size in crop.shape)
    intensity = crop - gradient_x * (columns - x) - gradient_y * (rows - y)[:, None]
    floor = compute_quantile(intensity[::4, ::4], 0.3)
    return intensity - floor, floor


def _label_lobes(intensity: Image, x: int, y: int) -> tuple[Image, int]:
    """Return a mask of the component at (`x`, `y`) and adjacent similar ones, and their count."""
    height = intensity[y, x]
    bright = (intensity >= min(height / 2, height)).view(np.uint8)
    if len(cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]) == 1:
        return bright, 1
    count, labels, statistics, centres = cv2.connectedComponentsWithStats(bright)
    areas = statistics[:, cv2.CC_STAT_AREA]
    joined = [int(labels[y, x])]
    radius = math.sqrt(areas[joined[0]] / math.pi)
    others = [label for label in range(1, count) if areas[label] > 0.15 * areas[joined[0]]]
    for lobe in joined:
        for other in others:
            distance = math.dist(centres[lobe], centres[other])
            if other not in joined and distance < 4.2 * radius:
                columns, rows = np.linspace(centres[lobe], centres[other], 24).round().astype(int).T
                if distance * np.mean(intensity[rows, columns] < 0.12 * height) < 0.8 * radius:
                    joined.append(other)
    member = np.zeros(count, np.uint8)
    member[joined] = 1
    return member[labels], len(joined)


@compile_jit(fastmath=True)
def _find_peaks(padded: Image) -> tuple[Floats, float]:
    """Return (height, x, y) of the four highest peaks, and the mean absolute height as noise.

    A point's height is its minimum second difference over four directions, so ridges, steps and
    gradients score zero.
    """
    rows, columns = padded.shape[0] - 6, padded.shape[1] - 6
    heights = np.zeros((rows + 2, columns + 2), np.float32)
    total_height = np.float32(0)
    for y in range(rows):
        above, middle, below, line = padded[y + 1], padded[y + 3], padded[y + 5], heights[y + 1]
        for x in range(columns):
            straight = max(middle[x + 1] + middle[x + 5], above[x + 3] + below[x + 3])
            diagonal = max(above[x + 1] + below[x + 5], above[x + 5] + below[x + 1])
            line[x + 1] = middle[x + 3] - np.float32(0.5) * max(straight, diagonal)
        for x in range(columns):
            total_height += abs(line[x + 1])
    best = np.zeros((4, 3))
    weakest, threshold = 0, np.float32(0)
    for y in range(1, rows + 1):
        line, count_above = heights[y], 0
        for x in range(columns):
            count_above += line[x + 1] > threshold
        for x in range(columns if count_above else 0):
            height = line[x + 1]
            if height <= threshold:
                continue
            highest = height
            for row in range(y - 1, y + 2):
                highest = max(highest, heights[row, x], heights[row, x + 1], heights[row, x + 2])
            if height == highest:
                best[weakest, 0], best[weakest, 1], best[weakest, 2] = height, x, y - 1
                for index in range(len(best)):
                    if best[index, 0] < best[weakest, 0]:
                        weakest = index
                threshold = np.float32(best[weakest, 0])
    return best, total_height / (rows * columns)
