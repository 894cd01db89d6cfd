"""Locating a beam in a frame, and teaching one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from burnish.errors import BurnishError
from burnish.files.images import Image, ImageLike, convert_image, read_image
from burnish.reasons import ReasonCode
from burnish.spot.blob_detection import BlobRegion, Pyramid
from burnish.spot.ellipse import Ellipse
from burnish.spot.elongated import NARROW_PX, measure_elongated
from burnish.spot.frame import MIN_SIDE_PX, Frame
from burnish.spot.measurement import Candidate, is_streak, measure_region
from burnish.spot.reference import Reference
from burnish.spot.result import (
    EQUAL_STRENGTH_RATIO,
    FRAME_TOO_SMALL,
    NO_BEAM,
    REFERENCE_MISMATCH,
    SATURATED_FRAME,
    STREAK,
    TWO_BEAMS,
    Method,
    Refusal,
    Spot,
)

_MIN_TAUGHT_FRACTION = 0.95


def locate(
    image: ImageLike, reference: Reference | None = None, method: Method = "auto"
) -> Spot | Refusal:
    """Return the beam in a frame, or the reason why it cannot be measured.

    Parameters
    ----------
    image : array, PIL image or path
        See `burnish.files.images.convert_image`. Each pixel's strongest channel is used, so the
        channel order does not matter. Nor does the bit depth.
    reference : Reference, optional
        The complete beam, from `teach`.
    method : "auto" or "hu-moments", default "auto"
    """
    if not isinstance(reference, Reference | None):
        raise BurnishError(
            f"reference: expected the result of teach(), but received {type(reference).__name__}"
        )
    if method not in _METHODS:
        raise BurnishError(f'method: expected "auto" or "hu-moments", but received {method!r}')
    image = convert_image(image)
    if min(image.shape[:2]) < MIN_SIDE_PX:
        return FRAME_TOO_SMALL
    result = _METHODS[method](Frame(image), reference)
    if result == NO_BEAM and np.median(image[::4, ::4]) >= 0.995 * np.iinfo(image.dtype).max:
        return SATURATED_FRAME
    return result


def teach(image: ImageLike) -> Reference:
    """Return a `Reference` for `locate`, from a frame that contains the complete beam.

    `image` is an array, a PIL image or a path. Raises a `BurnishError` if the frame has no
    measurable beam, or if less than 95% of it is visible.
    """
    image = convert_image(image)
    spot = locate(image)
    if isinstance(spot, Refusal):
        raise BurnishError(f"cannot be taught. {spot.reason}", spot.reason_code)
    if spot.visible_fraction < _MIN_TAUGHT_FRACTION:
        raise BurnishError(
            f"cannot be taught. Only {spot.visible_fraction:.0%} of the beam is visible, and "
            f"{_MIN_TAUGHT_FRACTION:.0%} is required. Use a frame that contains the complete beam.",
            ReasonCode.BEAM_TRUNCATED,
        )
    return Reference(Frame(image.copy()), spot)


def read_reference(path: Path | str, bit_depth: int = 16) -> Reference:
    """Teach the beam from the image file `path`. `bit_depth` affects only the pixel scale."""
    image = read_image(path, bit_depth)
    try:
        return teach(image)
    except BurnishError as error:
        raise BurnishError(f"{path}: {error}", error.code) from error


def average_references(references: Sequence[Reference]) -> Image:
    """Return the mean of the references' frames, registered to the first, as uint16."""
    first_reference = references[0]
    total: Image = np.zeros(first_reference.frame.pixels.shape, np.float32)
    for reference in references:
        shift = (
            reference.spot.x_px - first_reference.spot.x_px,
            reference.spot.y_px - first_reference.spot.y_px,
        )
        pixels = reference.frame.pixels.astype(np.float32)
        total += cv2.warpAffine(
            pixels * np.float32(257 if reference.frame.pixels.dtype == np.uint8 else 1),
            np.column_stack([np.eye(2), shift]),
            (first_reference.frame.width, first_reference.frame.height),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
    return np.asarray(np.rint(total / len(references)), np.uint16)


def warm_up(method: Method = "auto") -> None:
    """Compile or load the kernels of `method`, to remove that latency from the first frame."""
    y, x = np.ogrid[-120:120, -120:120]
    half_hidden = 200 * np.exp(-(x * x + y * y) / 400) * (x < 5)
    for dtype in (np.uint8, np.uint16):
        for method_name in {"auto", method}:
            locate(half_hidden.astype(dtype), method=method_name)


def _locate_by_fit(frame: Frame, reference: Reference | None) -> Spot | Refusal:
    is_elongated = reference is not None and is_streak(reference.outline)
    beams, streaks = _find_beams(frame, None if is_elongated else reference)
    narrow = [streak for streak in streaks if streak.result != STREAK]
    if reference and is_elongated:
        # A template covers only a few mean radii, so only the reference's outline is compared.
        if matches := [f for f in beams + narrow if _is_similar(f.outline, reference.outline)]:
            return _select_strongest(matches).result
        if beams or narrow:
            result = _select_strongest(beams or narrow).result
            return REFERENCE_MISMATCH if isinstance(result, Spot) else result
    elif beams:
        best = _select_strongest(beams)
        # A narrow beam may be a scratch, so it is never selected over another. The other may be its
        # ghost, however.
        if not reference and any(best.strength.compute_ratio(f.strength) < 0.5 for f in narrow):
            return TWO_BEAMS
        return best.result
    elif narrow:
        return REFERENCE_MISMATCH if reference else _select_strongest(narrow).result
    return STREAK if streaks else NO_BEAM


def _locate_by_hu_moments(frame: Frame, reference: Reference | None) -> Spot | Refusal:
    from burnish.spot.hu_moments import locate_by_hu_moments  # Only this method needs onnxruntime.

    return locate_by_hu_moments(frame, reference)


_METHODS: dict[Method, Callable[[Frame, Reference | None], Spot | Refusal]] = {
    "auto": _locate_by_fit,
    "hu-moments": _locate_by_hu_moments,
}


def _find_beams(
    frame: Frame, reference: Reference | None
) -> tuple[list[Candidate], list[Candidate]]:
    """Return the certain beams, and the elongated objects that may be scratches."""
    pyramid = Pyramid(frame)
    beams: list[Candidate] = []
    elongated: list[Candidate] = []
    min_prominence = 0.0
    for blob in pyramid.find_blobs():
        if blob.prominence < min_prominence:
            break
        known = beams + [candidate for candidate in elongated if candidate.result != STREAK]
        if any(_contains_point(detection, blob.x_px, blob.y_px) for detection in known):
            continue
        region = pyramid.segment_blob(blob)
        detection = measure_region(frame, region, reference)
        is_settled = detection and (reference or _is_compact_spot(detection, region))
        if (
            not is_settled
            and not any(_contains_point(candidate, blob.x_px, blob.y_px) for candidate in elongated)
            and (traced := measure_elongated(frame, region))
            and (not detection or is_streak(traced.outline))
            and not any(_is_part_of(traced, candidate) for candidate in elongated)
        ):
            elongated.append(traced)
        if not detection or (
            not reference and any(_is_part_of(detection, other) for other in elongated)
        ):
            continue
        duplicates = [
            f for f in beams if _contains_point(f, detection.outline.x_px, detection.outline.y_px)
        ]
        if detection.result == TWO_BEAMS:  # A wider window contains a second beam.
            beams = [
                known for known in beams if not any(known is candidate for candidate in duplicates)
            ]
        if detection.result == TWO_BEAMS or not duplicates:
            beams.append(detection)
            min_prominence = max(min_prominence, 0.45 * blob.prominence)
    if reference:
        return beams, elongated
    beams = [
        beam for beam in beams if not any(_is_part_of(beam, candidate) for candidate in elongated)
    ]
    streaks: list[Candidate] = []
    for candidate in elongated:
        is_certain = isinstance(candidate.result, Spot) and candidate.result.minor_px >= NARROW_PX
        (beams if is_certain else streaks).append(candidate)
    return beams, streaks


def _is_compact_spot(detection: Candidate, region: BlobRegion) -> bool:
    """Return whether the result is a spot that cannot be part of a longer object."""
    spot = detection.result
    return isinstance(spot, Spot) and region.outline.aspect < (2.5 if spot.complete else 2)


def _is_part_of(detection: Candidate, elongated: Candidate) -> bool:
    """Return whether `detection` lies on `elongated`. A beam wider than a scratch does not."""
    outline = detection.outline
    is_wider = outline.compute_axes()[1] > 1.4 * elongated.outline.compute_axes()[1]
    is_wider &= elongated.result == STREAK
    return _contains_point(elongated, outline.x_px, outline.y_px) and not is_wider


def _select_strongest(detections: list[Candidate]) -> Candidate:
    """Return the clearly strongest candidate, or one whose result is `TWO_BEAMS`."""
    for best in detections:
        others = (other for other in detections if other is not best)
        if all(
            competitor.strength.compute_ratio(best.strength) <= EQUAL_STRENGTH_RATIO
            for competitor in others
        ):
            return best
    return replace(detections[0], result=TWO_BEAMS)


def _is_similar(outline: Ellipse, taught: Ellipse) -> bool:
    """Return whether the radii agree within a factor of 1.5 in every direction."""
    squared_zooms = np.linalg.eigvals(
        np.linalg.solve(taught.shape_matrix, outline.shape_matrix)
    ).real
    return bool(1.5**-2 < squared_zooms.min() <= squared_zooms.max() < 1.5**2)


def _contains_point(detection: Candidate, x_px: float, y_px: float) -> bool:
    return bool(detection.outline.compute_squared_distance(x_px, y_px) < 1.2**2)
