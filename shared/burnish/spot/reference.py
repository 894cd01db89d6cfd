"""A taught beam: the image of a complete spot, and the position of its centre."""

import math
from functools import cache

import cv2
import numpy as np

from burnish.dtypes import Floats, Floats32
from burnish.files.images import Image
from burnish.spot.black_level import compute_unclipped_means
from burnish.spot.blob_detection import compute_quantile
from burnish.spot.ellipse import Ellipse
from burnish.spot.frame import Frame, Window
from burnish.spot.model import TEMPLATE_HALF_SIZE
from burnish.spot.result import Spot


class Reference:
    """A taught beam, as returned by `burnish.spot.locating.teach`."""

    def __init__(self, frame: Frame, spot: Spot) -> None:
        self.spot = spot
        rotation = cv2.getRotationMatrix2D((0, 0), -spot.angle_deg, 1)[:, :2]
        shape_matrix = rotation @ np.diag([spot.major_px**2, spot.minor_px**2]) @ rotation.T / 4
        self.outline = Ellipse(spot.x_px, spot.y_px, shape_matrix)
        self.peak_offset_px = np.array([spot.peak_x_px - spot.x_px, spot.peak_y_px - spot.y_px])
        self.frame = frame
        half_size = TEMPLATE_HALF_SIZE * self.outline.radius_px
        self.box = frame.get_box(spot.x_px, spot.y_px, half_size + 2, half_size + 2)
        self.get_template = cache(self._build_template)

    def subtract_background(self, bin_px: int = 1) -> Floats32:
        """Return `box` as running means over `bin_px`, less the background plane."""
        cleaned = self.frame.remove_hot_pixels(self.box, bin_px)
        pixels = compute_unclipped_means(
            cleaned, self.frame.quantisation_step, bin_px, _compute_running_mean
        )
        y, x = (axis.astype(np.float32) for axis in np.mgrid[self.box])
        step = 1 + len(pixels) // 100
        radii = self.outline.compute_squared_distance(x, y)[::step, ::step]
        plane = np.stack([np.ones_like(x), x - self.spot.x_px, y - self.spot.y_px], axis=-1)
        is_background = radii >= min(1.8**2, compute_quantile(radii, 0.9))
        basis, values = plane[::step, ::step][is_background], pixels[::step, ::step][is_background]
        for _ in range(3):  # Iterative trimming excludes ghosts from the plane.
            slopes = np.linalg.lstsq(basis, values)[0]
            errors = np.abs(values - basis @ slopes)
            is_inlier = errors <= 4 * compute_quantile(errors, 0.5)
            basis, values = basis[is_inlier], values[is_inlier]
        return np.asarray(pixels - plane @ slopes, np.float32)

    def find_best_offset(self, window: Window) -> Floats:
        """Return the centre's offset from the window's first bin, in radii, by correlation."""
        radius, profile = self.outline.radius_px, self.get_template(window.bin_px, False)[..., 0]
        pitch = window.bin_px / radius
        margin = max(window.values.shape) + math.ceil(0.5 / pitch)
        step = pitch * (len(profile) - 1) / (2 * TEMPLATE_HALF_SIZE)
        corner = (len(profile) - 1) / 2 - margin * step
        transform = np.array([[step, 0, corner], [0, step, corner]])
        binned = cv2.warpAffine(
            profile, transform, (2 * margin + 1,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        scores = cv2.matchTemplate(binned, window.values, cv2.TM_CCOEFF)
        ones = np.ones_like(window.values)
        sums, squares = (
            cv2.matchTemplate(power, ones, cv2.TM_CCORR) for power in (binned, binned**2)
        )
        variances = squares - sums**2 / ones.size
        best = cv2.minMaxLoc(scores / np.sqrt(variances + 0.02 * variances.max()))[3]
        return np.array([(margin - index) * pitch for index in best])

    def _build_template(self, bin_px: int, for_saturated: bool) -> Floats32:
        """Return the profile at this bin size and its u and v derivatives, stacked last."""
        radius = self.outline.radius_px
        intensity = self.subtract_background(bin_px)
        side = 2 * min(math.ceil(2 * TEMPLATE_HALF_SIZE * radius), 150) + 1
        step = 2 * TEMPLATE_HALF_SIZE * radius / (side - 1)
        # A box filter of even size shifts the image by half a pixel.
        shift = (1 - bin_px % 2) / 2 - TEMPLATE_HALF_SIZE * radius
        left, top = self.spot.x_px - self.box[1].start, self.spot.y_px - self.box[0].start
        transform = np.array([[step, 0, left + shift], [0, step, top + shift]])
        profile = cv2.warpAffine(
            intensity, transform, (side, side), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )  # fmt: skip
        if for_saturated:
            profile = _denoise_profile(profile, max(radius / 9, 1) / step)
        smooth = cv2.GaussianBlur(profile, (0, 0), 0.5 * bin_px / step)
        by_v, by_u = np.gradient(smooth, step / radius)
        return np.asarray(np.dstack([profile, by_u, by_v]) / smooth.max(), np.float32)


def _denoise_profile(profile: Image, span: float) -> Image:
    """Wiener-filter the dim rim, which alone determines the fit of a saturated beam."""
    broad = cv2.GaussianBlur(profile, (0, 0), span)
    detail = profile - broad
    power = cv2.GaussianBlur(detail * detail, (0, 0), 1.5 * span) + 1e-30
    noise = 1.5 * compute_quantile(power[::4, ::4], 0.5)
    return np.asarray(broad + detail * np.maximum(1 - noise / power, 0))


def _compute_running_mean(pixels: Image, bin_px: int) -> Floats32:
    return np.asarray(cv2.boxFilter(pixels, cv2.CV_32F, (bin_px, bin_px)), np.float32)
