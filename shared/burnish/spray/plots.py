"""Plots of the process window and of cross-validation scores."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from burnish.plots import create_figure, create_plot_grid
from burnish.spray.process_window import Axis, ProcessWindow

if TYPE_CHECKING:
    from burnish.spray.evaluation import Score


def plot_window(
    window: ProcessWindow, path: Path, marker_label: str, min_probability: float
) -> None:
    """Plot each target with its limits, and the conformance probability, to a PNG at `path`.

    A star marks `window.around`, which the title calls `marker_label`.
    """
    panels = [(name, grid, window.limits.get(name, ())) for name, grid in window.predicted.items()]
    if window.chance is not None:
        panels.append(("conformance probability (%)", 100 * window.chance, ()))
    with create_figure(path) as figure:
        all_axes = create_plot_grid(figure, len(panels), 3, (4.2, 4.0))
        for index, (name, grid, limits) in enumerate(panels):
            axes = all_axes[index]
            axes.set_title(name)
            lines = [limit for limit in limits if limit is not None]
            if index < len(window.predicted):
                _draw_panel(axes, window, grid, lines, cmap="cividis")
            else:
                _draw_panel(
                    axes, window, grid, [100 * min_probability], cmap="Greens", vmin=0, vmax=100
                )
        settings = ", ".join(
            f"{name} {value if isinstance(value, str) else format(value, 'g')}"
            for name, value in window.around.items()
        )
        figure.suptitle(
            textwrap.fill(
                f"Process window through {marker_label}: {settings}", 50 * min(len(panels), 3)
            )
        )


def plot_scores(scores: Sequence[Score], path: Path) -> None:
    """Plot every method's error on each target, and the first method's predictions."""
    targets = list(dict.fromkeys(score.target for score in scores))
    with create_figure(path, (9, 3.4 * len(targets))) as figure:
        for target, (bars, points) in zip(
            targets, figure.subplots(len(targets), 2, squeeze=False), strict=True
        ):
            target_scores = [score for score in scores if score.target == target]
            colours = [
                "grey" if score.coverage_percent is None else "tab:blue" for score in target_scores
            ]
            errors = [score.errors.mae for score in target_scores]
            container = bars.barh([score.method for score in target_scores], errors, color=colours)
            bars.bar_label(container, fmt="%.3g", padding=2)
            if baseline := target_scores[0].baseline:
                bars.axvline(baseline.errors.mae, color="tab:red", label="predicting the mean")
                bars.legend(loc="lower right", bbox_to_anchor=(1, 1), fontsize=7, frameon=False)
            bars.invert_yaxis()
            bars.margins(x=0.12)
            bars.set(title=target, xlabel="mean absolute error at held-out settings")
            points.scatter(target_scores[0].truth, target_scores[0].predicted, s=8, alpha=0.6)
            points.axline((target_scores[0].truth[0],) * 2, slope=1, color="black", linewidth=0.8)
            points.set(title=target_scores[0].method, xlabel="measured", ylabel="predicted")


def _draw_panel(
    axes: Axes, window: ProcessWindow, grid: Any, lines: list[float], **colours: Any
) -> None:
    x, y = window.x, window.y
    marker = [axis.input.encode_value(window.around[axis.input.name]) for axis in (x, y) if axis]
    if y is None or y.input.categories:
        for row, name in zip(grid, y.values if y else [""], strict=True):
            axes.plot(x.codes, row, "o" if x.input.categories else "-", label=f" {name}")
        if y:
            axes.legend(title=y.input.name)
        marker = [
            marker[0],
            float(np.interp(marker[0], x.codes, grid[round(marker[1]) if y else 0])),
        ]
        for line in lines:
            axes.axhline(line, color="tab:red")
    else:
        axes.figure.colorbar(axes.pcolormesh(x.codes, y.codes, grid, **colours))
        crossed = [line for line in lines if (grid < line).any() and (grid > line).any()]
        if crossed and not x.input.categories:
            contours = axes.contour(x.codes, y.codes, grid, crossed, colors="tab:red")
            for label in contours.clabel(fmt="%g"):
                label.set_bbox({"facecolor": "white", "edgecolor": "none", "pad": 1})
        _label_axis(axes.yaxis, y)
    _label_axis(axes.xaxis, x)
    axes.plot(*marker, "*", markersize=14, color="white", markeredgecolor="black", clip_on=False)


def _label_axis(plot_axis: Any, axis: Axis) -> None:
    plot_axis.set_label_text(axis.input.name)
    if axis.input.categories:
        plot_axis.set_ticks(axis.codes, axis.input.categories)
