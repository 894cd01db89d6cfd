"""Per-tile results of a cleaning job. `at_x_mm` and `at_y_mm` are the tile's centre."""

from burnish.messages.base import Result
from burnish.rust.grades import Grade


class TileGraded(Result):
    """The rust grade of a tile after `passes` laser passes. Only its last image has a verdict.

    `fraction` is the rusted area fraction, with the interval `low` to `high`. `tinted` is the
    heat-tinted area fraction. A result without `input_id` is graded from the earlier image that
    `detail.image` names: an overview, or one whose verdict waited for the neighbouring swaths.
    """

    topic = "result/rust"

    tile: int
    tiles: int
    width_mm: float
    height_mm: float
    passes: int
    max_fraction: float
    grade: Grade | None = None
    fraction: float | None = None
    low: float | None = None
    high: float | None = None
    tinted: float | None = None
    damaged: bool | None = None
    model: str | None = None


class EmptyTableCaptured(Result):
    """An image of the empty table, the reference for detecting the part's presence."""

    topic = "result/table"


class LaserPassStarted(Result):
    """A laser pass over a tile started with these settings. `passes` includes this one."""

    topic = "result/laser_pass"

    tile: int
    passes: int
    energy_mj: float
    frequency_khz: float
    pulse_ns: float
    speed_mm_s: float
    spacing_mm: float
    beam_on_s: float
    clean_probability: float | None = None
    damage_probability: float | None = None


class AreaCaptured(Result):
    """An image for locating the part, or an overview from which several tiles are graded."""

    topic = "result/area"


class PartLocated(Result):
    """Where the part lies, relative to its recipe, and the area that the beam cannot reach.

    `detail` holds the rings of `material`, `required`, `keep_out` and `unreachable`, in the
    beam's coordinates.
    """

    topic = "result/region"

    offset_x_mm: float
    offset_y_mm: float
    rotation_deg: float
    area_mm2: float
    unreachable_mm2: float
