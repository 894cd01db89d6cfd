"""The alignment cell's dashboard."""

from burnish_services.cell_types.dashboard import (
    MILLIMETRES,
    PIXELS,
    ControlChart,
    Dashboard,
    IntervalChart,
    TimeChart,
    VerdictCounts,
)

_ERROR, _MARGIN = 'mean("error_px")', '2 * mean("uncertainty_px")'
_ERROR_INTERVAL = (
    f'{_ERROR} AS "value", {_ERROR} + {_MARGIN} AS "high", {_ERROR} - {_MARGIN} AS "low"'
)

DASHBOARD = Dashboard(
    uid="alignment",
    title="Spot alignment",
    measurement="alignment",
    delay_measurement="spot",
    panels=(
        VerdictCounts("Alignments", "alignment", width=24),
        ControlChart("Offset in x", MILLIMETRES, "alignment", "offset_x_mm"),
        ControlChart("Offset in y", MILLIMETRES, "alignment", "offset_y_mm"),
        IntervalChart(
            "Residual error", PIXELS, "alignment", {"maximum": '"tolerance_px"'}, _ERROR_INTERVAL
        ),
        TimeChart("Moves", "none", "alignment", 'max("moves")'),
    ),
)
