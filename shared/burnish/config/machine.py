"""The rule that spans the `[gantry]` and `[laser]` sections: the timeouts of a real machine."""

from burnish.devices.settings import GantrySettings, LaserSettings
from burnish.errors import BurnishError

__all__ = ["GantrySettings", "LaserSettings", "check_real_timeouts"]

MAX_REAL_TIMEOUT_S = 0.45


def check_real_timeouts(gantry: GantrySettings | None, laser: LaserSettings) -> None:
    """Raise if a lease or reply timeout could leave a real laser on for 0.5 s after a fault."""
    timeouts = {"laser.lease_s": laser.lease_s, "laser.reply_timeout_s": laser.reply_timeout_s}
    if gantry:
        timeouts["gantry.reply_timeout_s"] = gantry.reply_timeout_s
    for key, timeout_s in timeouts.items():
        if timeout_s > MAX_REAL_TIMEOUT_S:
            raise BurnishError(
                f"{key} is {timeout_s:g}; a real laser allows at most {MAX_REAL_TIMEOUT_S:g}."
            )
