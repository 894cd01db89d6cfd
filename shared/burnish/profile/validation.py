"""Checks on the arguments of the public profile functions."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from burnish.dtypes import Floats
from burnish.errors import BurnishError


def check_type(name: str, value: object, expected: type) -> None:
    """Raise a BurnishError unless the argument `name` is an instance of `expected`."""
    if not isinstance(value, expected):
        raise BurnishError(f"{name} must be a {expected.__name__}, not {type(value).__name__}")


def convert_path(path: Path | str) -> Path:
    """Return `path` as a Path, or raise a BurnishError that names the expected type."""
    if not isinstance(path, str | os.PathLike):
        raise BurnishError(f"path must be a str or a Path, not {type(path).__name__}")
    return Path(path)


def convert_coordinates(x_mm: ArrayLike, z_mm: ArrayLike) -> tuple[Floats, Floats]:
    """Return float arrays of shape (n_points,), with NaN where masked. They may be views."""
    x, z = _convert_vector("x_mm", x_mm), _convert_vector("z_mm", z_mm)
    if len(x) != len(z):
        raise BurnishError(f"x_mm and z_mm must be equally long, not {len(x)} and {len(z)}")
    return x, z


def _convert_vector(name: str, values: ArrayLike) -> Floats:
    try:
        vector = np.asarray(values, float, order="C")
    except (TypeError, ValueError) as error:
        raise _build_vector_error(name, f"{type(values).__name__} ({error!s:.80})") from error
    if vector.ndim != 1:
        raise _build_vector_error(name, f"{type(values).__name__} of shape {vector.shape}")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, vector)
    return vector if vector.flags.writeable else vector.copy()  # Or the kernels would recompile.


def _build_vector_error(name: str, received: str) -> BurnishError:
    return BurnishError(
        f"{name} must be a one-dimensional array, list or Series of numbers, not {received}. "
        "Pass one column of a table, or read a file with read_profiles(path)."
    )
