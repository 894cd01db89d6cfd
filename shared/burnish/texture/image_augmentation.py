"""Image augmentation: changes that a model must tolerate, and degradations to refuse."""

import cv2
import numpy as np

from burnish.dtypes import Grey

EXPOSURE_GAINS = (0.8, 1.2)
ROTATION_DEG = 35
REJECTED_ZOOMS = (1.35, 1 / 1.35)


def create_augmented_views(grey: Grey) -> list[Grey]:
    """Return `grey` 20% darker, 20% brighter, and rotated."""
    return [
        *(scale_exposure(grey, gain) for gain in EXPOSURE_GAINS),
        rotate_image(grey, ROTATION_DEG),
    ]


def create_degraded_views(grey: Grey, seed: int) -> list[Grey]:
    """Return `grey` blurred, and then at each of REJECTED_ZOOMS."""
    return [apply_strong_blur(grey, seed), *(zoom_image(grey, zoom) for zoom in REJECTED_ZOOMS)]


def scale_exposure(grey: Grey, gain: float) -> Grey:
    """Return `grey` multiplied by `gain`, saturating at 255."""
    return np.asarray(cv2.convertScaleAbs(grey, alpha=gain), np.uint8)


def rotate_image(grey: Grey, angle_deg: float, zoom: float = 1) -> Grey:
    """Rotate and scale `grey` about its centre, and fill the corners by reflection."""
    height, width = grey.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle_deg, zoom)
    view = cv2.warpAffine(grey, matrix, (width, height), borderMode=cv2.BORDER_REFLECT_101)
    return np.asarray(view, np.uint8)


def apply_mild_blur(grey: Grey) -> Grey:
    """Apply a defocus of 0.6 px and JPEG compression, both within normal variation."""
    soft = cv2.GaussianBlur(grey, (0, 0), 0.6)
    _, encoded = cv2.imencode(".jpg", soft, [cv2.IMWRITE_JPEG_QUALITY, 90])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), np.uint8)


def zoom_image(grey: Grey, zoom: float) -> Grey:
    """Magnify `grey` by `zoom` at the same image size, padding by reflection."""
    height, width = grey.shape
    if zoom >= 1:
        top, left = (round(side * (1 - 1 / zoom) / 2) for side in grey.shape)
        field = grey[top : height - top, left : width - left]
        return np.asarray(
            cv2.resize(field, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8
        )
    small = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    bottom, right = np.subtract(grey.shape, small.shape).tolist()
    return np.asarray(cv2.copyMakeBorder(small, 0, bottom, 0, right, cv2.BORDER_REFLECT), np.uint8)


def apply_strong_blur(grey: Grey, seed: int) -> Grey:
    """Simulate defocus or motion blur, then add unblurred sensor noise."""
    random = np.random.default_rng(seed)
    sigma_x, sigma_y = random.permutation([1, random.uniform(0.3, 1)]) * random.uniform(2, 4)
    soft = cv2.GaussianBlur(grey, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
    noise, amplitude = random.integers(0, 256, grey.shape, np.uint8), random.uniform(0, 5)
    return np.asarray(cv2.addWeighted(soft, 1, noise, amplitude / 128, -amplitude), np.uint8)
