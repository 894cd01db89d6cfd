"""The cleaning cell's dashboard."""

from burnish_services.cell_types.dashboard import (
    ControlChart,
    Dashboard,
    IntervalChart,
    LatestResults,
    PartCounts,
    TimeChart,
    VerdictCounts,
)
from burnish_services.cell_types.inspection.dashboard import ROUGHNESS_PANELS

_RUST_FIELDS = {
    "value": '"fraction"',
    "low": '"low"',
    "high": '"high"',
    "maximum": '"max_fraction"',
}
_LASER_SETTINGS = 'mean("energy_mj") AS "energy, mJ", mean("frequency_khz") AS "frequency, kHz"'
_EVENT_FIELDS = ("device", "event", "by", "reason")

DASHBOARD = Dashboard(
    uid="cleaning",
    title="Laser cleaning",
    measurement="laser_pass",
    delay_measurement="rust",
    panels=(
        PartCounts("Plates"),
        VerdictCounts("Tiles", "rust"),
        IntervalChart("Rust on a tile, before and after", "percentunit", "rust", _RUST_FIELDS),
        ControlChart("Beam-on time of a plate", "s", "part", "values_beam_on_s"),
        *ROUGHNESS_PANELS,
        TimeChart("Laser settings", "none", "laser_pass", _LASER_SETTINGS),
        LatestResults("Arming, resets and faults", "machine", _EVENT_FIELDS, width=12, height=9),
    ),
)
