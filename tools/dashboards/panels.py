"""Builders for Grafana panels, queries and dashboards."""

from grafana_foundation_sdk.builders import common, dashboard, stat, table, timeseries
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import DataSourceRef

from burnish.calibration.record import TOLERANCES

SOURCE = DataSourceRef(type_val="influxdb", uid="burnish")
VERDICT_COLOURS = {"pass": "green", "fail": "red", "measure": "yellow", "refused": "purple"}
STATUS_SUMS = ", ".join(f'sum("is_{status}") AS "{status}"' for status in VERDICT_COLOURS)
SELECTED_CELL = """"site" = '$site' AND "cell" = '$cell' AND $timeFilter"""
# InfluxDB 3 Core limits a query to about 72 hours of files. This still spans a weekend.
MAX_WINDOW_H = 66
GROUP_BY_INTERVAL = "GROUP BY time($__interval)"


class Query(Dataquery):
    """Raw InfluxQL. It is its own builder, since the SDK has none for InfluxDB."""

    def __init__(
        self, statement: str, alias: str = "$col", result_format: str = "time_series"
    ) -> None:
        self.fields = {
            "query": statement,
            "alias": alias,
            "resultFormat": result_format,
            "rawQuery": True,
        }

    def with_ref_id(self, letter: str) -> Query:
        self.fields["refId"] = letter
        return self

    def build(self) -> Query:
        return self

    def to_json(self) -> dict:
        return self.fields


def _attach_queries(panel, title: str, *queries: Query):
    named = [query.with_ref_id(letter) for letter, query in zip("ABCDEFG", queries, strict=False)]
    return panel.title(title).datasource(SOURCE).targets(named)


def create_overrides(**values) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(key.replace("_", "."), value) for key, value in values.items()]


def create_fixed_colour(colour: str) -> dict:
    return {"mode": "fixed", "fixedColor": colour}


def create_thresholds(
    base_colour: str, *thresholds: tuple[float, str]
) -> dashboard.ThresholdsConfig:
    levels = [
        model.Threshold(value=value, color=colour)
        for value, colour in ((None, base_colour), *thresholds)
    ]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)


def create_stat_panel(title: str, query: Query, thresholds=None, unit: str = "none") -> stat.Panel:
    """Show the last value of each series. Missing data is grey, never green."""
    return (
        _attach_queries(stat.Panel(), title, query)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(thresholds or create_thresholds("blue"))
        .mappings([_NO_DATA])
        .color_mode("background")
        .graph_mode("none")
        .text_mode("value_and_name")
        .unit(unit)
        .height(4)
        .span(12)
    )


_NO_DATA = {"type": "special", "options": {"match": "null+nan", "result": {"color": "gray"}}}


def create_verdict_counts(title: str, measurement: str) -> stat.Panel:
    statement = (
        f"""SELECT count("id") FROM "{measurement}" WHERE {SELECTED_CELL} AND "verdict" != ''"""
    )
    return _apply_verdict_colours(
        create_stat_panel(title, Query(f'{statement} GROUP BY "verdict"', "$tag_verdict"))
    )


def create_part_counts(title: str, where: str = SELECTED_CELL) -> stat.Panel:
    """Count parts by their current status, each once."""
    query = Query(f'SELECT {STATUS_SUMS} FROM "part_status" WHERE {where}', "$col")
    return _apply_verdict_colours(create_stat_panel(title, query))


def _apply_verdict_colours(panel: stat.Panel) -> stat.Panel:
    for verdict, colour in VERDICT_COLOURS.items():
        panel.override_by_name(verdict, create_overrides(color=create_fixed_colour(colour)))
    return panel


def create_table(title: str, statement: str) -> table.Panel:
    return _attach_queries(table.Panel(), title, Query(statement, "", "table")).height(8).span(24)


def create_latest_table(title: str, measurement: str, *fields: str) -> table.Panel:
    columns = ", ".join(f'"{field}"' for field in fields)
    statement = (
        f'SELECT {columns} FROM "{measurement}" WHERE {SELECTED_CELL} ORDER BY time DESC LIMIT 200'
    )
    return create_table(title, statement)


def create_chart(title: str, unit: str, *queries: Query) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode("list").placement("bottom")
    panel = _attach_queries(timeseries.Panel(), title, *queries).legend(legend).unit(unit)
    return panel.show_points("always").point_size(4).span_nulls(True).height(9).span(12)


def create_time_query(
    measurement: str, selection: str, alias: str = "$col", tags: str = ""
) -> Query:
    grouping = f"{GROUP_BY_INTERVAL}, {tags}" if tags else GROUP_BY_INTERVAL
    statement = (
        f'SELECT {selection} FROM "{measurement}" WHERE {SELECTED_CELL} {grouping} fill(none)'
    )
    return Query(statement, alias)


def create_interval_chart(
    title: str, unit: str, measurement: str, **fields: str
) -> timeseries.Panel:
    """Chart `value` in the band from `low` to `high`, with the limits `minimum` and `maximum`.

    Where several results fall in one time bucket, the band covers all their intervals.
    """
    functions = {"value": "mean", "low": "min", "high": "max", "minimum": "max", "maximum": "min"}
    queries = (
        create_time_query(measurement, f"{functions[role]}({field})", role)
        for role, field in fields.items()
    )
    edge = {
        "color": create_fixed_colour("blue"),
        "custom_lineWidth": 0,
        "custom_showPoints": "never",
    }
    return (
        _add_limit_lines(create_chart(title, unit, *queries), "minimum|maximum", "red")
        .override_by_name("value", create_overrides(color=create_fixed_colour("blue")))
        .override_by_name("low", create_overrides(**edge))
        .override_by_name(
            "high", create_overrides(**edge, custom_fillBelowTo="low", custom_fillOpacity=20)
        )
    )


def create_control_chart(
    title: str, unit: str, measurement: str, field: str, quantity_pattern: str
) -> timeseries.Panel:
    """Chart the recorder's control points, each of which carries its frozen limits."""
    points = f'FROM "control" WHERE {SELECTED_CELL} AND "quantity" =~ /^({quantity_pattern})$/'
    grouping = f'{GROUP_BY_INTERVAL}, "recipe", "quantity" fill(none)'
    limits = ", ".join(f'last("{name}") AS "{name}"' for name in ("centre", "lower", "upper"))
    statements = [
        f'SELECT mean("value") AS "point", {limits} {points} {grouping}',
        # Queried apart, so that a wide time bucket cannot average a violation away.
        f'SELECT last("value") AS "violation" {points} AND "violation" = 1 {grouping}',
    ]
    queries = [Query(statement, "$tag_recipe $tag_quantity $col") for statement in statements]
    if field:
        # A dry run, such as a study's trial, has no verdict.
        is_production = "" if measurement == "gauge" else """ AND "verdict" != ''"""
        results = f'FROM "{measurement}" WHERE {SELECTED_CELL}{is_production}'
        queries.append(
            Query(f'SELECT mean("{field}") {results} {GROUP_BY_INTERVAL} fill(none)', "results")
        )
    panel = create_chart(f"{title}: control chart", unit, *queries).description(
        "The limits appear once `burnish quality baseline` has frozen them."
    )
    _add_limit_lines(_add_limit_lines(panel, ".* (upper|lower)", "orange"), ".* centre", "gray")
    for pattern, colour, size in ("results", "gray", 3), (".* violation", "red", 10):
        style = create_overrides(
            color=create_fixed_colour(colour), custom_drawStyle="points", custom_pointSize=size
        )
        panel.override_by_regexp(f"/^{pattern}$/", style)
    return panel


def create_violation_table() -> table.Panel:
    columns = '"recipe", "quantity", "last_part", "value", "lower", "upper", "violated_rules"'
    return create_table(
        "Control rule violations",
        f'SELECT {columns} FROM "control" WHERE {SELECTED_CELL} AND "violation" = 1 '
        "ORDER BY time DESC LIMIT 200",
    )


def create_station_chart(title: str) -> timeseries.Panel:
    """Chart each check's changes since the calibration. Beyond 100%, the check fails."""
    changes = ", ".join(
        f'"changes_{name}" / {tolerance} AS "{name}"' for name, tolerance in TOLERANCES.items()
    )
    return (
        create_chart(
            f"{title}: change as a fraction of its tolerance",
            "percentunit",
            Query(f'SELECT {changes} FROM "station" WHERE {SELECTED_CELL}'),
        )
        .thresholds(create_thresholds("red", (-1, "transparent"), (1, "red")))
        .thresholds_style(common.GraphThresholdsStyleConfig().mode("dashed+area"))
        .time_from(f"{MAX_WINDOW_H}h")
        .axis_soft_min(-1.2)
        .axis_soft_max(1.2)
    )


def _add_limit_lines(panel: timeseries.Panel, names: str, colour: str) -> timeseries.Panel:
    dashed = create_overrides(
        color=create_fixed_colour(colour),
        custom_lineStyle={"fill": "dash", "dash": [8, 6]},
        custom_lineInterpolation="stepAfter",
        custom_showPoints="never",
    )
    return panel.override_by_regexp(f"/^({names})$/", dashed)


def create_variable(name: str, statement: str) -> dashboard.QueryVariable:
    refresh = model.VariableRefresh.ON_TIME_RANGE_CHANGED
    builder = dashboard.QueryVariable(name).datasource(SOURCE).query(statement).refresh(refresh)
    variable = builder.build()
    # The SDK sets these, but Grafana's schema does not have them.
    variable.auto = variable.auto_min = variable.auto_count = None
    return builder.allow_custom_value(False)


def create_dashboard(
    uid: str, title: str, panels: list, cell_measurement: str | None = None
) -> dashboard.Dashboard:
    """The `site` and `cell` variables list the cells that have written `cell_measurement`."""
    link = dashboard.DashboardLink("Burnish").type("dashboards").tags(["burnish"]).keep_time(True)
    builder = dashboard.Dashboard(title).uid(f"burnish-{uid}").tags(["burnish"]).link(link)
    if cell_measurement:
        values = f'SHOW TAG VALUES FROM "{cell_measurement}" WITH KEY ='
        builder.with_variable(create_variable("site", f'{values} "site"'))
        builder.with_variable(
            create_variable("cell", f"""{values} "cell" WHERE "site" = '$site'""")
        )
    for panel_id, panel in enumerate(panels, 1):
        builder.with_panel(panel.id(panel_id))
    return builder.time("now-8h", "now").refresh("10s").timezone("browser")
