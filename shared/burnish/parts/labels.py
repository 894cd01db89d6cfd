"""Display names and units for the keys of results, recipes and models."""

import re
from functools import lru_cache
from typing import NamedTuple

_UNITS = {
    "j_cm2": "J/cm²", "mm_s2": "mm/s²", "mm_s": "mm/s", "mm_min": "mm/min", "ml_min": "ml/min",
    "mm_per_px": "mm/px", "px_per_mm": "px/mm", "mm2": "mm²", "um": "µm", "nm": "nm", "mm": "mm",
    "px": "px", "deg": "°", "khz": "kHz", "hz": "Hz", "ms": "ms", "ns": "ns", "us": "µs", "s": "s",
    "w": "W", "bar": "bar", "kv": "kV", "percent": "%", "pct": "%", "gu": "GU", "mj": "mJ",
    "gb": "GB", "mb": "MB", "mpa": "MPa", "kpa": "kPa", "psi": "psi", "h": "h", "rpm": "rpm",
}  # fmt: skip
_WORDS = {
    "ra": "Ra", "rq": "Rq", "rz": "Rz", "sa": "Sa", "sq": "Sq", "sz": "Sz", "r2": "R²",
    "rms": "RMS", "rmse": "RMSE", "mae": "mean absolute error", "mape": "mean relative error",
    "max": "maximum", "min": "minimum", "low": "lower bound", "high": "upper bound",
    "truth": "simulated true",
}  # fmt: skip
# By key, without its unit.
_NAMES = {
    "along": "position along the part",
    "at_x": "position x",
    "at_y": "position y",
    "major": "major diameter",
    "minor": "minor diameter",
    "nominal": "nominal diameter",
    "chance": "probability of meeting the limits",
    "fraction": "rust area fraction",
    "max_fraction": "maximum rust area fraction",
    "fraction_low": "rust area fraction lower bound",
    "fraction_high": "rust area fraction upper bound",
    "by": "operator",
    "removed": "points removed",
    "passes": "laser passes",
    "most_passes": "maximum laser passes",
    "most_moves": "maximum moves",
    "beam_on": "beam-on time",
    "recleaned_tiles": "tiles cleaned again",
    "aggregate": "views are judged by",
    "data_hash": "training data checksum",
    "kind": "type",
}
_BRACKETED = re.compile(r"(.+?)\s*[\[(]([^\[\]()]+)[\])]")
_SEPARATOR = re.compile(r"\.(?!\d)| (?=(?:baseline[ _])?(?:mae|mape_percent)$)")
_SUFFIXED = re.compile(rf"(.+?)_({'|'.join(_UNITS)})(_(?:low|high|min|max|value))?")


class Label(NamedTuple):
    """`unit` is empty if the key states none."""

    name: str
    unit: str

    def __str__(self) -> str:
        return f"{self.name}, {self.unit}" if self.unit else self.name


@lru_cache(4096)
def parse_label(key: str) -> Label:
    """Return the display name and the unit that `key` implies. Dots separate nested keys.

    >>> [str(parse_label(key)) for key in ("max_ra_um", "Speed [mm/s]", "limits.thickness_um.min")]
    ['Maximum Ra, µm', 'Speed, mm/s', 'Limits: thickness: minimum, µm']
    """
    names, unit = [], ""
    for segment in [key] if _BRACKETED.fullmatch(key) else _SEPARATOR.split(key):
        if "_per_" in segment and segment in _UNITS:
            segment, unit = "scale", _UNITS[segment]
        elif match := _BRACKETED.fullmatch(segment):
            segment, unit = match[1], {"um": "µm"}.get(match[2], match[2])
        elif match := _SUFFIXED.fullmatch(segment):
            segment, unit = match[1] + (match[3] or ""), _UNITS[match[2]]
        words = " ".join(
            _WORDS.get(word, word) for word in segment.replace(" ", "_").split("_") if word
        )
        names.append(_NAMES.get(segment, words))
    name = ": ".join(names).removesuffix(" value") or key
    return Label(name[:1].upper() + name[1:], unit)


def format_quantity(key: str, number_text: str) -> str:
    """Return a quantity's name, value and unit.

    >>> format_quantity("thickness_um", "55")
    'Thickness 55 µm'
    """
    name, unit = parse_label(key)
    return f"{name} {number_text} {unit}".rstrip()
