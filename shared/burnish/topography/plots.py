"""Plots of measured profiles and maps."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes

from burnish.plots import create_figure
from burnish.topography.result import Stages, TopographyResult

MAX_PLOT_COUNT = 8
_MAX_IMAGE_SIDE = 1024
_TITLE_PARAMETERS = {
    "profile": ("ra_um", "rq_um", "rz_um", "rt_um"),
    "surface": ("sa_um", "sq_um", "sz_um"),
}


def plot_topographies(path: Path, results: Sequence[tuple[str, TopographyResult]]) -> None:
    """Save each named result's levelled heights beside its roughness, with the conditions."""
    with create_figure(path, (11, 3.8 * len(results))) as figure:
        rows = figure.subfigures(len(results), squeeze=False)[:, 0]
        for row, (name, result) in zip(rows, results, strict=True):
            if not result.stages:
                row.suptitle(Path(name).name)
                row.text(0.5, 0.5, fill(f"Refused. {result.refused}", 100), ha="center")
                continue
            values = ", ".join(
                f"{key[:2].title()} {getattr(result, key):.4g} µm"
                for key in _TITLE_PARAMETERS[result.kind]
            )
            row.suptitle(f"{Path(name).name}: {values}\n{result.format_conditions()}", size=10)
            draw = _draw_profile if result.kind == "profile" else _draw_surface
            panel_count = 2 if result.filtered_by == "burnish" else 1
            draw(list(row.subplots(1, panel_count, squeeze=False)[0]), result, result.stages)


def _draw_profile(panels: list[Axes], result: TopographyResult, stages: Stages) -> None:
    primary_um, roughness_um = stages.primary.heights_um, stages.roughness_um
    start_mm, length_mm = result.start_mm or 0, result.length_mm or 0
    indices = np.arange(len(primary_um)) - stages.evaluated.start
    positions_mm = start_mm + indices * stages.primary.step_x_um / 1000
    if len(panels) > 1:
        panels[0].plot(positions_mm, primary_um, linewidth=0.5, label="Primary profile")
        panels[0].plot(positions_mm, primary_um - roughness_um, label="Mean line")
        panels[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    axes = panels[-1]
    axes.plot(positions_mm, roughness_um, color="0.75", linewidth=0.5)
    axes.plot(positions_mm[stages.evaluated], roughness_um[stages.evaluated], linewidth=0.5)
    axes.axhline(0, color="0.3", linewidth=0.5)
    for bound_mm in np.linspace(start_mm, start_mm + length_mm, (result.section_count or 1) + 1):
        axes.axvline(bound_mm, color="0.3", linewidth=0.5, linestyle=":")
    axes.set_title("Evaluated profile, in sections", size=9)
    for axes in panels:
        axes.set(xlabel=f"{result.direction} (mm)", ylabel="Height (µm)")


def _draw_surface(panels: list[Axes], result: TopographyResult, stages: Stages) -> None:
    maps = {"Levelled surface": stages.primary.heights_um, "Roughness": stages.roughness_um}
    extent = 0, result.length_mm or 0, result.width_mm or 0, 0
    for axes, (title, heights_um) in zip(panels, maps.items(), strict=False):
        stride = max(heights_um.shape) // _MAX_IMAGE_SIDE or 1
        sampled = heights_um[::stride, ::stride]
        low, high = np.nanpercentile(sampled, [0.5, 99.5])
        image = axes.imshow(sampled, extent=extent, vmin=low, vmax=high)
        axes.set(xlabel="x (mm)", ylabel="y (mm)")
        axes.set_title(title, size=9)
        axes.figure.colorbar(image, axes.inset_axes((1.03, 0, 0.04, 1)), label="Height (µm)")
