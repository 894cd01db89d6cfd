"""Plots of located spots."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import cv2
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Ellipse

from burnish.files.images import Image
from burnish.plots import create_figure, create_plot_grid
from burnish.spot.frame import Frame
from burnish.spot.result import Refusal, Spot


def plot_spots(path: Path, results: Sequence[tuple[str, Image, Spot | Refusal]]) -> None:
    """Save a PNG of each (name, image, result), beside its enlarged spot or its refusal."""
    with create_figure(path) as figure:
        panels = iter(create_plot_grid(figure, 2 * len(results), 4, (4, 3.6)))
        for name, image, result in results:
            overview, detail = next(panels), next(panels)
            overview.set_title(name[-45:])
            _draw_frame(overview, image, result)
            if isinstance(result, Refusal):
                detail.set_axis_off()
                detail.text(0, 0.5, textwrap.fill(f"Refused. {result.reason}", 45), va="center")
                continue
            _draw_frame(detail, image, result)
            half_size = 0.9 * result.major_px
            detail.set_xlim(result.x_px - half_size, result.x_px + half_size)
            detail.set_ylim(result.y_px + half_size, result.y_px - half_size)
            flags = [
                "complete" if result.complete else "truncated",
                *["saturated"] * result.saturated,
            ]
            detail.set_title(
                f"({result.x_px:.2f}, {result.y_px:.2f}) ± {result.uncertainty_px:.2g} px, "
                + ", ".join(flags)
            )
            detail.legend(loc="lower right", fontsize=7)


def _draw_frame(axes: Axes, image: Image, result: Spot | Refusal) -> None:
    pixels = Frame(image).pixels
    darkest, brightest, _, _ = cv2.minMaxLoc(cv2.medianBlur(pixels, 3))
    axes.imshow(pixels, cmap="magma", vmin=darkest, vmax=max(brightest, darkest + 1))
    if isinstance(result, Spot):
        centre = result.x_px, result.y_px
        sizes = result.major_px, result.minor_px
        axes.add_patch(Ellipse(centre, *sizes, angle=result.angle_deg, fill=False, color="c"))
        axes.add_patch(
            Circle(
                centre,
                result.uncertainty_px,
                fill=False,
                color="b",
                linestyle="--",
                label="uncertainty",
            )
        )
        axes.plot(*centre, "c+", markersize=10, label="centre")
        axes.plot(result.peak_x_px, result.peak_y_px, "gx", markersize=5, label="peak")
