"""The plot of a cleaning job's motion plan and estimated time."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path as PlotPath
from shapely import orient_polygons
from shapely.geometry.base import BaseGeometry

from burnish.cleaning.cycle_time import CycleTime
from burnish.cleaning.regions import list_rings
from burnish.plots import LEGEND_BELOW, create_figure
from burnish_services.cell_types.cleaning.estimate import Estimate
from burnish_services.cell_types.cleaning.plan import Plan


def plot_plan(path: Path, plan: Plan, estimate: Estimate) -> None:
    """Plot the part within the travel, its strokes and images in detail, and the time split."""
    region, travel_mm = plan.region, plan.gantry.travel_mm
    with create_figure(path, (12, 6.5)) as figure:
        axes = figure.subplot_mosaic(
            [["travel", "part"], ["time", "time"]], width_ratios=(1, 2.6), height_ratios=(7, 1)
        )
        _fill_geometry(axes["travel"], region.material, color="tab:red")
        axes["travel"].set(xlim=(0, travel_mm[0]), ylim=(0, travel_mm[1]), title="Gantry travel")
        part = axes["part"]
        _fill_geometry(part, region.material, facecolor="0.85", edgecolor="0.3")
        _fill_geometry(part, region.required, color="#f6dcc8", linewidth=0, label="to clean")
        _fill_geometry(part, region.keep_out, fill=False, hatch="///", label="keep-out zone")
        _fill_geometry(part, plan.planner.unreachable, color="tab:purple", label="unreachable")
        dark_moves = np.reshape(estimate.lines, (-1, 2))[1:-1].reshape(-1, 2, 2)
        part.add_collection(
            LineCollection(list(dark_moves), colors="0.5", linewidths=0.4, label="dark travel")
        )
        label = "centre of the swath" if plan.cell.scan_head else "beam on"
        width = 1.5 if plan.cell.scan_head else 0.4
        part.add_collection(
            LineCollection(estimate.lines, colors="tab:red", linewidths=width, label=label)
        )
        for views, style, label in (
            (plan.group_by_view(plan.layout), "+", "image centre"),
            (plan.list_ra_views() if plan.recipe.ra_positions_mm else [], "s", "Ra"),
        ):
            if centres_mm := [centre_mm for centre_mm, _ in views]:
                part.plot(*np.transpose(centres_mm), style, markersize=5, label=label)
        part.set_title(f"{region.required.area:,.0f} mm² in {len(plan.layout)} tiles")
        part.autoscale_view()
        for name in ("travel", "part"):
            axes[name].set(aspect="equal", xlabel="x (mm)", ylabel="y (mm)")
        _plot_time_split(axes["time"], estimate.cycle)
        figure.legend(**{**LEGEND_BELOW, "ncols": 5})


def _plot_time_split(axes: Axes, cycle: CycleTime) -> None:
    start_s = 0.0
    for name, colour in ("beam", "tab:red"), ("travel", "0.5"), ("imaging", "tab:blue"):
        seconds = getattr(cycle, f"{name}_s")
        axes.barh(0, seconds, left=start_s, color=colour, label=f"{name}: {seconds:.0f} s")
        start_s += seconds
    axes.set(yticks=[], xlim=(0, start_s), xlabel=f"Estimated cycle time: {start_s:.0f} s")


def _fill_geometry(axes: Axes, geometry: BaseGeometry, **style: Any) -> None:
    if rings := list_rings(orient_polygons(geometry)):
        outline = PlotPath.make_compound_path(*(PlotPath(ring, closed=True) for ring in rings))
        axes.add_patch(PathPatch(outline, **style))
