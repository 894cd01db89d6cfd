"""Evidence that the sensor behind an inter-coded stream is live.

H.264 and H.265 remove a still scene's sensor noise, and add coding noise to a frozen one, so
noise proves nothing. A change of the scene does.
"""

import cv2
import numpy as np

from burnish.dtypes import Floats32, Mask
from burnish.files.images import Image, grey
from burnish.subject import Subject

_GRID_SIZE = 16
_CELL_SIZE_PX = 16
_SIZE_PX = _GRID_SIZE * _CELL_SIZE_PX
_MIN_CONTRAST = 2.0  # In grey levels. Coding noise is lower at this resolution.
_MAX_CHANGED_CORRELATION = 0.5
_MIN_MATCHED_CORRELATION = 0.8
_MIN_DISPLACED_FRACTION = 1 / 8


class SceneMonitor:
    """Compares frames with the previous capture. `min_change` is a fraction of the image area."""

    def __init__(self, min_change: float) -> None:
        self._min_change = min_change
        self._baseline: Floats32 | None = None
        self._subject = Subject()
        self._has_changed = False
        self._is_suspect_reported = False

    def observe_frame(self, pixels: Image, *, is_complete: bool) -> None:
        """Look for a change. A frame before the stream's first keyframe is not `is_complete`."""
        if self._baseline is None:
            if is_complete:
                self.set_baseline(pixels, Subject())
        elif not self._has_changed:
            changed = _find_changed_cells(_extract_detail(pixels), self._baseline)
            self._has_changed = bool(changed.mean() >= self._min_change)

    def set_baseline(self, pixels: Image, subject: Subject) -> None:
        """Make `pixels`, which show `subject`, the previous capture."""
        self._baseline, self._subject = _extract_detail(pixels), subject
        self._has_changed = self._is_suspect_reported = False

    def find_stale_cause(self, pixels: Image, subject: Subject) -> str | None:
        """Return why `pixels` may be a frozen frame and not an image of `subject`, or None."""
        if self._baseline is None or not self._has_changed:
            return "its scene has not changed since the previous capture or the connection"
        previous = self._subject
        has_moved = (previous.at_x_mm, previous.at_y_mm) != (subject.at_x_mm, subject.at_y_mm)
        if previous.part not in (None, subject.part):
            name, may_overlap = f"part, {previous.part}", False
        elif has_moved:
            name, may_overlap = "position", True
        elif previous.view not in (None, subject.view):
            name, may_overlap = f"view, {previous.view}", False
        else:
            return None
        # The sensor may have frozen while the previous surface was leaving.
        detail = _extract_detail(pixels)
        changed = _find_changed_cells(detail, self._baseline)
        if changed.mean() < self._min_change or (
            not may_overlap and _is_displaced(detail, self._baseline, changed)
        ):
            return f"it shows the surface of the previous {name}"
        return None

    def pop_suspect(self, subject: Subject) -> Subject | None:
        """Return the previous capture's subject, once, if its part left without a scene change.

        The sensor may then have frozen before that capture, on a part that was never inspected.
        """
        is_same_part = self._subject.part in (None, subject.part)
        if is_same_part or self._has_changed or self._is_suspect_reported:
            return None
        self._is_suspect_reported = True
        return self._subject


def _extract_detail(pixels: Image) -> Floats32:
    """Return a high-pass thumbnail, in which shading does not count as texture."""
    small = cv2.resize(grey(pixels), (_SIZE_PX, _SIZE_PX), interpolation=cv2.INTER_AREA)
    levels = small.astype(np.float32)
    return np.asarray(levels - cv2.GaussianBlur(levels, (0, 0), 3), np.float32)


def _correlate_cells(first: Floats32, second: Floats32) -> Floats32:
    """Return each grid cell's correlation, which ignores gain. NaN if both cells are uniform."""
    covariance, first_variance, second_variance = (
        cv2.resize(product, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_AREA)
        for product in (first * second, first * first, second * second)
    )
    correlation = covariance / np.sqrt(first_variance * second_variance + 1e-6)
    is_textured = np.maximum(first_variance, second_variance) >= _MIN_CONTRAST**2
    return np.asarray(np.where(is_textured, correlation, np.nan), np.float32)


def _find_changed_cells(detail: Floats32, baseline: Floats32) -> Mask:
    return _correlate_cells(detail, baseline) < _MAX_CHANGED_CORRELATION


def _is_displaced(detail: Floats32, baseline: Floats32, changed: Mask) -> bool:
    """Return whether the `changed` cells show a translated part of `baseline`."""
    mask = np.kron(changed, np.ones((_CELL_SIZE_PX, _CELL_SIZE_PX), np.float32))
    # The mask removes a static fixture's peak, and the padding resolves the shift's sign.
    padded = [np.pad(image * mask, (0, _SIZE_PX)) for image in (baseline, detail)]
    (x_px, y_px), _ = cv2.phaseCorrelate(padded[0], padded[1])
    translation = np.array([(1, 0, x_px), (0, 1, y_px)])
    shifted = np.asarray(cv2.warpAffine(baseline, translation, (_SIZE_PX, _SIZE_PX)), np.float32)
    matched = _correlate_cells(detail, shifted) > _MIN_MATCHED_CORRELATION
    return bool((matched & changed).mean() >= _MIN_DISPLACED_FRACTION)
