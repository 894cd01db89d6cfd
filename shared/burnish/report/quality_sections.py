"""Turns each quality statistic into a section of a page: figures, notes, charts and a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from burnish import __version__
from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.base import get_utc_now
from burnish.messages.quality import BaselineFrozen
from burnish.parts.measurements import NO_LIMITS, Limits
from burnish.quality import (
    Capability,
    GaugeRR,
    compute_capability,
    compute_control_chart,
    compute_control_limits,
)
from burnish.quality.bias import MIN_CAPABLE_INDEX
from burnish.quality.control import DEFAULT_RULES, RULE_DESCRIPTIONS
from burnish.records.control_charts import describe_baseline, get_control_limits
from burnish.records.gauge_agreement import Agreement
from burnish.records.series import Series, get_label
from burnish.records.studies import StudyProgress
from burnish.report import quality_plots
from burnish.report.quality_plots import Plot
from burnish.report.templates import create_environment, format_time
from burnish.rounding import format_numbers


@dataclass
class Section:
    """A table cell in a column named Status or Result is coloured by its verdict."""

    title: str
    subtitle: str = ""
    figures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()


def render_sections(
    cell: Cell,
    kicker: str,
    title: str,
    attributes: Mapping[str, object],
    sections: Sequence[Section],
    **values: Any,
) -> str:
    """Return a self-contained page. `values` may hold a `verdict` with its `tone`."""
    return (create_environment().get_template("quality.html")).render(
        kicker=kicker,
        title=title,
        attributes={"Site": cell.site, "Cell": cell.name, **attributes},
        sections=sections,
        version=__version__,
        created_at=get_utc_now(),
        **{"simulated": cell.simulated} | values,
    )


def format_index(index: float) -> str:
    """Format a capability index without rounding it onto a usual threshold."""
    return format_numbers([index], [1, MIN_CAPABLE_INDEX, 1.67], 2, "f")[0]


def format_percent(percent: float) -> str:
    """Format %GRR without rounding it onto a threshold of its rating."""
    return format_numbers([percent], [10, 30], 1, "f")[0]


def create_series_section(
    cell: Cell, series: Series, limits: Limits, baseline: BaselineFrozen | None
) -> Section:
    """Return the capability and control charts of `series`."""
    label, values, capability = str(get_label(series.quantity)), series.values, None
    title = label + " (predicted)" * series.predicted
    section = Section(title, f"recipe {series.recipe}" if series.recipe else "")
    section.figures = {"Parts": f"{len(values):,}", "Refused": f"{series.refused_count:,}"}
    section.figures["Range"] = f"{min(values):.4g} to {max(values):.4g}"
    section.notes = series.list_caveats()
    frozen_limits = get_control_limits(baseline) if baseline else None
    try:
        if limits != NO_LIMITS:
            size = frozen_limits.subgroup_size if frozen_limits else 1
            capability = compute_capability(values, *limits, subgroup_size=size)
            section.figures |= _list_capability_figures(capability)
            section.notes += capability.notes
            section.plots.append(quality_plots.create_histogram(values, capability, label))
    except BurnishError as error:
        section.notes.append(f"Capability is omitted. {error}")
    try:
        is_skewed = bool(capability and capability.distribution == "lognormal")
        chart = compute_control_chart(
            values,
            frozen_limits or compute_control_limits(values, logarithmic=is_skewed),
            baseline.rules if baseline else DEFAULT_RULES,
        )
    except BurnishError as error:
        section.notes.append(f"The control chart is omitted. {error}")
        return section
    section.plots[:0] = quality_plots.create_control_plots(chart, label)
    for rule, indices in chart.violations.items():
        section.figures[f"Rule {rule}: {RULE_DESCRIPTIONS[rule]}"] = _format_point_count(
            len(indices)
        )
    if chart.limits.subgroup_size > 1:
        section.figures["Range outside its limits"] = _format_point_count(
            len(chart.range_violations)
        )
    section.notes.append(
        describe_baseline(cell, baseline)
        if baseline
        else "No baseline is frozen, so the control limits are trial limits from these same parts."
    )
    return section


def _format_point_count(count: int) -> str:
    return f"{count:,} point{'s' * (count != 1)}"


def _list_capability_figures(capability: Capability) -> dict[str, str]:
    fields = vars(capability)
    figures = {"Mean": f"{capability.mean:.4g}", "Outside limits": f"{capability.outside_count:,}"}
    for name in "cp", "cpk", "pp", "ppk":
        if fields[name] is not None:
            figures[f"{name.title()} ({capability.level:.0%} interval)"] = "{} ({} to {})".format(
                *(format_index(fields[name + end]) for end in ("", "_low", "_high"))
            )
    if capability.fit_rejected and capability.ppk_percentile is not None:
        figures["Ppk by percentiles"] = f"{capability.ppk_percentile:.2f}"
    return figures


def create_study_section(progress: StudyProgress) -> Section:
    """Return a study's analysis, or the reason that it has none."""
    plan = progress.plan
    section = Section(
        "Gauge R&R by ANOVA" if plan.reference is None else "Type-1 study",
        f"{get_label(plan.quantity)}; planned by {plan.by}, {format_time(plan.time)}",
        notes=progress.list_caveats(),
    )
    try:
        result = progress.compute_result()
    except BurnishError as error:
        section.notes.append(str(error))
        return section
    section.notes += result.notes
    values, parts, _ = progress.get_columns()
    if not isinstance(result, GaugeRR):
        section.figures = {
            "Capable": "yes" if result.capable else "no",
            "Cg": format_index(result.cg),
            "Cgk": format_index(result.cgk),
            "Bias": f"{result.bias:+.3g} (p = {result.p_value:.2g})",
            "Standard deviation": f"{result.std:.3g}",
            "Reference": f"{result.reference:g}",
            "Tolerance": f"{result.tolerance:g}",
            "Readings": str(result.reading_count),
        }
        section.plots = [quality_plots.create_type1_plot(result, values)]
        return section
    section.figures = {
        "Rating": result.rating,
        "%GRR of variation": format_percent(result.grr_percent),
    }
    if result.grr_tolerance_percent is not None:
        section.figures["%GRR of tolerance"] = format_percent(result.grr_tolerance_percent)
        section.figures["Tolerance"] = f"{plan.tolerance:g}"
    section.figures |= {"ndc": str(result.ndc), "Repeatability": f"{result.repeatability_std:.3g}"}
    if result.reproducibility_std is not None:
        section.figures["Reproducibility"] = f"{result.reproducibility_std:.3g}"
        pooling = "pooled" if result.interaction_pooled else "kept"
        section.figures["Interaction"] = f"{pooling} (alpha {result.alpha:g})"
    section.figures |= {"Parts": str(result.part_count), "Readings": str(result.reading_count)}
    order = sorted(range(len(parts)), key=lambda index: plan.parts.index(parts[index]))
    section.plots = quality_plots.create_gauge_rr_plots(
        result, [values[index] for index in order], [parts[index] for index in order]
    )
    section.columns = "Source", "df", "Sum of squares", "Mean square", "F", "p"
    section.rows = [list(vars(row).values()) for row in result.anova]
    return section


def create_agreement_section(agreement: Agreement) -> Section:
    """Return the bias and linearity of the predictions against the reference gauge."""
    section = Section("Agreement with the reference gauge", str(get_label(agreement.quantity)))
    inside_count = sum(bool(reading.inside) for reading in agreement.readings)
    section.figures = {
        "Inside the prediction interval": f"{inside_count} of {len(agreement.readings)}",
        "Gauged but refused": str(agreement.refused_count),
    }
    try:
        line = agreement.compute_linearity()
    except BurnishError as error:
        section.notes.append(f"Bias and linearity are omitted. {error}")
        return section
    interval = f"({line.level:.0%} interval)"
    section.figures |= {
        f"Bias {interval}": f"{line.bias:+.3g} ({line.bias_low:+.3g} to {line.bias_high:+.3g})",
        f"Bias slope {interval}": (
            f"{line.slope:+.3f} ({line.slope_low:+.3f} to {line.slope_high:+.3f})"
        ),
        "Error standard deviation": f"{line.error_std:.3g}",
    }
    section.notes += line.notes
    section.plots = [
        quality_plots.create_linearity_plot(line, agreement.predictions, agreement.references)
    ]
    return section
