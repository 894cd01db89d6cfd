"""Collects a part's records, and renders its report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from operator import attrgetter

import jinja2

from burnish import __version__
from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.kinds import Reading
from burnish.learning.model_file import Card, read_model
from burnish.learning.store import ModelStore
from burnish.messages.base import Result, get_utc_now
from burnish.parts.labels import format_quantity, parse_label
from burnish.parts.measurements import Fields
from burnish.parts.run import Run
from burnish.parts.status import compute_status
from burnish.parts.views import compute_mean_estimate
from burnish.records.configuration_log import find_settings_record
from burnish.records.drift import read_warnings_for
from burnish.records.export import flatten_result
from burnish.records.gauging import list_gauge_readings
from burnish.records.slots import get_slot_kind
from burnish.report import charts
from burnish.report.images import MAX_IMAGES, load_report_images
from burnish.report.readings import group_readings, select_worst_reading
from burnish.report.statements import (
    describe_result_cause,
    describe_run,
    describe_status,
    get_first_sentence,
)
from burnish.report.tables import iter_result_tables, label_settings
from burnish.report.templates import create_environment, format_time, format_value
from burnish.storage.journal import Journal
from burnish.storage.queries import PartRecord, read_part, read_preceding, select_by_severity

MAX_RUNS = 20
MAX_ROWS = 300
MAX_REFUSALS = 5
MAX_EARLIER_RUN_IMAGES = 6

_NON_MEASUREMENT_KINDS = ("start", "part", "gauge")
_EXCLUDED_SETTINGS = {"site", "name", "services", "recipes", "drift"}


def render_report(cell: Cell, part: str, max_results: int | None = None) -> str:
    """Return the HTML report of `part`: its status, decisions and runs, latest first.

    `max_results` limits the number of recent results that are read. Older ones that did not pass
    are still included. All text is escaped, and the page has no script.
    """
    with Journal(cell.state) as journal:
        record = read_part(journal, part, max_results)
        history = record.history
        runs = [run for run in reversed(history.runs) if record.results[run.id]]
        runs.sort(key=lambda run: not run.is_inspection)
        run_contexts = [
            _describe_verdict(run, record.results[run.id])
            | _describe_run(
                cell,
                journal,
                record.results[run.id],
                MAX_EARLIER_RUN_IMAGES if index else MAX_IMAGES,
            )
            for index, run in enumerate(runs[:MAX_RUNS])
        ]
    status = compute_status(history)
    run_statement = run_contexts[0]["summary"] if run_contexts else ""
    return _get_template().render(
        part=part,
        cell=cell,
        status=status,
        summary=describe_status(status, run_statement) if status else run_statement,
        css_part="".join(f"\\{ord(character):06x}" for character in part[:60]),
        decisions=list(_describe_decisions(record)),
        runs=run_contexts,
        omitted_run_count=len(history.runs) + history.pruned_run_count - len(run_contexts),
        is_truncated=record.is_truncated,
        generated_at=get_utc_now(),
        max_rows=MAX_ROWS,
        version=__version__,
    )


def _describe_verdict(run: Run, results: Sequence[Fields]) -> Fields:
    verdict, _, code = run.compute_conclusion()
    series = group_readings(results)
    worst_readings = list(map(select_worst_reading, series))
    context = {
        "id": run.id,
        "configurations": run.configurations,
        "started_by": run.started_by,
        "worst_readings": list(zip(worst_readings, series, strict=True)),
        "series": [
            select_by_severity(readings, MAX_ROWS, attrgetter("verdict")) for readings in series
        ],
    }
    if not run.is_inspection:
        is_dry = any(
            result.get("dry_run") or result.get("ending") == "dry run" for result in results
        )
        name = "A dry run" if is_dry else "An alignment" if run.is_alignment else "A station job"
        return context | {"verdict": "no verdict", "summary": f"{name}: no part was judged."}
    means = [
        Reading(
            f"Mean {parse_label(views.quantity).name} of {len(views.cameras)} views",
            parse_label(views.quantity).unit,
            *compute_mean_estimate(views.estimates),
            *views.limits,
            is_predicted=True,
        )
        for views in run.view_sets.values()
        if views.judges_mean and views.compute_mean_verdict()
    ]
    if means:  # The limits apply to the mean, not to the single views.
        context["worst_readings"] = [(mean, [mean]) for mean in means]
    summary = describe_run(verdict, code, means or worst_readings, results)
    return context | {"verdict": verdict, "summary": summary}


def _describe_decisions(record: PartRecord) -> Iterator[Fields]:
    by_id = {decision["id"]: decision for decision in record.decisions}
    for decision in record.decisions:
        if decision["kind"] == "rework":
            yield {**decision, "action": "Rework"}
        elif decision["kind"] == "override":
            yield {**decision, "action": f"Override to {decision.get('status')}"}
        elif decision["kind"] == "withdrawal":
            reading = by_id.get(str(decision.get("reading")), {})
            value = format_quantity(
                str(reading.get("quantity", "")), format_value(reading.get("value"), 7)
            )
            yield {**decision, "action": f"Withdrawal of the gauge reading {value}"}


def _describe_run(cell: Cell, journal: Journal, run: Sequence[Fields], max_images: int) -> Fields:
    start = next((result for result in run if result["kind"] == "start"), {})
    settings_record = find_settings_record(journal, run[0]) or {}
    settings, recipe = settings_record.get("detail", {}), run[0].get("recipe")
    measured = [result for result in run if result["kind"] not in _NON_MEASUREMENT_KINDS]
    job_result = next((result for result in run if result["kind"] == "part"), {})
    # The job's other values repeat its readings.
    totals = {
        key: value
        for key, value in job_result.get("values", {}).items()
        if key.endswith(("tiles", "_s", "moves"))
    }
    sections = {
        "Job": totals | {"duration_s": round(job_result["duration_s"], 1)}
        if "duration_s" in job_result
        else totals,
        f"Recipe {recipe}": start.get("detail") or settings.get("recipes", {}).get(recipe),
        "Spray settings": next((result.get("settings") for result in measured[::-1]), None),
        **dict(_iter_calibrations(journal, run)),
        **dict(_iter_model_cards(cell, run)),
        "Calibration files, by hash": {
            key: file_hash
            for key, file_hash in settings_record.get("files", {}).items()
            if not get_slot_kind(key)
        },
    }
    refusal_counts = Counter(filter(None, map(describe_result_cause, measured)))
    return {
        "simulated": any(result.get("simulated") for result in run),
        "started_at": run[0]["time"],
        "attributes": {
            "Cell": f"{cell.site} / {cell.name}",
            "Recipe": recipe,
            "Lot": _join_distinct(run, "lot"),
            "Station calibration": _join_distinct(run, "station_calibration"),
            "Station check": _join_distinct(run, "station_check"),
            "Interval mode": _join_distinct(run, "interval_mode"),
            "Burnish version": settings_record.get("version"),
        },
        "warnings": list(map(get_first_sentence, read_warnings_for(journal, measured[-1])))
        if measured
        else [],
        "refusals": refusal_counts.most_common(MAX_REFUSALS),
        "gauge_readings": list_gauge_readings(run),
        "heatmaps": list(charts.iter_part_heatmaps(run)),
        "images": load_report_images(cell.state, run, max_images),
        "image_count": sum("array" in result for result in run),
        "settings": {title: label_settings(values) for title, values in sections.items() if values},
        "cell_settings": label_settings(
            {key: value for key, value in settings.items() if key not in _EXCLUDED_SETTINGS}
        ),
        "tables": list(iter_result_tables(measured, MAX_ROWS)),
    }


def _join_distinct(run: Sequence[Fields], name: str) -> str:
    return ", ".join(dict.fromkeys(str(result[name]) for result in run if name in result))


def _iter_calibrations(journal: Journal, run: Sequence[Fields]) -> Iterator[tuple[str, Fields]]:
    # A view is calibrated once, perhaps with an earlier part.
    views = {result.get("step") for result in run if result["kind"] == "spot" and "job" in result}
    for record in read_preceding(journal, run[-1], "calibration", 100) if views else ():
        if (view := record.get("step")) in views:
            views.remove(view)
            values = {
                k: v for k, v in flatten_result(record).items() if k not in Result.model_fields
            }
            yield f"Calibration of the {view} view, {format_time(record['time'])}", values
    distinct: list[Fields] = []
    for result in run:
        calibration = result.get("detail", {}).get("calibration")
        if calibration and calibration not in distinct:
            distinct.append(calibration)
            yield (
                f"Calibration of {result.get('source')}" + ", changed" * (len(distinct) - 1),
                calibration,
            )


def _iter_model_cards(cell: Cell, run: Sequence[Fields]) -> Iterator[tuple[str, Fields]]:
    hashes = (result[key] for result in run for key in ("model", "finish_model") if key in result)
    for model_hash in dict.fromkeys(hashes):
        try:
            card = read_model(ModelStore(cell.state).get_path(model_hash), Card).card
        except BurnishError:
            yield f"Model {model_hash}", {"file": "not in this cell's model store"}
            continue
        card_fields = card.model_dump(include={"kind", "method", "simulated", "data_hash"})
        yield f"Model {model_hash}", {**card_fields, "trained": format_time(card.trained_at)}
        metrics = {name: format_value(value, 3) for name, value in card.validation.items()}
        yield f"Validation of {model_hash}", metrics


@cache
def _get_template() -> jinja2.Template:
    return create_environment().get_template("page.html")
