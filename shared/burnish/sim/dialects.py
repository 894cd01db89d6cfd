"""The firmware variants of the simulated gantry, and its initial `$$` settings."""

from dataclasses import dataclass, replace

from burnish.devices.settings import GantrySettings


@dataclass(frozen=True)
class Dialect:
    banner: str
    identity: tuple[str, ...]
    block_count: int = 15
    receive_bytes: int = 128
    line_bytes: int = 80
    crlf_is_one_line: bool = True
    latches_errors: bool = False
    hidden_settings: tuple[int, ...] = ()
    has_door_input: bool = True
    has_config_file: bool = False


# In the default build, the door's pin is the feed hold input.
STOCK_GRBL = Dialect(
    "Grbl 1.1h ['$' for help]",
    ("[VER:1.1h.20190830:]", "[OPT:V,15,128]"),
    crlf_is_one_line=False,
    has_door_input=False,
)
GRBL = replace(
    STOCK_GRBL, identity=(STOCK_GRBL.identity[0], "[OPT:V+,15,128]"), has_door_input=True
)
GRBLHAL = Dialect(
    "GrblHAL 1.1f ['$' or '$HELP' for help]",
    ("[VER:1.1f.20260817:]", "[OPT:VNML+,100,1024,3,0]", "[FIRMWARE:grblHAL]"),
    block_count=100,
    receive_bytes=1024,
    line_bytes=256,
    latches_errors=True,
)
FLUIDNC = Dialect(
    "Grbl 3.9 [FluidNC v3.9 '$' for help]",
    ("[VER:3.9 FluidNC v3.9:]", "[OPT:PH]"),
    line_bytes=255,
    hidden_settings=(0, 1, 2, 3, 4, 5, 6, 11, 12, 13, 24, 25, 26, 27, 31),
    has_config_file=True,
)

INTEGER_SETTINGS = frozenset((*range(7), 10, 13, 20, 21, 22, 23, 26, 30, 31, 32))


def create_factory_settings() -> dict[int, float]:
    values: dict[int, float] = dict.fromkeys(INTEGER_SETTINGS, 0)
    values |= {0: 10, 1: 25, 10: 1, 11: 0.01, 12: 0.002, 24: 25, 25: 500, 26: 250, 27: 1, 30: 1000}
    for first_number, value in ((100, 250), (110, 500), (120, 10), (130, 200)):
        values |= dict.fromkeys(range(first_number, first_number + 3), value)
    return values


def create_commissioned_settings(gantry: GantrySettings) -> dict[int, float]:
    """Return the settings of a controller that was commissioned to match `gantry`."""
    values = create_factory_settings() | {20: 1, 21: 1, 22: 1, 23: 3, 25: 6000, 32: 1}
    for axis in (0, 1):
        values[110 + axis] = gantry.max_speed_mm_s * 60
        values[120 + axis] = gantry.acceleration_mm_s2
        values[130 + axis] = gantry.travel_mm[axis] + 2 * values[27]
    return values
