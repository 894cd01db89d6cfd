"""Reference implementations of the handcrafted features, in OpenCV and NumPy only."""

import cv2
import numpy as np

from burnish.texture import brisque, glcm
from burnish.texture.tamura import WINDOWS_PX


def compute_handcrafted(grey: np.ndarray) -> list[float]:
    """Return the features in Burnish's order. The final arithmetic is shared with Burnish."""
    return [compute_coarseness(grey), *compute_brisque_18(grey), *compute_enhanced_glcm(grey)]


def compute_coarseness(grey: np.ndarray) -> float:
    margin, (height, width) = WINDOWS_PX[-1], grey.shape
    best = np.full((height - 2 * margin + 1, width - 2 * margin + 1), -1, np.float32)
    sizes = np.zeros(best.shape, np.uint8)
    for size in WINDOWS_PX:
        means, half = cv2.boxFilter(grey, cv2.CV_32F, (size, size)), size // 2
        left, right, above, below = (
            means[margin + down :, margin + across :][: best.shape[0], : best.shape[1]]
            for down, across in ((0, -half), (0, half), (-half, 0), (half, 0))
        )
        contrast = cv2.max(cv2.absdiff(left, right), cv2.absdiff(above, below))
        sizes = cv2.max(sizes, cv2.compare(contrast, best, cv2.CMP_GT) & size)
        best = cv2.max(best, contrast)
    return float(sizes.mean())


def compute_brisque_18(grey: np.ndarray) -> list[float]:
    def apply_blur(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (7, 7), 7 / 6, borderType=cv2.BORDER_REPLICATE)

    def fit(values: np.ndarray) -> list[float]:
        parts = np.minimum(values, 0), np.maximum(values, 0)
        counts = [cv2.countNonZero(part) for part in parts]
        squares = [cv2.norm(part, cv2.NORM_L2SQR) for part in parts]
        sums = [*counts, *squares, cv2.norm(values, cv2.NORM_L1)]
        return list(brisque.fit_gaussian(sums, grey.size).values())

    pixels = grey.astype(np.float32)
    mean = apply_blur(pixels)
    n = (pixels - mean) / (cv2.sqrt(cv2.absdiff(apply_blur(pixels * pixels), mean * mean)) + 1)
    shape, _, left, right = fit(n)
    pairs = (n[:, 1:], n[:, :-1]), (n[1:], n[:-1]), (n[1:, 1:], n[:-1, :-1])
    pairs += ((n[1:, :-1], n[:-1, 1:]),)
    return [shape, (left + right) / 2, *(value for a, b in pairs for value in fit(a * b))]


def compute_enhanced_glcm(grey: np.ndarray) -> list[float]:
    counts = []
    for taps in glcm.list_neighbours(enhanced=True):
        down, right, weights = np.transpose(taps)
        kernel = np.zeros((np.ptp(down) + 1, np.ptp(right) + 1), np.float32)
        kernel[down - down.min(), right - right.min()] = weights / weights.sum()
        blended = cv2.filter2D(grey, -1, kernel, anchor=(0, 0), delta=1e-3)
        start, rows = max(0, -right.min()), grey.shape[0] - down.max()
        columns = grey.shape[1] - max(0, right.max()) - start
        first = grey[:rows, start:][:, :columns]
        second = blended[down.min() :, start + right.min() :][:rows, :columns]
        counts.append(cv2.calcHist([first, second], [0, 1], None, [16, 16], [0, 256, 0, 256]))
    values = glcm.compute_statistics(np.array(counts, np.int64)).reshape(-1, 8)
    return np.abs(values @ np.exp(1j * np.pi * np.arange(8) / 8)).tolist()
