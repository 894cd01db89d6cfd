"""Matches the name of a limit to one of a model's targets."""

import re
from collections.abc import Sequence

from burnish.spray.inputs import resolve_name

# The shorthand names `thickness` and `ra` match targets by these patterns.
_TARGET_PATTERNS = {
    "thickness": re.compile(r"thick|film|dft|h.?avg", re.IGNORECASE),
    "ra": re.compile(r"rough|(?<![a-z])r_?a(?![a-z])", re.IGNORECASE),
}


def resolve_target(names: Sequence[str], name: str) -> str:
    """Return the one of `names` that `name` means, or raise `BurnishError`."""
    if names and name not in names and (pattern := _TARGET_PATTERNS.get(name.casefold())):
        unclaimed = not any(candidate.search(names[0]) for candidate in _TARGET_PATTERNS.values())
        matches = names if len(names) == 1 and unclaimed else list(filter(pattern.search, names))
        if len(matches) == 1:
            return matches[0]
    return resolve_name(names, name, "model's targets")
