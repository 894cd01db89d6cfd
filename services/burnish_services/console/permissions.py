"""The role that each of the console's controls needs."""

from burnish.messages.parts import PartStatus
from burnish.users.roles import Role

_OPERATOR_ACTIONS = frozenset(
    {
        *("start", "dry-run", "pause", "resume", "abort", "confirm"),
        *("arm", "disarm", "reset-laser", "reset-gantry", "resynchronize", "gauge"),
    }
)


def get_required_role(action: str, status: PartStatus | None = None) -> Role:
    """Return the role for `action` on a part with `status`. An unlisted action needs the highest.

    Rework of a failed part clears the failure, as an override does. Any withdrawal may do so too,
    or may remove the evidence of drift that blocks passes.
    """
    is_harmless_rework = action == "rework" and status is not None and status.status != "fail"
    is_allowed = action in _OPERATOR_ACTIONS or is_harmless_rework
    return Role.OPERATOR if is_allowed else Role.QUALITY_ENGINEER
