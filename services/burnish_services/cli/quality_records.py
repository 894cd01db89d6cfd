"""The `burnish quality` commands that act on a cell: baselines, reports and the golden set."""

import argparse
from dataclasses import asdict, replace
from pathlib import Path

from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError, format_quoted
from burnish.files.atomic import write_atomically
from burnish.learning.store import ModelStore
from burnish.quality import ControlLimits, compute_control_chart
from burnish.quality.control import DEFAULT_RULES
from burnish.records.control_charts import create_baseline, get_control_limits
from burnish.records.series import get_label, read_series
from burnish.report.quality_plots import create_control_plots
from burnish.storage.journal import Journal
from burnish_services.cli import quality_statistics
from burnish_services.cli.cell_options import split_cell_operand
from burnish_services.cli.output import print_rows, warn
from burnish_services.cli.quality_statistics import Provenance, get_selection
from burnish_services.cli.validation import check_outputs, require_suffix


def run_baseline(arguments: argparse.Namespace) -> None:
    """Freeze control limits on the selected parts, for charts, reports, Grafana and its alerts."""
    cell, arguments.source = read_cell(arguments.cell), arguments.cell
    quality_statistics.validate_plot_path(arguments)
    with Journal(cell.state) as journal:
        selection = get_selection(arguments)
        series = read_series(cell, journal, selection, arguments.recipe, arguments.quantity)
    baseline = create_baseline(
        cell,
        series,
        by=arguments.by,
        subgroup_size=arguments.subgroup_size or 1,
        logarithmic=arguments.log,
        rules=arguments.rules or DEFAULT_RULES,
    )
    chart = compute_control_chart(series.values, get_control_limits(baseline), baseline.rules)
    with Journal(cell.state, writable=True) as journal:
        journal.commit([baseline])
    notes = [f"The limits of {series.quantity} are frozen."]
    if flagged_count := len(chart.flagged_indices):
        notes.append(
            f"{flagged_count} of the baseline's {len(chart.points)} points violate a rule. If the "
            "process was not stable, freeze another period."
        )
    row = {"recipe": series.recipe, "quantity": series.quantity, "notes": notes}
    row |= quality_statistics.describe_chart(chart, series.parts)
    quality_statistics.print_analysis(
        arguments,
        lambda: (row, create_control_plots(chart, str(get_label(series.quantity)))),
        ControlLimits,
        Provenance.from_series(cell, series),
    )


def run_report(arguments: argparse.Namespace) -> None:
    """Write the report on a shift, a longer period or a lot, as one HTML page."""
    from burnish.report.production import render_production_report

    check_outputs([require_suffix(arguments.out, ".html", ".htm")], [])
    page = render_production_report(read_cell(arguments.cell), get_selection(arguments))
    _write_page(arguments.out, page)
    print_rows([{"file": str(arguments.out)}], arguments.json)


def run_qualify(arguments: argparse.Namespace) -> int:
    """Write a station's qualification report. The exit status is 1 unless it is qualified."""
    from burnish.report.qualification import evaluate_station

    check_outputs([require_suffix(arguments.out, ".html", ".htm")], [])
    cell = read_cell(arguments.cell)
    names = [name for name, recipe in cell.recipes.items() if recipe.judges_part]
    if not arguments.recipe and len(names) != 1:
        raise BurnishError(f"specify --recipe: {', '.join(names) or 'the cell has none'}")
    qualification = evaluate_station(cell, arguments.recipe or names[0], get_selection(arguments))
    _write_page(arguments.out, qualification.html)
    criteria = [criterion._asdict() for criterion in qualification.criteria]
    row = {"file": str(arguments.out), "qualified": qualification.is_qualified}
    if arguments.json:
        print_rows([row | {"criteria": criteria}], True)
    else:
        print_rows(criteria, False, ["name", "result", "evidence"])
        print(f"{qualification.verdict.capitalize()}. See {arguments.out}.")
    return 0 if qualification.is_qualified else 1


def run_golden(arguments: argparse.Namespace) -> int:
    """Edit or replay the golden set. The exit status is 1 if one of its bad parts passes."""
    from burnish.records import golden_gate, golden_replay
    from burnish.records.golden_set import read_golden_set

    cell_file, parts = split_cell_operand(arguments.operands)
    cell, action = read_cell(cell_file), arguments.action
    if bool(parts) == (action == "check") or (arguments.model and action != "check"):
        raise BurnishError("add and remove take one or more parts, and only check takes --model")
    if action == "remove":
        golden_gate.remove_golden_parts(cell, parts, by=arguments.by, reason=arguments.reason)
        print_rows([{"part": part, "removed_by": arguments.by} for part in parts], arguments.json)
        return 0
    if action == "add":
        outcomes = golden_gate.add_golden_parts(cell, parts, by=arguments.by)
    else:
        candidate = golden_replay.read_active_candidate(cell)
        candidate = replace(candidate, models={**candidate.models, **_store_model(cell, arguments)})
        outcomes = golden_replay.replay_golden_parts(cell, read_golden_set(cell), candidate)
    rows = [asdict(outcome) | {"false_accept": outcome.is_false_accept} for outcome in outcomes]
    print_rows(
        rows, arguments.json, ["part", "recipe", "is_bad", "verdict", "false_accept", "error"]
    )
    if not any(golden_replay.is_bad_part(cell, part) for part in read_golden_set(cell)):
        warn("The golden set has no bad part, so it cannot refuse a change. Gauge and add one.")
    if accepted := [outcome.part for outcome in outcomes if outcome.is_false_accept]:
        warn(f"Known bad parts pass: {format_quoted(accepted)}. Retrain, or gauge this recipe.")
    return int(bool(accepted) or any(outcome.error for outcome in outcomes))


def _store_model(cell: Cell, arguments: argparse.Namespace) -> dict[str, str]:
    """Return the hash of the `--model` candidate by its slot, or nothing without that option."""
    from burnish.records.switching import choose_slot, find_model

    if not arguments.model:
        return {}
    model = find_model(cell, arguments.model)
    slot = choose_slot(cell, arguments.slot, model.card.kind)
    return {slot: ModelStore(cell.state).add_model(model.path)}


def _write_page(path: Path, page: str) -> None:
    with write_atomically(path) as file:
        file.write(page.encode())
