"""Builds a cell type's dashboard from the description in its manifest."""

from burnish_services.cell_types import dashboard as spec
from tools.dashboards import panels

_PARTS_TABLE = spec.LatestResults(
    "Parts", "part_status", ("part", "lot", "status", "decided_by", "summary")
)


def build_cell_dashboard(description: spec.Dashboard):
    builders = [_build_panel(panel) for panel in description.panels]
    builders += panels.create_violation_table(), _build_panel(_PARTS_TABLE)
    measurement = description.measurement
    dashboard = panels.create_dashboard(description.uid, description.title, builders, measurement)
    if variable := description.variable:
        builder = panels.create_variable(variable.name, f'SHOW FIELD KEYS FROM "{measurement}"')
        dashboard.with_variable(builder.regex(variable.pattern).multi(True).include_all(True))
    return dashboard


def _build_panel(panel: spec.Panel):
    match panel:
        case spec.PartCounts(title):
            return panels.create_part_counts(title)
        case spec.VerdictCounts(title, measurement, width):
            return panels.create_verdict_counts(title, measurement).span(width)
        case spec.TimeChart(title, unit, measurement, selection, tag):
            grouping = (f"$tag_{tag}", f'"{tag}"') if tag else ()
            query = panels.create_time_query(measurement, selection, *grouping)
            return panels.create_chart(title, unit, query)
        case spec.IntervalChart(title, unit, measurement, fields, selection, variable_name):
            chart = panels.create_interval_chart(title, unit, measurement, **fields)
            if selection:
                chart.with_target(panels.create_time_query(measurement, selection).with_ref_id("H"))
            return chart.repeat(variable_name).span(24) if variable_name else chart
        case spec.ControlChart(title, unit, measurement, field, quantity):
            quantity = quantity or field.removeprefix("values_")
            return panels.create_control_chart(title, unit, measurement, field, quantity)
        case spec.StationChart(title):
            return panels.create_station_chart(title)
        case spec.LatestResults(title, measurement, fields, width, height):
            table = panels.create_latest_table(title, measurement, *fields)
            return table.span(width).height(height)
    raise TypeError(f"Unknown panel type {type(panel).__name__}")
