"""Locale-independent number parsing: decimal commas, digit grouping and units of length."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, filterfalse

import numpy as np

from burnish.dtypes import Floats

_GROUP_SEPARATORS = " '\u00a0\u202f\u2009\u2019"
_MINUS = "\u2212"
_FULL_WIDTH = {0xFEE0 + code: code for code in range(ord("!"), ord("~"))}
NUMBER = re.compile(
    rf"[-+{_MINUS}]?(?:"
    r"[0-9]+(?:[.,][0-9]+|\.)?|[.,][0-9]+"
    rf"|[1-9][0-9]{{0,2}}(?P<gap>[.,{_GROUP_SEPARATORS}])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    r"(?:(?!(?P=gap))[.,][0-9]+)?"
    r")(?:[eE][-+]?[0-9]+)?"
)
NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity)", re.IGNORECASE)
_UNAMBIGUOUS = re.compile(r"-?(?:0\.[0-9]+|[0-9]+(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?)")
_PLAIN = re.compile(r"(?:[-+0-9.eE\0]*+,[0-9])*+[-+0-9.eE\0]*+")
_WITH_UNIT = re.compile(r"(?P<number>.*[0-9])\s*(?P<unit>[^\W\d_]+)")
_AMBIGUOUS = re.compile(rf"[-+{_MINUS}]?[1-9][0-9]{{0,2}}(?P<mark>[.,])[0-9]{{3}}")

_MICROMETRES = {
    name: size
    for names, size in {
        "nm": 1e-3,
        "um micron microns micrometre micrometres micrometer micrometers": 1,
        "mm millimetre millimetres millimeter millimeters": 1e3,
        "cm": 1e4,
        "m": 1e6,
        "uin uinch microinch microinches": 0.0254,
        "mil mils thou": 25.4,
        "in inch inches": 25_400,
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Notation:
    """The decimal marks observed in a file, which disambiguate cells such as `1,234`."""

    decimal_marks: frozenset[str]
    delimiter: str = ""

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[str]], delimiter: str = "") -> Notation:
        def is_decimal_mark(mark: str) -> bool:
            marked = (cell for cell in chain.from_iterable(rows) if mark in cell)
            unambiguous_cells = filter(NUMBER.fullmatch, filterfalse(_AMBIGUOUS.fullmatch, marked))
            return mark in map(_find_decimal_mark, unambiguous_cells)

        joined_text = "".join(map("".join, rows))
        return cls(
            frozenset(mark for mark in ".," if mark in joined_text and is_decimal_mark(mark)),
            delimiter,
        )

    def parse_plain_column(self, cells: Sequence[str]) -> Floats | None:
        """Vectorised `parse_number`. Return None unless all cells are finite and ungrouped."""
        joined_text = "\0".join(cells)
        with suppress(ValueError):
            if _PLAIN.fullmatch(joined_text) and all(
                self._resolve_decimal_mark(mark) == mark for mark in ".," if mark in joined_text
            ):
                normalised_cells = (
                    joined_text.replace(",", ".").split("\0") if "," in joined_text else cells
                )
                values = np.fromiter(map(float, normalised_cells), np.float64, len(cells))
                return values if np.isfinite(values).all() else None
        return None

    def parse_number(self, cell: str) -> float:
        """Parse `cell`. The text of a `ValueError` is worded to follow the cell in a message."""
        cell = to_half_width(cell)
        if _UNAMBIGUOUS.fullmatch(cell) or NOT_FINITE.fullmatch(cell):
            return float(cell)
        if not NUMBER.fullmatch(cell):
            raise ValueError("not a number. Correct it or delete the row.")
        ambiguous_match = _AMBIGUOUS.fullmatch(cell)
        mark = (
            self._resolve_decimal_mark(ambiguous_match["mark"])
            if ambiguous_match
            else _find_decimal_mark(cell)
        )
        separators = _GROUP_SEPARATORS + ".,".replace(mark, "")
        return float(cell.translate(str.maketrans(f",{_MINUS}", ".-", separators)))

    def parse_quantity(self, cell: str, unit: str = "", header_unit: str = "") -> float:
        """Parse a finite number. If `unit` is a length, convert from the cell or header unit."""
        target_size_um, source_size_um = get_unit_size_um(unit), get_unit_size_um(header_unit)
        if (
            target_size_um
            and (match := _WITH_UNIT.fullmatch(cell))
            and get_unit_size_um(match["unit"])
        ):
            cell, source_size_um = match["number"], get_unit_size_um(match["unit"])
        value = self.parse_number(cell) * (
            source_size_um / target_size_um if source_size_um and target_size_um else 1
        )
        if not math.isfinite(value):
            raise ValueError("not a finite number. Correct it or delete the row.")
        return value

    def _resolve_decimal_mark(self, mark: str) -> str:
        """Return the decimal mark of a cell in which `mark` precedes exactly three digits."""
        known_marks = self.decimal_marks
        if mark in known_marks or (not known_marks and (mark == "." or self.delimiter == ";")):
            return mark
        if mark == "," and known_marks and self.delimiter == ",":
            return "."
        raise ValueError(
            f'in which "{mark}" may mark decimals or thousands. '
            "Use one decimal mark throughout, and no thousands separator."
        )


def to_half_width(cell: str) -> str:
    """Convert full-width characters, as from East Asian input methods, to ASCII."""
    return cell if cell.isascii() else cell.translate(_FULL_WIDTH)


@lru_cache(1024)
def get_unit_size_um(unit: str) -> float | None:
    """Return the size of a unit of length in µm, or None if `unit` is not one."""
    folded = unicodedata.normalize("NFKC", unit).casefold().replace("\u03bc", "u")
    return _MICROMETRES.get(re.sub(r"[\s.-]", "", folded))


def _find_decimal_mark(number: str) -> str:
    last = max(number.rfind("."), number.rfind(","))
    return number[last] if last >= 0 and number.count(number[last]) == 1 else ""
