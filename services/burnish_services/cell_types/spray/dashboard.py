"""The spray cell's dashboard."""

from burnish_services.cell_types.dashboard import (
    ControlChart,
    Dashboard,
    FieldVariable,
    IntervalChart,
    LatestResults,
    PartCounts,
    TimeChart,
    VerdictCounts,
)

# Users name their own targets, so a target's fields are matched by an escaped pattern.
_TARGET_FIELDS = {
    "value": "/^predicted_${target:regex}_value$/",
    "low": "/^predicted_${target:regex}_low$/",
    "high": "/^predicted_${target:regex}_high$/",
    "minimum": "/^limits_${target:regex}_min$/",
    "maximum": "/^limits_${target:regex}_max$/",
}

DASHBOARD = Dashboard(
    uid="spraying",
    title="Spraying",
    measurement="spray",
    delay_measurement="spray",
    panels=(
        PartCounts("Parts"),
        VerdictCounts("Runs", "spray"),
        IntervalChart("Predicted $target", "none", "spray", _TARGET_FIELDS, repeat="target"),
        TimeChart(
            "Prediction against the gauge", "percent", "gauge", 'mean("error_percent")', "quantity"
        ),
        ControlChart(
            "Error against the gauge", "percent", "gauge", "error_percent", r"gauge_error\..*"
        ),
        ControlChart("Predicted values", "none", "spray", "", r"[^.]*"),
        LatestResults("Runs", "spray", ("part", "recipe", "verdict", "chance", "refused")),
    ),
    variable=FieldVariable("target", "/^predicted_(.*)_value$/"),
)
