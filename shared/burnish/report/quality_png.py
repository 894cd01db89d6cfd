"""Draws quality charts for `--plot`."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes

from burnish.plots import create_figure, create_plot_grid
from burnish.report.quality_plots import Plot

_COLOURS = {"limit": "#c22f2f", "control": "#a86400", "centre": "#5b6675", "data": "#174e8c"}


def draw_plots(path: Path, plots: Sequence[Plot], title: str) -> None:
    """Write `plots`, one above the other, to the PNG file `path`."""
    with create_figure(path) as figure:
        figure.suptitle(title)
        for axes, plot in zip(create_plot_grid(figure, len(plots), 1, (9, 3)), plots, strict=True):
            _draw_plot(axes, plot)


def _draw_plot(axes: Axes, plot: Plot) -> None:
    axes.set(title=plot.title, xlabel=plot.x_label)
    for left, right, bottom, top in plot.bars:
        axes.bar(left, top - bottom, right - left, bottom, align="edge", color="#a9c3e2")
    for marks, style, colour in (
        (plot.path, "-", "data"),
        (plot.points, ".", "data"),
        (plot.flagged, "D", "limit"),
    ):
        axes.plot(*zip(*marks, strict=True), *[style] * bool(marks), color=_COLOURS[colour], lw=0.8)
    for label, position, style in plot.horizontal_lines:
        axes.axhline(position, color=_COLOURS[style], linestyle="--", linewidth=1)
        axes.text(1.005, position, label, va="center", transform=axes.get_yaxis_transform())
    for label, position, style in plot.vertical_lines:
        axes.axvline(position, color=_COLOURS[style], linestyle="--", linewidth=1)
        axes.text(position, 0.95, f" {label}", transform=axes.get_xaxis_transform())
    if plot.x_ticks:
        axes.set_xticks(list(plot.x_ticks), list(plot.x_ticks.values()))
