"""The tube cell's dashboard."""

from burnish_services.cell_types.dashboard import (
    MILLIMETRES,
    ControlChart,
    Dashboard,
    IntervalChart,
    PartCounts,
    VerdictCounts,
)


def _get_interval_fields(name: str, unit_suffix: str = "") -> dict[str, str]:
    suffixes = {"value": "", "low": "_low", "high": "_high"}
    return {series: f'"{name}{suffix}{unit_suffix}"' for series, suffix in suffixes.items()}


_OVALITY_FIELDS = {**_get_interval_fields("ovality"), "maximum": '"max_ovality"'}

DASHBOARD = Dashboard(
    uid="tubes",
    title="Tube bending",
    measurement="section",
    delay_measurement="section",
    panels=(
        PartCounts("Tubes"),
        VerdictCounts("Sections", "section"),
        IntervalChart("Ovality of a section", "percentunit", "section", _OVALITY_FIELDS),
        ControlChart("A tube's worst ovality", "percentunit", "part", "values_ovality"),
        IntervalChart(
            "Largest diameter", MILLIMETRES, "section", _get_interval_fields("major", "_mm")
        ),
        IntervalChart(
            "Smallest diameter", MILLIMETRES, "section", _get_interval_fields("minor", "_mm")
        ),
    ),
)
