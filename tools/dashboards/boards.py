"""The dashboards that are common to all cell types."""

from burnish_services.cell_types import CELL_TYPES
from tools.dashboards.panels import (
    GROUP_BY_INTERVAL,
    MAX_WINDOW_H,
    SELECTED_CELL,
    STATUS_SUMS,
    Query,
    create_chart,
    create_dashboard,
    create_overrides,
    create_part_counts,
    create_stat_panel,
    create_table,
    create_thresholds,
    create_time_query,
)

GROUP_BY_CELL = 'GROUP BY "site", "cell"'
CELL_NAME = "$tag_site/$tag_cell"
HEARTBEAT_TIMEOUT_S = 30
STATE_MAPPINGS = [
    {
        "type": "range",
        "options": {"from": low, "to": high, "result": {"text": label, "color": colour}},
    }
    for label, low, high, colour in [
        ("ok", 0, 0, "green"),
        ("drifting", 1, 1, "yellow"),
        ("fault", 2, 2, "red"),
        ("SILENT", 3, 1e12, "dark-red"),
    ]
]


def build_fleet_dashboard():
    # A cell is listed for MAX_WINDOW_H after its last heartbeat, so that an outage is visible.
    window = f"time > now() - {MAX_WINDOW_H}h AND time <= ${{__to}}ms"
    health = f'FROM "health" WHERE {window} {GROUP_BY_CELL}'
    age_s = '(${__to} - last("beat_ms")) / 1000'
    # `level` is 0 to 2, and each HEARTBEAT_TIMEOUT_S without a heartbeat adds 3.
    state = f'last("level") + 3 * floor(abs({age_s}) / {HEARTBEAT_TIMEOUT_S})'
    state_query = Query(f"SELECT {state} {health}", CELL_NAME)
    state_style = create_overrides(
        mappings=STATE_MAPPINGS, custom_cellOptions={"type": "color-background"}
    )
    details = f'{state} AS "state", last("why") AS "last status", {age_s} AS "heartbeat age"'
    parts = 'FROM "part_status" WHERE $timeFilter'
    yield_query = Query(f'SELECT mean("is_pass") {parts} {GROUP_BY_CELL}', CELL_NAME)
    panels = [
        create_stat_panel("Cells", state_query, create_thresholds("gray"))
        .mappings(STATE_MAPPINGS)
        .no_value("NO CELL REPORTS")
        .span(24),
        create_table("Status details", f"SELECT {details} {health}")
        .override_by_name("state", state_style)
        .override_by_name("heartbeat age", create_overrides(unit="s", decimals=0))
        .override_by_name("Time", create_overrides(custom_hidden=True)),
        create_part_counts("Parts", "$timeFilter"),
        create_stat_panel("Yield", yield_query, unit="percentunit"),
        create_table("Parts by cell", f"SELECT {STATUS_SUMS} {parts} {GROUP_BY_CELL}")
        .override_by_name("Time", create_overrides(custom_hidden=True))
        .span(12),
        create_table(
            "Parts that did not pass",
            f'SELECT "cell", "part", "status", "summary" {parts} AND "is_pass" = 0 '
            "ORDER BY time DESC LIMIT 200",
        ).span(12),
    ]
    return create_dashboard("fleet", "Fleet", panels)


def build_system_dashboard():
    def create_rate_query(counter: str) -> Query:
        rate = f'non_negative_derivative(max("{counter}"), 1s)'
        return create_time_query("status", rate, "$tag_service", '"service", "instance"')

    measurements = "|".join(
        manifest.dashboard.delay_measurement for manifest in CELL_TYPES.values()
    )
    delay_query = Query(
        f'SELECT max("delay_ms") FROM /^({measurements})$/ '
        f"WHERE {SELECTED_CELL} {GROUP_BY_INTERVAL} fill(none)",
        "$m",
    )
    queue_query = create_time_query("status", 'max("waiting")', "$tag_service", '"service"')
    backlog = 'max("backlog") AS "waiting", max("rejected") AS "rejected"'
    disk = 'min("disk_free_mb") AS "free", max("images_mb") AS "images"'
    panels = [
        create_chart("Messages handled per second", "none", create_rate_query("handled")),
        create_chart("Cores used", "none", create_rate_query("cpu_s")),
        create_chart("Maximum latency to the journal", "ms", delay_query),
        create_chart("Queued messages", "none", queue_query),
        create_chart("Results not in InfluxDB", "none", create_time_query("health", backlog)),
        create_chart("Disk", "decmbytes", create_time_query("status", disk)),
        create_chart("Errors per second", "none", create_rate_query("errors")),
        create_chart("Inputs lost", "none", create_time_query("gap", 'sum("count") AS "lost"')),
        create_stat_panel(
            "Days until the disk is full",
            Query(f'SELECT last("disk_days_left") FROM "health" WHERE {SELECTED_CELL}', "days"),
            create_thresholds("red", (30, "green")),
        ).span(24),
        *_create_plc_charts(),
    ]
    return create_dashboard("system", "System health", panels, "health")


def _create_plc_charts():
    def create_plc_chart(title: str, unit: str, *fields: str):
        selection = ", ".join(f'max("{field}") AS "{field}"' for field in fields)
        condition = f"""{SELECTED_CELL} AND "service" = 'plc-gateway'"""
        statement = f'SELECT {selection} FROM "status" WHERE {condition} {GROUP_BY_INTERVAL}'
        return create_chart(f"PLC: {title}", unit, Query(f"{statement} fill(none)")).span(8)

    counters = "triggers_accepted", "triggers_refused", "results_queued"
    return [
        create_plc_chart("triggers and queued results", "none", *counters),
        create_plc_chart("trigger to result", "ms", "result_latency_ms"),
        create_plc_chart("heartbeat age", "s", "plc_heartbeat_age_s"),
    ]
