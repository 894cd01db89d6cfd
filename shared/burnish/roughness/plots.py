"""Plots of roughness evaluations and Ra maps."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from burnish.files.images import read_image, to_eight_bit_grey
from burnish.plots import create_figure, create_plot_grid
from burnish.roughness.model import Estimate

if TYPE_CHECKING:
    from burnish.roughness.training import Evaluation

MAX_PANEL_COUNT = 24
_PANEL_INCHES = 4.2


def plot_evaluations(path: Path, evaluations: Mapping[str, Evaluation]) -> None:
    """Save predicted against measured Ra to `path`, with intervals, one panel per evaluation."""
    with create_figure(path) as figure:
        panels = _create_panels(figure, len(evaluations), _PANEL_INCHES)
        for axes, (title, evaluation) in zip(panels, evaluations.items(), strict=False):
            parameter = evaluation.labels.measurand.parameter
            true, predicted = evaluation.ra_um, evaluation.predicted_um
            low, high = (
                predicted / evaluation.interval_ratios,
                predicted * evaluation.interval_ratios,
            )
            span = np.array([true.min() / 1.6, true.max() * 1.6])
            axes.fill_between(span, 0.9 * span, 1.1 * span, color="0.88", label="within 10%")
            covered = (low <= true) & (true <= high)
            for mask, colour, label in [(covered, "C0", "covers"), (~covered, "C3", "misses")]:
                axes.vlines(true[mask], low[mask], high[mask], colour, alpha=0.3)
                axes.scatter(true[mask], predicted[mask], 12, colour, label=f"interval {label}")
            axes.set(xscale="log", yscale="log", xlim=span, ylim=span, aspect="equal")
            axes.set(
                xlabel=f"Measured {parameter} (µm)",
                ylabel=f"Out-of-fold predicted {parameter} (µm)",
            )
            for axis in axes.xaxis, axes.yaxis:
                axis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
                axis.set_major_formatter(FormatStrFormatter("%g"))
                axis.set_minor_formatter(NullFormatter())
            axes.set_title(f"{title}\nmean error {evaluation.metrics['mape_percent']:.1f}%")
            axes.legend(frameon=False, loc="upper left")


def plot_maps(path: Path, estimates: Sequence[tuple[str, Estimate]]) -> None:
    """Save each image file of `estimates` with its Ra map overlaid, on one colour scale.

    The scale also spans the intervals, so that noise does not appear as a pattern.
    """
    plotted = [estimate for _, estimate in estimates[:MAX_PANEL_COUNT] if estimate.map_um]
    span = np.array([[*np.ravel(e.map_um or []), e.low_um, e.high_um] for e in plotted], float)
    with create_figure(path) as figure:
        panels, overlay = _create_panels(figure, len(estimates), 0.85 * _PANEL_INCHES), None
        for axes, (file, estimate) in zip(panels, estimates, strict=False):
            image = to_eight_bit_grey(read_image(file))
            height, width = image.shape
            size = (
                math.ceil(512 * width / max(image.shape)),
                math.ceil(512 * height / max(image.shape)),
            )
            extent = (0, width, height, 0)
            small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
            axes.imshow(small, "gray", vmin=0, vmax=255, extent=extent)
            axes.set_axis_off()
            if estimate.map_um is None:
                reason = str(estimate.refused).replace(":", ".").partition(".")[0]
                refusal = textwrap.fill(f"Refused. {reason}", 45)
                axes.set_title(f"{Path(file).name}\n{refusal}", color="C3")
                continue
            ra_um = np.array(estimate.map_um)
            overlay = axes.imshow(ra_um, alpha=0.5, extent=extent)
            overlay.set_clim(span.min(), span.max())
            separator, font_size = (" to ", 8) if width > 1.2 * height else ("–", 6)
            rotation_deg = 90 if height > 1.5 * width else 0
            for (row, column), value in np.ndenumerate(ra_um):
                x, y = (column + 0.5) * width / len(ra_um), (row + 0.5) * height / len(ra_um)
                box = {"color": "white", "alpha": 0.8, "pad": 1}
                text = f"{value:.3g}"
                if (lows := estimate.map_low_um) and (highs := estimate.map_high_um):
                    text += f"\n{lows[row][column]:.3g}{separator}{highs[row][column]:.3g}"
                axes.text(
                    x,
                    y,
                    text,
                    ha="center",
                    va="center",
                    bbox=box,
                    size=font_size,
                    rotation=rotation_deg,
                )
            axes.set_title(
                f"{Path(file).name}\n{estimate.parameter} {estimate.value_um:.3g} µm "
                f"({estimate.low_um:.3g} to {estimate.high_um:.3g})"
            )
        if overlay:
            figure.colorbar(
                overlay, ax=panels, label=f"{estimates[0][1].parameter} (µm)", shrink=0.7
            )


def _create_panels(figure: Figure, requested_count: int, height_inches: float) -> list[Axes]:
    count = min(requested_count, MAX_PANEL_COUNT)
    if requested_count > count:
        figure.suptitle(f"The first {count} of {requested_count}")
    return create_plot_grid(figure, count, 4, (_PANEL_INCHES + 0.15, height_inches))
