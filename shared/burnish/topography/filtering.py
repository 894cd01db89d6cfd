"""Form removal, and the Gaussian filter of ISO 16610-21 and 16610-61."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike
from scipy import fft

from burnish.dtypes import Floats
from burnish.errors import BurnishError

# Frequencies with a lower transmission are dropped, which shortens the later transforms.
_MIN_TRANSMISSION = 1e-17
# The distance at which the kernel falls below that fraction of its peak, in cut-offs.
_KERNEL_RADIUS = 1.66
# A shorter cut-off transmits the Nyquist frequency, which gives the kernel long tails.
_MIN_COMPACT_CUTOFF_POINTS = 16
_SMALL_PRIME_PRODUCT = math.prod((2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31))


def remove_form(heights_um: ArrayLike, degree: int = 1) -> Floats:
    """Return the heights minus their least-squares polynomial.

    Parameters
    ----------
    heights_um : array of shape (n_points,) or (n_rows, n_columns)
        NaN marks an unmeasured point, which is left out of the fit and stays NaN.
    degree : int, default 1
        The total degree: 0 removes the mean, and 1 a line or a plane.

    >>> bool(np.allclose(remove_form([1, 2, np.nan, 4]), [0, 0, np.nan, 0], equal_nan=True))
    True
    """
    grid = np.atleast_2d(np.asarray(heights_um, np.float64))
    basis_y, basis_x = (legvander(np.linspace(-1, 1, count), degree) for count in grid.shape)
    # The basis is separable, so the normal equations need no design matrix.
    products_y, products_x = (
        np.einsum("ni,nk->nik", basis, basis).reshape(len(basis), -1)
        for basis in (basis_y, basis_x)
    )
    moments = basis_y.T @ grid @ basis_x
    if np.isnan(moments).any():
        is_measured = ~np.isnan(grid)
        moments = basis_y.T @ np.where(is_measured, grid, 0) @ basis_x
        gram = products_y.T @ is_measured @ products_x
    else:
        gram = np.outer(products_y.sum(axis=0), products_x.sum(axis=0))
    gram = gram.reshape((degree + 1,) * 4).transpose(0, 2, 1, 3)
    order_y, order_x = np.indices(moments.shape)
    is_term = (order_y + order_x <= degree) & (order_y < len(grid))
    coefficients = np.zeros_like(moments)
    coefficients[is_term] = np.linalg.lstsq(gram[is_term][:, is_term], moments[is_term])[0]
    form = basis_y @ coefficients @ basis_x.T
    return np.asarray(np.subtract(grid, form, out=form)).reshape(np.shape(heights_um))


def apply_gaussian_filter(
    heights_um: ArrayLike, steps_um: float | Sequence[float], cutoff_mm: float
) -> Floats:
    """Return the low-pass Gaussian of the heights: the mean line, or the mean surface.

    It transmits 2 ** -(cutoff / wavelength) ** 2 of a sine's amplitude. The ends are mirrored.

    Parameters
    ----------
    heights_um : array of shape (n_points,) or (n_rows, n_columns)
        NaN marks an unmeasured point, which stays NaN. The weights are renormalised around it.
    steps_um : float, or one float per axis
        The sampling interval.
    cutoff_mm : float
        The wavelength that is transmitted at 50%.
    """
    heights = np.asarray(heights_um, np.float64)
    steps = np.broadcast_to(steps_um, heights.ndim)
    if not (cutoff_mm > 0 and (steps > 0).all()):
        raise BurnishError(
            f"cutoff_mm and steps_um must be positive, not {cutoff_mm} and {steps_um}"
        )
    cutoffs_points = 1000 * cutoff_mm / steps
    if not np.isnan(heights.sum()):
        return _convolve_gaussian(heights, cutoffs_points)
    is_measured = ~np.isnan(heights)
    smoothed = _convolve_gaussian(np.where(is_measured, heights, 0), cutoffs_points)
    weights = _convolve_gaussian(is_measured.astype(np.float64), cutoffs_points)
    weights[~is_measured] = np.nan
    return np.asarray(np.divide(smoothed, weights, out=smoothed))


def _convolve_gaussian(values: Floats, cutoffs_points: Floats) -> Floats:
    """A type-2 DCT mirrors the ends, at a cost that does not grow with the cut-off."""
    shape = values.shape
    lengths = list(map(_select_transform_length, shape, cutoffs_points, strict=True))
    for axis, length in reversed(list(enumerate(lengths))):
        cycles_per_cutoff = cutoffs_points[axis] * np.arange(length) / (2 * length)
        transmission = np.exp2(-(cycles_per_cutoff**2))
        transmission = transmission[transmission > _MIN_TRANSMISSION]
        rows = values.swapaxes(axis, -1)
        if padding := length - shape[axis]:
            rows = np.concatenate([rows, rows[..., : -padding - 1 : -1]], axis=-1)
        spectrum = fft.dct(rows, overwrite_x=bool(padding))[..., : len(transmission)]
        values = (spectrum * transmission).swapaxes(axis, -1)
        del rows, spectrum
    for axis, length in enumerate(lengths):
        values = fft.idct(values, n=length, axis=axis, overwrite_x=True)
        values = values.swapaxes(axis, -1)[..., : shape[axis]].swapaxes(axis, -1)
    return values


def _select_transform_length(count: int, cutoff_points: float) -> int:
    """Return `count`, or a longer and faster length if `count` has a large prime factor.

    Mirrored padding that is wider than the kernel leaves the result unchanged.
    """
    cofactor = count // math.gcd(count, _SMALL_PRIME_PRODUCT ** count.bit_length())
    if cofactor == 1 or not _MIN_COMPACT_CUTOFF_POINTS <= cutoff_points <= count:
        return count
    length = fft.next_fast_len(count + math.ceil(_KERNEL_RADIUS * cutoff_points), real=True)
    return length if length <= 2 * count else count
