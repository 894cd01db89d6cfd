"""The `burnish quality` commands that compute a statistic, from a table or from the journal."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from burnish import quality
from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError, format_list, get_reason
from burnish.files.tables import Table
from burnish.messages.quality import BaselineFrozen
from burnish.parts.measurements import NO_LIMITS, Limits
from burnish.quality import tables
from burnish.quality.control import DEFAULT_RULES, RECOMMENDED_BASELINE_POINTS, RULE_DESCRIPTIONS
from burnish.reasons import ReasonCode
from burnish.records.control_charts import describe_baseline, get_control_limits, read_baselines
from burnish.records.gauge_agreement import read_agreements, select_agreement
from burnish.records.series import Series, find_limits, get_label, read_series
from burnish.records.studies import StudyProgress, find_study, read_progress
from burnish.report import quality_plots
from burnish.report.quality_plots import Plot
from burnish.storage.journal import Journal
from burnish.storage.quality_queries import Selection
from burnish_services.cli.output import format_value, print_rows, warn
from burnish_services.cli.validation import check_outputs, require_suffix

Analysis = tuple[dict[str, Any], Sequence[Plot]]

_JOURNAL_OPTIONS = "study", "recipe", "quantity", "lot", "since", "until"


@dataclass(frozen=True)
class Provenance:
    """What every figure from these values must state."""

    predicted: bool = False
    refused_count: int = 0
    simulated: bool = False
    notes: Sequence[str] = ()

    @staticmethod
    def from_series(cell: Cell, series: Series) -> Provenance:
        notes = ["Simulated: no real part was measured."] * cell.simulated + series.list_caveats()
        return Provenance(series.predicted, series.refused_count, cell.simulated, notes)


@dataclass(frozen=True)
class _ProcessData:
    name: str
    values: Sequence[float]
    provenance: Provenance
    table: Table | None = None
    parts: Sequence[str] = ()
    limits: Limits = NO_LIMITS
    baseline: BaselineFrozen | None = None
    baseline_note: str = ""

    def find_subgroup_size(self, requested: int | None) -> int:
        if self.baseline and not requested:
            return get_control_limits(self.baseline).subgroup_size
        return requested or (tables.find_subgroup_size(self.table) if self.table else 1)

    def count_baseline_values(self, point_count: int | None, subgroup_size: int) -> int | None:
        max_count = len(self.values) // subgroup_size
        if point_count is not None and not 0 < point_count <= max_count:
            raise BurnishError(f"--baseline is {point_count}, expected 1 to {max_count}.")
        return point_count and point_count * subgroup_size


def run_grr(arguments: argparse.Namespace) -> None:
    """Gauge R&R by ANOVA, from the columns part, value and optionally operator."""
    tolerance, provenance = arguments.tolerance, Provenance()
    operators: Sequence[str | None] | None
    if _is_cell_file(arguments):
        progress, provenance = _read_study(arguments, is_type1=False)
        values, parts, operators = progress.get_columns()
        tolerance = tolerance or progress.plan.tolerance
    else:
        table, _, values = _read_table(arguments)
        parts = tables.read_labels(table, table.require_column(*tables.PART_NAMES))
        name = table.find(*tables.OPERATOR_NAMES)
        operators = tables.read_labels(table, name) if name and any(table.texts(name)) else None

    def analyse_study() -> Analysis:
        options = {"alpha": arguments.alpha, "spread_sigmas": arguments.sigmas}
        study = quality.compute_gauge_rr(values, parts, operators, tolerance=tolerance, **options)
        return asdict(study), quality_plots.create_gauge_rr_plots(study, values, parts)

    print_analysis(arguments, analyse_study, quality.GaugeRR, provenance)


def run_type1(arguments: argparse.Namespace) -> None:
    """Cg, Cgk and bias, from repeated readings of one reference part."""
    reference, tolerance, provenance = arguments.reference, arguments.tolerance, Provenance()
    if _is_cell_file(arguments):
        progress, provenance = _read_study(arguments, is_type1=True)
        values, _, _ = progress.get_columns()
        reference = progress.plan.reference if reference is None else reference
        tolerance = tolerance or progress.plan.tolerance
    else:
        _, _, values = _read_table(arguments)
    if reference is None or tolerance is None:
        raise BurnishError("specify --reference and --tolerance", ReasonCode.MISSING_SETTING)

    def analyse_study() -> Analysis:
        options = {"tolerance_fraction": arguments.fraction, "spread_sigmas": arguments.sigmas}
        study = quality.compute_type1_study(values, reference, tolerance, **options)
        return asdict(study), [quality_plots.create_type1_plot(study, values)]

    print_analysis(arguments, analyse_study, quality.Type1Study, provenance)


def run_bias(arguments: argparse.Namespace) -> None:
    """Bias and linearity, from the columns reference and value, or from the gauge readings."""
    parts, provenance = None, Provenance()
    if _is_cell_file(arguments):
        cell = read_cell(arguments.source)
        with Journal(cell.state) as journal:
            agreements = read_agreements(cell, journal, get_selection(arguments), arguments.recipe)
        agreement = select_agreement(agreements, arguments.quantity)
        values, references = agreement.predictions, agreement.references
        parts = [reading.part for reading in agreement.readings]
        provenance = Provenance(True, agreement.refused_count, cell.simulated)
    else:
        table, name, values = _read_table(arguments)
        references = tables.read_references(table, name).tolist()

    def analyse_bias() -> Analysis:
        line = quality.compute_linearity(values, references, parts, level=arguments.level)
        return asdict(line), [quality_plots.create_linearity_plot(line, values, references)]

    print_analysis(arguments, analyse_bias, quality.Linearity, provenance)


def run_capability(arguments: argparse.Namespace) -> None:
    """Cp, Cpk, Pp and Ppk with confidence intervals, from one value per part."""
    data = _read_process_data(arguments)
    requested = arguments.min, arguments.max
    limits = [
        new if new is not None else old for new, old in zip(requested, data.limits, strict=True)
    ]

    def analyse_process() -> Analysis:
        size = data.find_subgroup_size(arguments.subgroup_size)
        values = data.values[: data.count_baseline_values(arguments.baseline, size)]
        capability = quality.compute_capability(
            values,
            *limits,
            subgroup_size=size,
            distribution=arguments.distribution,
            level=arguments.level,
            within_df=arguments.within_df,
        )
        histogram = quality_plots.create_histogram(values, capability, data.name)
        return asdict(capability), [histogram]

    print_analysis(arguments, analyse_process, quality.Capability, data.provenance)


def run_chart(arguments: argparse.Namespace) -> None:
    """An individuals or Xbar-R chart against a baseline's limits, with Nelson's rules."""
    data = _read_process_data(arguments)
    overrides = arguments.baseline is not None or arguments.subgroup_size or arguments.log
    frozen = None if overrides else data.baseline

    def analyse_process() -> Analysis:
        size = data.find_subgroup_size(arguments.subgroup_size)
        if frozen:
            limits, notes = get_control_limits(frozen), [data.baseline_note]
        else:
            length = data.count_baseline_values(arguments.baseline, size)
            length = length or (tables.find_baseline_length(data.table) if data.table else None)
            baseline_values = data.values[: length or None]
            limits = quality.compute_control_limits(
                baseline_values, size, logarithmic=arguments.log
            )
            notes = ["These are trial limits, from the charted points themselves."] * (not length)
            if limits.point_count < RECOMMENDED_BASELINE_POINTS:
                notes.append(
                    f"A baseline usually has {RECOMMENDED_BASELINE_POINTS} points or more."
                )
        rules = arguments.rules or (frozen.rules if frozen else DEFAULT_RULES)
        chart = quality.compute_control_chart(data.values, limits, rules)
        plots = quality_plots.create_control_plots(
            chart, data.name, 0 if frozen else limits.point_count
        )
        return describe_chart(chart, data.parts) | {"frozen": bool(frozen), "notes": notes}, plots

    print_analysis(arguments, analyse_process, quality.ControlLimits, data.provenance)


def describe_chart(chart: quality.ControlChart, parts: Sequence[str]) -> dict[str, Any]:
    """Return a chart's output fields. Points are numbered from 1."""
    size = chart.limits.subgroup_size
    return asdict(chart.limits) | {
        "charted_count": len(chart.points),
        "violations": {
            str(rule): [index + 1 for index in indices]
            for rule, indices in chart.violations.items()
        },
        "range_violations": [index + 1 for index in chart.range_violations],
        "flagged_parts": [parts[(i + 1) * size - 1] for i in chart.flagged_indices if parts],
    }


def get_selection(arguments: argparse.Namespace) -> Selection:
    return Selection(arguments.since, arguments.until, arguments.lot)


def print_analysis(
    arguments: argparse.Namespace,
    analyse: Callable[[], Analysis],
    result_type: Any,
    provenance: Provenance,
) -> None:
    """Print the result of `analyse`, or its refusal with null fields of `result_type`."""
    plots: Sequence[Plot] = ()
    try:
        row, plots = analyse()
        row |= {"refused": None, "reason_code": None}
    except BurnishError as error:
        row = {field.name: None for field in fields(result_type)} | get_reason(error).to_fields()
    notes = [*provenance.notes, *(row.get("notes") or ())]
    row = {"file": str(arguments.source), **row, **vars(provenance), "notes": notes}
    if arguments.json:
        print_rows([row], True)
    else:
        _print_fields(row)
    if arguments.plot and plots:
        from burnish.report.quality_png import draw_plots

        qualifiers = " (predicted values)" * row["predicted"] + " (simulated)" * row["simulated"]
        draw_plots(arguments.plot, plots, arguments.source.name + qualifiers)


def validate_plot_path(arguments: argparse.Namespace) -> None:
    check_outputs([arguments.plot and require_suffix(arguments.plot, ".png")], [arguments.source])


def _print_fields(row: Mapping[str, Any]) -> None:
    if row["refused"]:
        print(f"Refused: {row['refused']}")
        return
    lines = []
    for name, value in row.items():
        is_bound = name.endswith(("_low", "_high"))
        is_unset = name in ("predicted", "simulated", "refused_count") and not value
        if not (
            is_bound or is_unset or name == "file" or isinstance(value, list | tuple | dict | None)
        ):
            bounds = [row.get(f"{name}_{end}") for end in ("low", "high")]
            interval = None if None in bounds else " to ".join(map(format_value, bounds))
            text = f"{value:.7g}" if name in ("centre", "lower", "upper", "mean") else value
            lines.append({"quantity": name, "value": text, "interval": interval})
    print_rows(lines, False)
    if anova := row.get("anova"):
        print()
        print_rows(anova, False)
    findings = {
        f"Rule {rule} ({RULE_DESCRIPTIONS[int(rule)]})": points
        for rule, points in row.get("violations", {}).items()
    }
    if findings:
        print()
        for label, points in (
            findings | {"Range outside its limits": row["range_violations"]}
        ).items():
            print(f"{label}: {format_list([*map(str, points)]) or 'none'}")
    if row["notes"]:
        print("", *row["notes"], sep="\n")


def _is_cell_file(arguments: argparse.Namespace) -> bool:
    """Also rejects the options that do not apply to this kind of source."""
    validate_plot_path(arguments)
    is_cell: bool = arguments.source.suffix.lower() == ".toml"
    for name in ["column"] if is_cell else _JOURNAL_OPTIONS:
        if vars(arguments).get(name) is not None:
            raise BurnishError(f"--{name} applies only to a {'table' if is_cell else 'cell file'}")
    return is_cell


def _read_table(arguments: argparse.Namespace) -> tuple[Table, str, list[float]]:
    table, name, values = tables.read_value_table(arguments.source, arguments.column, warn)
    return table, name, values.tolist()


def _read_study(arguments: argparse.Namespace, is_type1: bool) -> tuple[StudyProgress, Provenance]:
    with Journal(read_cell(arguments.source).state) as journal:
        progress = read_progress(journal, find_study(journal, arguments.study, is_type1=is_type1))
    notes, simulated = progress.list_caveats(), progress.plan.simulated
    return progress, Provenance(progress.is_predicted, progress.refused_count, simulated, notes)


def _read_process_data(arguments: argparse.Namespace) -> _ProcessData:
    if not _is_cell_file(arguments):
        table, name, values = _read_table(arguments)
        return _ProcessData(name, values, Provenance(), table)
    cell = read_cell(arguments.source)
    with Journal(cell.state) as journal:
        selection = get_selection(arguments)
        series = read_series(cell, journal, selection, arguments.recipe, arguments.quantity)
        baseline = read_baselines(journal).get((series.recipe, series.quantity))
        return _ProcessData(
            str(get_label(series.quantity)),
            series.values,
            Provenance.from_series(cell, series),
            parts=series.parts,
            limits=find_limits(cell, journal, series),
            baseline=baseline,
            baseline_note=describe_baseline(cell, baseline) if baseline else "",
        )
