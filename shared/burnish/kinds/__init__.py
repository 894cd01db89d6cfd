"""The table of result kinds: their readings, gauge limits, replay and retraining.

The recorder and the console import every module here, so each imports its algorithms on use.
"""

from contextlib import suppress

from burnish.kinds import alignment, finish, roughness, rust, section, spot, spray
from burnish.kinds.base import Kind, Reading
from burnish.parts.measurements import Fields

__all__ = ["KINDS", "Kind", "Reading", "get_kind", "list_readings"]

# By the `kind` of a result, or of a model's card.
KINDS: dict[str, Kind] = {
    "alignment": alignment.KIND,
    "finish": finish.KIND,
    "roughness": roughness.KIND,
    "rust": rust.KIND,
    "section": section.KIND,
    "spot": spot.KIND,
    "spray": spray.KIND,
}


def get_kind(name: str) -> Kind:
    """Return the hooks of the kind `name`. An unknown kind has none."""
    return KINDS.get(name) or Kind()


def list_readings(result: Fields) -> list[Reading]:
    """Return the measured values of a recorded result. A refusal has none."""
    with suppress(KeyError):  # An external program's result may lack its kind's fields.
        if not result.get("refused"):
            return list(get_kind(result["kind"]).iter_readings(result))
    return []
