"""Frame preprocessing: hot-pixel removal, saturation detection and binning."""

import operator
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from burnish.dtypes import Floats, Floats32, Mask
from burnish.files.images import Image, map_strips
from burnish.jit import compile_jit
from burnish.spot.black_level import compute_unclipped_means

Box = tuple[slice, slice]  # Rows and columns

MIN_SIDE_PX = 12
_SMALL_FRAME_PIXELS = 40_000
_MEDIAN_FROM_BIN_PX = 4


@dataclass(frozen=True)
class Window:
    """Part of a frame in square bins. `x_px` and `y_px` are the bins' centres along each axis."""

    values: Floats32
    clipped: Mask
    x_px: Floats32
    y_px: Floats32
    bin_px: int

    def find_peak(self, intensity: Image, radius_px: float) -> Floats:
        """Return the subpixel (x, y) maximum of `intensity`, smoothed over `radius_px` / 5."""
        smooth = cv2.GaussianBlur(intensity, (0, 0), max(radius_px / 5 / self.bin_px, 0.7))
        column, row = cv2.minMaxLoc(smooth[1:-1, 1:-1])[3]
        point = [float(self.x_px[column + 1]), float(self.y_px[row + 1])]
        lines = smooth[row + 1, column : column + 3], smooth[row : row + 3, column + 1]
        for axis, (before, centre, after) in enumerate(line.tolist() for line in lines):
            if centre > max(before, after):
                point[axis] += self.bin_px * (after - before) / (4 * centre - 2 * (before + after))
        return np.array(point)


class Frame:
    """A greyscale or colour image as one channel, with a cached median filter."""

    def __init__(self, image: Image) -> None:
        self.pixels = image if image.ndim == 2 else map_strips(image, _compute_channel_maximum)
        self.height, self.width = self.pixels.shape
        self.quantisation_step = _estimate_quantisation_step(self.pixels)
        self._median, self._median_origin = self.pixels[:0, :0], (0, 0)

    def compute_overview(self) -> tuple[Floats32, int]:
        """Return the denoised frame and its pyramid level: 2, or 0 for a small frame."""
        if self.pixels.size <= _SMALL_FRAME_PIXELS or min(self.pixels.shape) < 64:
            return self.filter_median(np.s_[0 : self.height, 0 : self.width]).astype(np.float32), 0
        pixels = np.ascontiguousarray(self.pixels).view()
        # Camera arrays are read-only; this avoids a second compilation.
        pixels.flags.writeable = False
        return _downsample_by_four(pixels), 2

    def filter_median(self, box: Box) -> Image:
        """Return the 3x3 median of the pixels in `box`."""
        (rows, columns), (top, left) = box, self._median_origin
        height, width = self._median.shape
        if not (
            top <= rows.start < rows.stop <= top + height
            and left <= columns.start < columns.stop <= left + width
        ):
            top, left = self._median_origin = max(rows.start - 1, 0), max(columns.start - 1, 0)
            self._median = cv2.medianBlur(
                self.pixels[top : rows.stop + 1, left : columns.stop + 1], 3
            )
        return self._median[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]

    def get_box(self, x: float, y: float, half_width: float, half_height: float) -> Box:
        """Return the slices around (`x`, `y`), clamped to the frame and at least 12 px long."""
        return _clamp_span(y, half_height, self.height), _clamp_span(x, half_width, self.width)

    def find_saturation_level(self, box: Box) -> float | None:
        """Return the level at which pixels in `box` are clipped, or None if none are."""
        crop = self.filter_median(box)
        crop = np.ascontiguousarray(crop[:: 1 + len(crop) // 100, :: 1 + crop.shape[1] // 100])
        top, bottom = float(crop.max()), float(crop.min())
        if top in (255, 1023, 4095, 16383) or top >= 65280:
            return top
        # A camera that subtracts its black level clips below full scale: detect the histogram
        # spike.
        count_at_max = np.count_nonzero(crop == top)
        count_near_max = np.count_nonzero(
            crop >= top - max(0.04 * (top - bottom), 3 * self.quantisation_step)
        )
        return top if count_at_max >= 9 and count_at_max > 0.6 * count_near_max else None

    def remove_hot_pixels(self, box: Box, bin_px: int) -> Image:
        """Return `box` with outliers replaced by the median; for wide bins, the median itself."""
        median = self.filter_median(box)
        if bin_px >= _MEDIAN_FROM_BIN_PX:
            return median
        median, pixels = median.astype(np.float32), self.pixels[box].astype(np.float32)
        deviation = cv2.absdiff(pixels, median)
        threshold = 0.8 * median + (5 * cv2.mean(deviation)[0] - 0.8 * float(median.min()))
        np.copyto(pixels, median, where=deviation > threshold)
        return pixels

    def extract_window(
        self, box: Box, target_bin_px: float, saturation_level: float | None
    ) -> Window:
        """Return `box` in bins of about `target_bin_px`, with 6 to about 100 bins per side."""
        sides = [span.stop - span.start for span in box]
        bin_px = max(1, min(max(round(target_bin_px), max(sides) // 100), min(sides) // 6))
        rows, columns = box = _trim_to_bins(box[0], bin_px), _trim_to_bins(box[1], bin_px)
        pixels = self.remove_hot_pixels(box, bin_px)
        values = compute_unclipped_means(pixels, self.quantisation_step, bin_px, bin_pixels)
        if saturation_level is None:
            clipped = np.zeros(values.shape, bool)
        else:
            clipped = bin_pixels((pixels >= saturation_level).view(np.uint8), bin_px) > 0.1
        x, y = (
            np.arange(span.start, span.stop, bin_px, dtype=np.float32)
            + np.float32((bin_px - 1) / 2)
            for span in (columns, rows)
        )
        return Window(values, clipped, x, y, bin_px)


def _compute_channel_maximum(image: Image) -> Image:
    """The laser's channel has the highest contrast, and saturates first."""
    return reduce(cv2.max, cv2.split(image)[:3])


def _estimate_quantisation_step(pixels: Image) -> float:
    """Return the spacing of the grey levels, which exceeds 1 if they were scaled to 16 bits."""
    if pixels.dtype == np.uint8:
        return 1.0
    levels = sorted(
        set(pixels[:: 1 + len(pixels) // 12, :: 1 + pixels.shape[1] // 12].ravel().tolist())
    )
    return float(min([257, *map(operator.sub, levels[1:], levels, strict=False)]))


def _clamp_span(middle: float, half_length: float, size: int) -> slice:
    min_length = MIN_SIDE_PX
    start = min(max(round(middle - half_length), 0), size - min_length)
    return slice(start, min(max(round(middle + half_length) + 1, start + min_length), size))


def _trim_to_bins(span: slice, bin_px: int) -> slice:
    """Trim the end away from the frame's border, where a truncated beam is brightest."""
    remainder = (span.stop - span.start) % bin_px
    return (
        slice(span.start + remainder, span.stop) if span.start else slice(0, span.stop - remainder)
    )


def bin_pixels(pixels: Image, bin_px: int) -> Floats32:
    """Return the means of square bins `bin_px` wide, as float32."""
    if bin_px == 1:
        return pixels.astype(np.float32)
    exact = pixels.dtype == np.uint8 and pixels.size < 2**23
    sums = cv2.integral(pixels, sdepth=cv2.CV_32S if exact else cv2.CV_64F)[::bin_px, ::bin_px]
    bands = sums[1:] - sums[:-1]
    return (bands[:, 1:] - bands[:, :-1]).astype(np.float32) / np.float32(bin_px**2)


@compile_jit(fastmath=True)
def _downsample_by_four(pixels: Image) -> Floats32:
    """Return the means of 4x4 blocks, excluding each column's maximum and minimum."""
    downsampled = np.empty((pixels.shape[0] // 4, pixels.shape[1] // 4), np.float32)
    trimmed_sums = np.empty(pixels.shape[1], np.float32)
    for y in range(len(downsampled)):
        first, second, third, fourth = (
            pixels[4 * y],
            pixels[4 * y + 1],
            pixels[4 * y + 2],
            pixels[4 * y + 3],
        )
        for x in range(len(trimmed_sums)):
            upper = min(max(first[x], second[x]), max(third[x], fourth[x]))
            lower = max(min(first[x], second[x]), min(third[x], fourth[x]))
            trimmed_sums[x] = np.float32(upper) + np.float32(lower)
        line = downsampled[y]
        for x in range(len(line)):
            line[x] = (
                trimmed_sums[4 * x]
                + trimmed_sums[4 * x + 1]
                + trimmed_sums[4 * x + 2]
                + trimmed_sums[4 * x + 3]
            ) * np.float32(0.125)
    return downsampled
