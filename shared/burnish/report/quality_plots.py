"""The content of each quality chart, which reports draw as SVG and `--plot` as PNG."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from burnish.quality import Capability, ControlChart, GaugeRR, Linearity, Type1Study
from burnish.report.charts import Scale

MAX_DRAWN_POINTS = 300
_BIN_COUNT = 150
_MAX_FLAG_COUNT = 40


class Line(NamedTuple):
    """A labelled line across the plot. `style` is `limit`, `control` or `centre`."""

    label: str
    position: float
    style: str


class Bar(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float


@dataclass(frozen=True)
class Plot:
    """Marks in data coordinates. `x_ticks` replaces the numeric ticks of the horizontal axis."""

    title: str
    x_label: str
    points: Sequence[tuple[float, float]] = ()
    flagged: Sequence[tuple[float, float]] = ()
    path: Sequence[tuple[float, float]] = ()
    bars: Sequence[Bar] = ()
    horizontal_lines: Sequence[Line] = ()
    vertical_lines: Sequence[Line] = ()
    x_ticks: dict[float, str] = field(default_factory=dict)

    def create_scales(self, left: int, right: int, bottom: int, top: int) -> tuple[Scale, Scale]:
        """Return the horizontal and vertical scales that fit every mark in an SVG box."""
        marks = [*self.points, *self.flagged, *self.path]
        for bar in self.bars:
            marks += (bar.left, bar.bottom), (bar.right, bar.top)
        xs = [x for x, _ in marks] + [line.position for line in self.vertical_lines]
        ys = [y for _, y in marks] + [line.position for line in self.horizontal_lines]
        margin = 0.03 * (max(xs) - min(xs)) or 1
        x_scale = Scale(min(xs) - margin, max(xs) + margin, left, right)
        return x_scale, Scale.from_values(ys, bottom, top)


def create_control_plots(chart: ControlChart, name: str, baseline_count: int = 0) -> list[Plot]:
    """Return the chart of the points, and that of their ranges.

    The first `baseline_count` points are marked as the baseline, if any point follows them.
    """
    limits = chart.limits
    is_individual = limits.subgroup_size == 1
    x_label = "part" if is_individual else f"subgroup of {limits.subgroup_size}"
    divider = [Line("end of baseline", baseline_count + 0.5, "centre")]
    divider *= 0 < baseline_count < len(chart.points)
    range_name = ("moving range" if is_individual else "range") + " of logs" * limits.logarithmic
    return [
        _create_sequence_plot(
            f"{name}: {'individuals' if is_individual else 'subgroup means'}",
            x_label,
            chart.points,
            chart.flagged_indices,
            _create_lines("control", LCL=limits.lower, UCL=limits.upper)
            + _create_lines("centre", CL=limits.centre),
            divider,
        ),
        _create_sequence_plot(
            f"{name}: {range_name}",
            x_label,
            chart.ranges,
            chart.range_violations,
            _create_lines("control", LCL=limits.range_lower or None, UCL=limits.range_upper)
            + _create_lines("centre", CL=limits.range_centre),
            divider,
        ),
    ]


def create_histogram(values: ArrayLike, capability: Capability, name: str) -> Plot:
    """Return the values' histogram with the specification limits."""
    counts, edges = np.histogram(
        np.asarray(values, np.float64), min(int(capability.value_count**0.5) + 2, 40)
    )
    bars = [
        Bar(left, right, 0, count)
        for left, right, count in zip(edges[:-1], edges[1:], counts.tolist(), strict=True)
    ]
    lines = _create_lines("limit", LSL=capability.minimum, USL=capability.maximum)
    return Plot("Parts by value", name, bars=bars, vertical_lines=lines)


def create_gauge_rr_plots(
    study: GaugeRR, values: Sequence[float], parts: Sequence[Hashable]
) -> list[Plot]:
    """Return the components of variation, and the readings by part."""
    components = {
        "gauge R&R": study.grr_std,
        "repeatability": study.repeatability_std,
        "reproducibility": study.reproducibility_std,
        "part": study.part_std,
    }
    percents = {
        name: 100 * std / study.total_std for name, std in components.items() if std is not None
    }
    indices = {part: index for index, part in enumerate(dict.fromkeys(parts))}
    if len(indices) > 12 or max(len(str(part)) for part in indices) * len(indices) > 48:
        numbers = range(1, len(indices) + 1, len(indices) // 13 + 1)
        x_ticks, x_label = {float(n): str(n) for n in numbers}, "part, in the order listed"
    else:
        x_ticks, x_label = {index + 1.0: str(part) for part, index in indices.items()}, "part"
    return [
        Plot(
            "Percent of total variation",
            "",
            bars=[Bar(x - 0.35, x + 0.35, 0, y) for x, y in enumerate(percents.values())],
            horizontal_lines=[Line("10%", 10, "centre"), Line("30%", 30, "limit")],
            x_ticks=dict(enumerate(percents)),
        ),
        Plot(
            "Readings by part",
            x_label,
            points=[(indices[part] + 1, value) for part, value in zip(parts, values, strict=True)],
            x_ticks=x_ticks,
        ),
    ]


def create_type1_plot(study: Type1Study, values: ArrayLike) -> Plot:
    """Return the readings in order, with the band that the gauge may use."""
    margin = study.tolerance_fraction * study.tolerance / 2
    lines = _create_lines("limit", min=study.reference - margin, max=study.reference + margin)
    lines += _create_lines("centre", ref=study.reference)
    return _create_sequence_plot("Readings of the reference part", "reading", values, [], lines)


def create_linearity_plot(
    linearity: Linearity, values: Sequence[float], references: Sequence[float]
) -> Plot:
    """Return each reading's bias over its reference, with the fitted line."""
    points = [(x, value - x) for value, x in zip(values, references, strict=True)]
    ends = min(references), max(references)
    return Plot(
        "Bias against the reference",
        "reference value",
        points=points[:: len(points) // 1000 + 1],
        path=[(x, linearity.intercept + linearity.slope * x) for x in ends],
        horizontal_lines=[Line("no bias", 0, "centre")],
    )


def _create_lines(style: str, **positions: float | None) -> list[Line]:
    return [
        Line(f"{label} {position:.{5 if abs(position) >= 10 else 4}g}", position, style)
        for label, position in positions.items()
        if position is not None
    ]


def _create_sequence_plot(
    title: str,
    x_label: str,
    values: ArrayLike,
    flagged_indices: Sequence[int],
    horizontal_lines: Sequence[Line],
    vertical_lines: Sequence[Line] = (),
) -> Plot:
    """A long sequence is drawn as each bin's span and mean, so that no extreme is hidden."""
    array = np.asarray(values, np.float64)
    indices = np.flatnonzero(~np.isnan(array))
    step = len(flagged_indices) // _MAX_FLAG_COUNT + 1 if len(indices) > MAX_DRAWN_POINTS else 1
    flagged = [(index + 1, float(array[index])) for index in flagged_indices[::step]]
    if len(indices) <= MAX_DRAWN_POINTS:
        points = [(index + 1, float(array[index])) for index in indices.tolist()]
        return Plot(title, x_label, points, flagged, points, (), horizontal_lines, vertical_lines)
    bins = np.array_split(indices, _BIN_COUNT)
    bars = [Bar(b[0] + 0.5, b[-1] + 1.5, array[b].min(), array[b].max()) for b in bins]
    path = [(float(b.mean() + 1), float(array[b].mean())) for b in bins]
    x_label = f"{x_label} (span and mean of every {len(bins[-1]):,})"
    x_label += f"; 1 in {step:,} violations is marked" * (step > 1)
    return Plot(title, x_label, (), flagged, path, bars, horizontal_lines, vertical_lines)
