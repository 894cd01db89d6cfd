"""The part of a camera image that shows one tile, and the area within it that is graded."""

from dataclasses import dataclass

import cv2
import numpy as np

from burnish.calibration.record import StationCalibration
from burnish.cleaning.tiles import Rectangle
from burnish.dtypes import Floats, Mask
from burnish.files.images import Image
from burnish.rust.colour import downsample_image
from burnish.rust.frame import MIN_SIDE_PX, Frame

type Rings = list[list[tuple[float, float]]]

_GAIN_GRID = 8, 6
_FRACTION_BITS = 4


@dataclass(frozen=True)
class Window:
    """A tile's position in an image, in a form that is stored with its result.

    Attributes
    ----------
    transform : list of shape (2, 3)
        The affine map from fractions of the tile's width (along x) and height to image pixels.
    rings : list of lists of (x, y), optional
        The boundaries of the graded area, in the same fractions. None grades the whole tile.
    """

    transform: list[list[float]]
    rings: Rings | None = None

    @classmethod
    def from_tile(cls, tile: Rectangle, mm_to_px: Floats, rings_mm: Rings | None = None) -> Window:
        """`mm_to_px` (2, 3) maps the coordinates of `tile` and `rings_mm` to image pixels."""
        to_mm = [[tile.width_mm, 0, tile.x_mm], [0, tile.height_mm, tile.y_mm], [0, 0, 1]]
        rings = rings_mm and [
            [(x, y) for x, y in (np.subtract(ring, tile[:2]) / tile.size_mm).round(4).tolist()]
            for ring in rings_mm
        ]
        return cls((mm_to_px @ np.array(to_mm)).round(3).tolist(), rings)

    def extract_frame(self, image: Image, calibration: StationCalibration) -> Frame:
        """Return the tile, with columns along x and rows along y, from a whole camera image."""
        transform = np.array(self.transform)
        width, height = (
            max(round(side), MIN_SIDE_PX) for side in np.hypot(*transform[:, :2]).tolist()
        )
        # Interpolation would dilute the colour of the finest rust.
        pixels = _resample_window(image, transform, (width, height), cv2.INTER_NEAREST)
        flat_field = np.array(calibration.flat_field, np.float32)
        scale = np.divide(flat_field.shape[::-1], image.shape[1::-1])[:, None]
        to_cells = transform * scale + np.hstack([np.zeros((2, 2)), scale / 2 - 0.5])
        gain = _resample_window(flat_field, to_cells, _GAIN_GRID, cv2.INTER_LINEAR)
        calibration = calibration.model_copy(update={"flat_field": gain.tolist()})
        if self.rings is None:
            return Frame.from_image(pixels, calibration)
        pixels = _extend_area(pixels, self._rasterize_rings(pixels))
        small = downsample_image(pixels)
        return Frame(pixels, small, calibration, self._rasterize_rings(small))

    def _rasterize_rings(self, image: Image) -> Mask:
        mask = np.zeros(image.shape[:2], np.uint8)
        vertices = [
            np.rint((np.multiply(ring, mask.shape[::-1]) - 0.5) * 2**_FRACTION_BITS).astype(
                np.int32
            )
            for ring in self.rings or ()
        ]
        return cv2.fillPoly(mask, vertices, (1,), shift=_FRACTION_BITS).astype(bool)


def _resample_window(
    values: Image, transform: Floats, size_px: tuple[int, int], interpolation: int
) -> Image:
    width, height = size_px
    to_fractions = [[1 / width, 0, 0.5 / width], [0, 1 / height, 0.5 / height], [0, 0, 1]]
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        values,
        transform @ np.array(to_fractions),
        size_px,
        flags=flags,
        borderMode=cv2.BORDER_REPLICATE,
    )


def _extend_area(image: Image, mask: Mask) -> Image:
    """Replace each pixel outside `mask` with the nearest inside, so that filters ignore them."""
    _, labels = cv2.distanceTransformWithLabels(
        (~mask).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.asarray(image[mask][labels.astype(np.intp) - 1])
