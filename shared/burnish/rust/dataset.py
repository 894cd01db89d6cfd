"""Training images with their masks, and folds that keep neighbouring frames together."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from burnish.calibration.record import StationCalibration
from burnish.dtypes import Mask
from burnish.errors import BurnishError
from burnish.files.images import read_image
from burnish.reasons import ReasonCode
from burnish.rust.colour import downsample_image
from burnish.rust.features import resize_for_backbone
from burnish.rust.frame import Frame

_FOLD_COUNT = 5


@dataclass(frozen=True)
class Example:
    """A frame, its true mask at the working size, and its number in the sequence, if known.

    `paths` are the absolute paths of the image and the mask, if they are files.
    """

    frame: Frame
    mask: Mask
    frame_number: int | None = None
    paths: tuple[str, ...] = ()


def read_example(
    image_path: Path, mask_path: Path, calibration: StationCalibration | None = None
) -> Example:
    """Read an image and its mask, in which every non-black pixel is rust.

    Trailing digits in the image's file name are its frame number.
    """
    image, mask_levels = read_image(image_path), np.atleast_3d(read_image(mask_path)).max(axis=2)
    if mask_levels.shape != image.shape[:2]:
        raise BurnishError(
            f"{mask_path}: the mask is {mask_levels.shape[1]} x {mask_levels.shape[0]}, but "
            f"{image_path} is {image.shape[1]} x {image.shape[0]}. Save it at the image's size.",
            ReasonCode.IMAGE_SIZE,
        )
    frame = Frame.from_image(image, calibration)
    if reason := frame.find_defect():
        raise BurnishError(f"{image_path}: {reason.message}", reason.code)
    # Threshold a JPEG mask at half its maximum, to ignore ringing at the edges.
    threshold = mask_levels.max() // 2 if mask_path.suffix.lower() in (".jpg", ".jpeg") else 0
    mask = downsample_image((mask_levels > threshold).astype(np.uint8) * np.uint8(255)) > 127
    digits = re.search(r"[0-9]{1,18}$", image_path.stem)
    frame = replace(frame, image=resize_for_backbone(image))  # Whole frames would fill the memory.
    paths = str(image_path.resolve()), str(mask_path.resolve())
    return Example(frame, mask, int(digits[0]) if digits else None, paths)


def split_sequence(frame_numbers: Sequence[int | None]) -> list[NDArray[np.intp]]:
    """Return the indices of each fold: a run of frames, cut at the widest gap nearby.

    Neighbouring frames overlap, so validation leaks if a cut separates them. Unless every frame
    has a number, the given order is the sequence.

    >>> [fold.tolist() for fold in split_sequence([7, 1, 1])]
    [[1, 2], [0]]
    """
    count = len(frame_numbers)
    numbers = np.arange(count) if None in frame_numbers else np.array(frame_numbers)
    order = np.argsort(numbers, kind="stable")
    gaps = np.diff(numbers[order])
    fold_size = count / min(_FOLD_COUNT, count)
    cuts = set()
    for ideal in fold_size * np.arange(1, min(_FOLD_COUNT, count)):
        nearby = [cut for cut in range(1, count) if abs(cut - ideal) <= fold_size / 2]
        cuts.add(max((gaps[cut - 1], -abs(cut - ideal), cut) for cut in nearby)[2])
    return np.split(order, sorted(cut for cut in cuts if gaps[cut - 1]))
