"""The inspection cell's dashboard."""

from burnish.topography.measurand import QUANTITIES
from burnish_services.cell_types.dashboard import (
    MICRONS,
    ControlChart,
    Dashboard,
    IntervalChart,
    LatestResults,
    PartCounts,
    StationChart,
    TimeChart,
    VerdictCounts,
)

_QUANTITY_PATTERN = "(ra|rq|rz|sa)_um"
_ROUGHNESS_FIELDS = {
    "value": f"/^{_QUANTITY_PATTERN}$/",
    "low": '"low_um"',
    "high": '"high_um"',
    "minimum": f"/^min_{_QUANTITY_PATTERN}$/",
    "maximum": f"/^max_{_QUANTITY_PATTERN}$/",
}
ROUGHNESS_PANELS = (
    IntervalChart("Roughness, with its interval", MICRONS, "roughness", _ROUGHNESS_FIELDS),
    ControlChart("Roughness", MICRONS, "roughness", "ra_um", _QUANTITY_PATTERN),
    StationChart("Station check"),
)

DASHBOARD = Dashboard(
    uid="inspection",
    title="Inspection",
    measurement="roughness",
    delay_measurement="roughness",
    panels=(
        PartCounts("Parts"),
        VerdictCounts("Readings", "roughness"),
        *ROUGHNESS_PANELS,
        TimeChart(
            "Novelty score (out of distribution above 1)", "none", "roughness", 'max("novelty")'
        ),
        TimeChart("Brightness", "none", "roughness", 'mean("brightness")'),
        LatestResults(
            "Readings",
            "roughness",
            ("part", "verdict", *QUANTITIES.values(), "low_um", "high_um", "refused"),
        ),
    ),
)
