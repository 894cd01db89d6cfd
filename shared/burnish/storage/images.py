"""The image store: lossless files of the results' input arrays, under a disk quota."""

import os
import shutil
import time
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import cv2
import numpy as np
import tifffile
import xxhash
from numpy.typing import NDArray

from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically

RESERVED_BYTES = 500_000_000  # Kept free for the journal.
MAX_FILE_COUNT = 200_000  # Within the quota. Bounds the in-memory index.
_PRUNABLE_CATEGORIES = ("passed", "other")

Category = Literal["passed", "other", "gauged"]


class _StoredFile(NamedTuple):
    size_bytes: int
    time_s: float


def find_stored_array(state_directory: Path, input_id: str) -> Path | None:
    """Return the path of an input's array, or None if it was pruned or never stored."""
    stem, categories = _hash_input_id(input_id), (*_PRUNABLE_CATEGORIES, "gauged")
    names = (
        f"{state_directory}/images/{category}/{stem}.{suffix}"
        for category in categories
        for suffix in ("tif", "npy")
    )
    return next(map(Path, filter(os.path.exists, names)), None)


def read_stored_array(path: Path) -> NDArray[Any]:
    """Return the array at `path` exactly as it was stored. Colour images are in BGR order."""
    # The recorder may have promoted the file to another category since it was found.
    promoted_paths = (path.parent.parent / category / path.name for category in ("gauged", "other"))
    path = path if path.exists() else next(filter(Path.exists, promoted_paths), path)
    try:
        array: NDArray[Any] = np.load(path) if path.suffix == ".npy" else _read_tiff(path)
    except Exception as error:  # A damaged file can raise anything.
        raise BurnishError(f"{path}: the stored image cannot be read") from error
    return array


class ImageStore:
    """Stores images as TIFF and other arrays as .npy. The oldest passed ones are pruned first.

    With `keep_other`, the quota covers only passed images: the rest yield only to a full disk.
    """

    def __init__(self, state_directory: Path, quota_mb: float, *, keep_other: bool = False) -> None:
        self._state_directory, self._directory = state_directory, state_directory / "images"
        self._quota_bytes = quota_mb * 1e6
        self._quota_categories = _PRUNABLE_CATEGORIES[: 1 if keep_other else 2]
        self._files_by_category = {
            category: self._scan_directory(self._directory / category)
            for category in _PRUNABLE_CATEGORIES
        }
        self._bytes_by_category = {
            category: sum(file.size_bytes for file in files.values())
            for category, files in self._files_by_category.items()
        }

    @property
    def total_bytes(self) -> int:
        return sum(self._bytes_by_category.values())

    def get_quota_usage(self) -> int:
        return sum(self._bytes_by_category[category] for category in self._quota_categories)

    def sum_bytes_since(self, time_s: float) -> int:
        files = (file for files in self._files_by_category.values() for file in files.values())
        return sum(file.size_bytes for file in files if file.time_s >= time_s)

    def promote_array(self, input_id: str, category: Category) -> None:
        """Move an input's stored array to a `category` that is pruned later, or never."""
        path = find_stored_array(self._state_directory, input_id)
        if not path or path.parent.name in (category, "gauged"):
            return
        (self._directory / category).mkdir(exist_ok=True)
        destination = self._directory / category / path.name
        if not destination.exists():  # A gauge reading links its images.
            path.rename(destination)
        file = self._delete_file(path.parent.name, path.name)
        if file and category != "gauged":
            self._add_file(category, path.name, file)

    def delete_before(self, time_s: float) -> None:
        """Delete the images stored before `time_s`, except those of gauged parts."""
        for category, files in self._files_by_category.items():
            for name in [name for name, file in files.items() if file.time_s < time_s]:
                self._delete_file(category, name)

    def store_array(self, input_id: str, array: NDArray[Any], *, passed: bool) -> None:
        """Write an input's array atomically, after pruning files to stay within the quota."""
        category = "passed" if passed else "other"
        self._prune_files(array.nbytes, category)
        is_image = array.dtype in (np.uint8, np.uint16) and _has_image_shape(array)
        path = (
            self._directory
            / category
            / f"{_hash_input_id(input_id)}.{'tif' if is_image else 'npy'}"
        )
        with write_atomically(path) as file:
            if is_image:
                _write_tiff(file, array)
            else:
                np.save(file, array, allow_pickle=False)
        _drop_page_cache(path)
        self._add_file(category, path.name, _StoredFile(path.stat().st_size, time.time()))

    def _add_file(self, category: str, name: str, file: _StoredFile) -> None:
        self._files_by_category[category][name] = file
        self._bytes_by_category[category] += file.size_bytes

    def _delete_file(self, category: str, name: str) -> _StoredFile | None:
        (self._directory / category / name).unlink(missing_ok=True)
        if file := self._files_by_category[category].pop(name, None):
            self._bytes_by_category[category] -= file.size_bytes
        return file

    def _prune_files(self, required_bytes: int, new_category: str) -> None:
        free_bytes = shutil.disk_usage(self._directory).free - RESERVED_BYTES
        is_in_quota = new_category in self._quota_categories
        # A sampled image never displaces one that is outside the quota.
        prunable_bytes = self.get_quota_usage() if is_in_quota else self.total_bytes
        if free_bytes + prunable_bytes < required_bytes:
            raise BurnishError(
                f"{self._directory}: the disk is too full to store images. "
                f"Free space: {RESERVED_BYTES / 1e6:.0f} MB is reserved for the journal."
            )
        max_total_bytes = self.total_bytes + free_bytes - required_bytes
        max_quota_bytes = self._quota_bytes - required_bytes * is_in_quota
        for category, files in self._files_by_category.items():
            is_limited = category in self._quota_categories
            while files and (
                self.total_bytes > max_total_bytes
                or (is_limited and self._count_quota_files() >= MAX_FILE_COUNT)
                or (is_limited and self.get_quota_usage() > max_quota_bytes)
            ):
                self._delete_file(category, next(iter(files)))

    def _count_quota_files(self) -> int:
        return sum(len(self._files_by_category[category]) for category in self._quota_categories)

    @staticmethod
    def _scan_directory(directory: Path) -> OrderedDict[str, _StoredFile]:
        directory.mkdir(parents=True, exist_ok=True)
        for partial_file in directory.glob(".*.part"):
            partial_file.unlink()
        files = [(path.stat(), path.name) for path in directory.iterdir()]
        files.sort(key=lambda file: file[0].st_mtime_ns)
        return OrderedDict((name, _StoredFile(s.st_size, s.st_mtime)) for s, name in files)


def _read_tiff(path: Path) -> NDArray[Any]:
    with tifffile.TiffFile(path) as file:
        image = file.pages[0].asarray()
    for strip in _split_strips(image) if image.ndim == 3 else ():
        strip[:] = cv2.cvtColor(strip, cv2.COLOR_RGB2BGR)
    return image


def _write_tiff(file: BinaryIO, image: NDArray[Any]) -> None:
    if image.ndim == 2:
        tifffile.imwrite(file, image, photometric="minisblack")
    else:
        rgb = (cv2.cvtColor(strip, cv2.COLOR_BGR2RGB).tobytes() for strip in _split_strips(image))
        tifffile.imwrite(file, rgb, shape=image.shape, dtype=image.dtype, photometric="rgb")


def _split_strips(image: NDArray[Any]) -> list[NDArray[Any]]:
    """Return views of 64 rows, so that reordering channels never copies a whole image."""
    return np.split(image, range(64, len(image), 64))


def _drop_page_cache(path: Path) -> None:
    """A stored image is seldom read, and reusing its cache pages speeds up the next write."""
    if hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _has_image_shape(array: NDArray[Any]) -> bool:
    return array.size > 0 and array.ndim > 1 and array.shape[2:] in ((), (3,))


def _hash_input_id(input_id: str) -> str:
    return xxhash.xxh3_128_hexdigest(input_id.encode())
