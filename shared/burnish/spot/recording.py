"""Measurement of a camera's frame as result fields, shared by the service and by replay."""

import hashlib
import math
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from burnish.errors import BurnishError
from burnish.files.images import Image
from burnish.learning.file_cache import FileCache
from burnish.reasons import ReasonCode
from burnish.spot.locating import locate, read_reference
from burnish.spot.reference import Reference
from burnish.spot.result import Refusal
from burnish.spot.settings import SpotSettings, View
from burnish.subject import Region
from burnish.verdict import evaluate_interval


class Locator:
    """Locates the beam with each camera's reference, which is reloaded when its file changes."""

    def __init__(self, settings: SpotSettings, reference_bit_depth: int = 16) -> None:
        self.settings, self._references = settings, _get_reference_cache(reference_bit_depth)

    def load_reference(self, camera: str) -> tuple[Reference, str] | tuple[None, None]:
        """Return the camera's current reference and the hash of its pixels, if it has one."""
        path = self.settings.references.get(camera)
        return self._references.get(path) if path else (None, None)

    def build_fields(
        self, pixels: Image, camera: str, region: Region | None, view: View | None
    ) -> dict[str, Any]:
        """Return the fields of a `SpotLocated`, in pixels of the whole sensor.

        `pixels` is the image of the sensor's `region`, or of the whole sensor. Without `view`,
        the target is the image's centre and there is no tolerance.
        """
        reference, digest = self.load_reference(camera)
        left, top, _, _ = frame_region = region or (0, 0, pixels.shape[1], pixels.shape[0])
        view_left, view_top, width, height = (view and view.region) or frame_region
        centre = view_left + (width - 1) / 2, view_top + (height - 1) / 2
        target_x, target_y = target = (view and view.target_px) or centre
        fields = {
            "method": self.settings.method,
            "reference": digest,
            "tolerance_px": (tolerance := view.tolerance_px if view else None),
            "detail": {"region": region, "target_px": target},
        }
        spot = locate(pixels, reference, self.settings.method)
        if isinstance(spot, Refusal):
            return {**fields, "refused": spot.reason, "reason_code": spot.reason_code}
        x, y, uncertainty = spot.x_px + left, spot.y_px + top, spot.uncertainty_px
        offset = math.hypot(x - target_x, y - target_y)
        return {
            **fields,
            **asdict(spot),
            "x_px": x,
            "y_px": y,
            "peak_x_px": spot.peak_x_px + left,
            "peak_y_px": spot.peak_y_px + top,
            "offset_x_px": x - target_x,
            "offset_y_px": y - target_y,
            "offset_px": offset,
            "verdict": evaluate_interval(
                offset - uncertainty, offset + uncertainty, maximum=tolerance
            ),
        }


@cache  # Replay creates a Locator for each result, so the instances share the cache.
def _get_reference_cache(bit_depth: int) -> FileCache[tuple[Reference, str]]:
    return FileCache(partial(_load_reference, bit_depth=bit_depth))


def _load_reference(path: Path, bit_depth: int) -> tuple[Reference, str]:
    try:
        path.stat()
    except OSError as error:
        raise BurnishError(
            f"{path}: {error.strerror}. Create it with `burnish spot teach`.",
            ReasonCode.REFERENCE_NOT_FOUND,
        ) from error
    reference = read_reference(path, bit_depth)
    return reference, hashlib.sha256(reference.frame.pixels.tobytes()).hexdigest()[:16]
