"""Column name matching, and detection of a table's header row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, repeat

from burnish.files.notation import NOT_FINITE, NUMBER, get_unit_size_um, to_half_width

MAX_HEADER_SEARCH_ROWS = 200

_BRACKETED = re.compile(r"(?P<stem>.*?)[(\[{](?P<unit>[^()\[\]{}]*)[)\]}][\s:*]*", re.DOTALL)
_SYMBOL = (
    r"(?:[kMcmnuµμ]?(?:m|s|g|l|L|J|W|Hz|Pa|V|bar)|min|h|rev|rpm|psi|px|deg|°C?|%)(?:\^?[23²³])?"
)
_UNIT = re.compile(rf"-+|[(\[].*[)\]]|{_SYMBOL}(?:[/·]{_SYMBOL})*")
_SUFFIXED = re.compile(r"(?P<stem>.*?\w)(?:\s+in\s+|[\s_/,-]+)(?P<unit>[^\W_]+)", re.DOTALL)


@lru_cache(1024)
def normalise_name(name: str) -> str:
    """Return `name` without case, spacing or punctuation.

    >>> normalise_name("Ra (µm)"), normalise_name("Laser  Power")
    ('raum', 'laserpower')
    """
    normalised = unicodedata.normalize("NFKC", name).casefold().replace("\u03bc", "u")
    return re.sub(r"[\W_]", "", normalised) or normalised


def normalise_label(label: str) -> str:
    """Return `label` without case, repeated spaces or a trailing full stop.

    >>> normalise_label(" Live  Centre.") == normalise_label("live centre")
    True
    """
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


@lru_cache(1024)
def split_unit(name: str) -> tuple[str, str]:
    """Return the stem and the unit of `name`: bracketed text, or a trailing unit of length.

    >>> split_unit("Speed [mm/s]"), split_unit("ra_um"), split_unit("laser power")
    (('Speed', 'mm/s'), ('ra', 'um'), ('laser power', ''))
    """
    name = name[:200]
    if (match := _BRACKETED.fullmatch(name)) and match["stem"]:
        return match["stem"].strip(), match["unit"].strip()
    if (match := _SUFFIXED.fullmatch(name)) and get_unit_size_um(match["unit"]):
        return match["stem"], match["unit"]
    return name, ""


def match_columns(names: Sequence[str], alias: str) -> list[str]:
    """Return the best matches of `alias`: exact, else normalised, else ignoring units."""
    stem, unit = split_unit(alias)
    normalised, normalised_stem = normalise_name(alias), normalise_name(stem)

    def match_without_unit(name: str) -> bool:
        name_stem, name_unit = split_unit(name)
        # Such as "height_mm (mm)".
        if normalise_name(name_stem) == normalised and normalised.endswith(
            normalise_name(name_unit)
        ):
            return True
        is_convertible = not (unit and name_unit) or all(map(get_unit_size_um, (unit, name_unit)))
        return normalise_name(name_stem) == normalised_stem and is_convertible

    return (
        [name for name in names if name == alias]
        or [name for name in names if normalise_name(name) == normalised]
        or [name for name in names if match_without_unit(name)]
    )


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(to_half_width(cell)) or NOT_FINITE.fullmatch(cell))


def is_unit_row(row: Sequence[str]) -> bool:
    """Return whether `row` contains only units, as some sheets have below the header."""
    return any(row) and all(get_unit_size_um(cell) or _UNIT.fullmatch(cell) for cell in row if cell)


def append_units(names: Sequence[str], units: Sequence[str]) -> list[str]:
    """Return each of `names` with its unit in parentheses."""
    stripped_units = chain((unit.strip("()[]-") for unit in units), repeat(""))
    return [
        f"{name} ({unit})" if name and unit else name
        for name, unit in zip(names, stripped_units, strict=False)
    ]


def find_header_row(rows: Sequence[Sequence[str]], expected: Sequence[str] = ()) -> int | None:
    """Return the index of the row with most `expected` names, else of the text above the data."""
    leading_rows = rows[:MAX_HEADER_SEARCH_ROWS]
    cell_counts = [sum(map(bool, row)) for row in leading_rows]
    row_has_number = [any(map(is_number, row)) for row in leading_rows]
    match_counts = [
        0 if has_number else len({name for alias in expected for name in match_columns(row, alias)})
        for row, has_number in zip(leading_rows, row_has_number, strict=True)
    ]
    if any(match_counts):
        return max(
            range(len(leading_rows)),
            key=lambda index: (match_counts[index], cell_counts[index], -index),
        )
    modal_count = Counter(reversed(cell_counts)).most_common(1)[0][0]
    candidates: list[int] = []
    for index, row in enumerate(leading_rows):
        unnamed_index = not row[0] and cell_counts[index] == modal_count - 1 and modal_count > 2
        if (
            not row_has_number[index]
            and (cell_counts[index] >= modal_count or unnamed_index)
            and not is_unit_row(row)
        ):
            candidates.append(index)
        elif (
            candidates
            and all(row_has_number[index : index + 2])
            and cell_counts[index] >= modal_count
        ):
            # With one numeric column, a text row may be a data row with an invalid cell.
            has_several_numbers = sum(map(is_number, row)) > 1
            return (
                candidates[-1]
                if has_several_numbers
                else _find_uncommented_row(leading_rows, candidates)
            )
    return _find_uncommented_row(leading_rows, candidates) if candidates else None


def _find_uncommented_row(rows: Sequence[Sequence[str]], candidates: list[int]) -> int:
    return next(
        (index for index in candidates if not rows[index][0].startswith("# ")), candidates[-1]
    )
