"""Plots of rust masks."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from burnish.plots import create_figure, create_plot_grid

MAX_PANEL_COUNT = 12


def plot_masks(
    path: Path, panels: Sequence[tuple[str, NDArray[np.uint8], NDArray[np.bool_] | None]]
) -> None:
    """Plot each (title, downsampled BGR image, mask) of `panels`, with the mask outlined."""
    with create_figure(path) as figure:
        grid = create_plot_grid(figure, len(panels), math.ceil(math.sqrt(len(panels))), (4.2, 3.3))
        for axes, (title, small, mask) in zip(grid, panels, strict=True):
            axes.imshow(small[..., ::-1] if small.ndim == 3 else small, "gray", vmin=0, vmax=255)
            if mask is not None and mask.any():
                axes.contourf(mask, [0.5, 1.5], colors="cyan", alpha=0.08)
                axes.contour(mask, [0.5], colors="cyan", linewidths=0.6)
            axes.set_title(title, wrap=True)
            axes.set_axis_off()
