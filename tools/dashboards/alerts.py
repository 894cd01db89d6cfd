"""Alert rules, in the format of Grafana's provisioning files."""

from tools.dashboards.panels import MAX_WINDOW_H, SOURCE, Query

_MINUTE = 60


def _create_rule(
    uid: str,
    title: str,
    select: str,
    condition: str,
    window_s: int,
    pending_period: str,
    step="1m",
    *,
    measurement: str = "health",
    tags: tuple[str, ...] = (),
    reducer: str = "last",
) -> dict:
    tag_list = ", ".join(f'"{tag}"' for tag in ("site", "cell", *tags))
    grouping = f"GROUP BY time({step}), {tag_list} fill({0 if uid == 'silent' else 'none'})"
    query = Query(f'SELECT {select} FROM "{measurement}" WHERE $timeFilter {grouping}', "")
    models = {
        "A": query.fields,
        "B": {"type": "reduce", "expression": "A", "reducer": reducer},
        "C": {"type": "math", "expression": f"$B {condition}"},
    }
    return {
        "uid": f"burnish-{uid}",
        "title": title,
        "condition": "C",
        "for": pending_period,
        # Only the `silent` rule fires for a cell that sends no data.
        "noDataState": "Alerting" if uid == "silent" else "OK",
        "execErrState": "Alerting",
        "data": [
            {
                "refId": name,
                "datasourceUid": SOURCE.uid if name == "A" else "__expr__",
                "relativeTimeRange": {"from": window_s, "to": 0},
                "model": {**model, "refId": name},
            }
            for name, model in models.items()
        ],
    }


def build_alerts() -> dict:
    # The newest interval is always incomplete, so two empty intervals are required.
    heartbeat_count = 'moving_average(count("level"), 2)'
    max_window_s = MAX_WINDOW_H * 60 * _MINUTE
    growth = 'difference(max("backlog"))'
    rules = [
        _create_rule(
            "silent", "A cell is silent", heartbeat_count, "== 0", max_window_s, "0s", "2m"
        ),
        _create_rule("fault", "A machine fault", 'max("machine_faults")', "> 0", 5 * _MINUTE, "1m"),
        _create_rule(
            "service", "A service has a problem", 'min("level")', "> 1", 5 * _MINUTE, "5m"
        ),
        _create_rule("drift", "A model is drifting", 'max("drifting")', "> 0", 5 * _MINUTE, "0s"),
        _create_rule("backlog", "A backlog is growing", growth, "> 10", 10 * _MINUTE, "5m"),
        _create_rule(
            "disk", "A disk is filling", 'min("disk_days_left")', "< 30", 10 * _MINUTE, "5m"
        ),
        # A violation alerts for the whole window, even if the next point is in control.
        _create_rule(
            "control",
            "A control rule is violated",
            'max("violation")',
            "> 0",
            15 * _MINUTE,
            "0s",
            measurement="control",
            tags=("recipe", "quantity"),
            reducer="max",
        ),
    ]
    group = {"orgId": 1, "name": "cells", "folder": "Burnish", "interval": "1m", "rules": rules}
    return {"apiVersion": 1, "groups": [group]}
