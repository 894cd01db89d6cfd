"""The standard cut-offs, and the one that ISO 4288 assigns to a roughness profile."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from burnish.dtypes import Floats


class SettingClass(NamedTuple):
    short_cutoff_um: float
    max_ra_um: float
    max_period_mm: float


# By cut-off λc, in mm.
SETTING_CLASSES = {
    0.08: SettingClass(2.5, 0.02, 0.04),
    0.25: SettingClass(2.5, 0.1, 0.13),
    0.8: SettingClass(2.5, 2, 0.4),
    2.5: SettingClass(8, 10, 1.3),
    8: SettingClass(25, math.inf, math.inf),
}
# A profile is periodic if three adjacent frequencies hold this fraction of its power.
_MIN_PERIODIC_FRACTION = 0.7


def select_cutoff(ra_um: float, period_mm: float = 0) -> float:
    """Return the shortest standard cut-off, in mm, that suits both Ra and the period.

    >>> select_cutoff(1.6), select_cutoff(3.2), select_cutoff(1.6, period_mm=1)
    (0.8, 2.5, 2.5)
    """
    return next(
        cutoff_mm
        for cutoff_mm, limits in SETTING_CLASSES.items()
        if ra_um <= limits.max_ra_um and period_mm <= limits.max_period_mm
    )


def estimate_period_mm(roughness_um: Floats, step_um: float) -> float:
    """Return the dominant wavelength of a profile, or 0 if it is not periodic."""
    power = np.abs(fft.rfft(np.nan_to_num(roughness_um - np.nanmean(roughness_um)))) ** 2
    index = int(power.argmax())
    peak_power = power[max(index - 1, 0) : index + 2].sum()
    if not index or peak_power < _MIN_PERIODIC_FRACTION * power.sum():
        return 0
    return len(roughness_um) * step_um / 1000 / index
