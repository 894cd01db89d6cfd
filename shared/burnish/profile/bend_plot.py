"""The plan view of a bend, for checking a recipe before the gantry moves."""

from pathlib import Path

import numpy as np

from burnish.plots import create_figure
from burnish.profile.bend import Bend


def plot_bend(path: Path, bend: Bend, diameter_mm: float) -> None:
    """Save a PNG of the centre line, with a laser line `diameter_mm` long at each section."""
    x, y = np.array([(position.x_mm, position.y_mm) for position in bend.list_scan_positions()]).T
    line_angle, half_widths = np.radians(bend.line_deg), np.array([[-0.5], [0.5]]) * diameter_mm
    with create_figure(path, (6, 6)) as figure:
        axes = figure.subplots()
        axes.plot(
            x + half_widths * np.cos(line_angle),
            y + half_widths * np.sin(line_angle),
            color="tab:red",
            lw=0.8,
        )
        axes.plot(x, y, ".-", color="black", lw=0.8)
        axes.annotate(" start", (x[0], y[0]), va="top")
        axes.set(xlabel="gantry x (mm)", ylabel="gantry y (mm)", title=f"{len(x)} sections")
        axes.set_aspect("equal", "datalim")
