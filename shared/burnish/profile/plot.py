"""Plots of cleaned profiles."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from burnish.plots import create_figure
from burnish.profile.conic import project_points
from burnish.profile.reading import Profile
from burnish.profile.section import CrossSection, Measurement
from burnish.profile.settings import TubeSettings
from burnish.rounding import format_estimate, format_numbers

_SURFACE_COLOUR, _OUTLIER_COLOUR, _FIT_COLOUR = "tab:blue", "tab:orange", "black"


def plot_profiles(
    path: Path, cleaned: Sequence[tuple[str, Profile, CrossSection]], settings: TubeSettings
) -> None:
    """Save a PNG of the worst profile, its fit and its residuals.

    `cleaned` holds (name, profile, section) tuples. If several were measured, a further panel shows
    the limited quantity of each.
    """
    name, profile, section = max(cleaned, key=lambda entry: _get_severity(*entry[1:]))
    measured = [(index, e[2].measurement) for index, e in enumerate(cleaned) if e[2].measurement]
    panels = [["overview", "detail"], ["residuals", "residuals"]] if measured else [["overview"]]
    panels += [["series", "series"]] * (len(measured) > 1)
    with create_figure(path, (10, 3 + 2 * len(panels))) as figure:
        axes = figure.subplot_mosaic(panels, height_ratios=[2, 1, 1][: len(panels)])  # type: ignore[arg-type]
        figure.suptitle(
            f"{name}\n{_format_summary(profile, section, settings)}\n{section.pass_blocked or ''}",
            wrap=True,
        )
        _plot_points(axes["overview"], profile, section)
        axes["overview"].legend(markerscale=3)
        if measurement := section.measurement:
            _plot_detail(axes["detail"], profile, section, measurement)
            _plot_residuals(axes["residuals"], profile, section, measurement)
        if len(measured) > 1:
            _plot_series(axes["series"], measured, settings)


def _get_severity(profile: Profile, section: CrossSection) -> tuple[float, float]:
    measurement = section.measurement
    if measurement:
        return measurement.ovality, measurement.rms_mm
    return -1, -1 if section.refused else _count_removed(profile, section)[0]


def _count_removed(profile: Profile, section: CrossSection) -> tuple[int, int]:
    """Return the counts of removed points and of valid points. Missing points are in neither."""
    is_valid = np.isfinite(profile.x_mm + profile.z_mm)
    return int((is_valid & ~section.surface_mask).sum()), int(is_valid.sum())


def _format_summary(profile: Profile, section: CrossSection, settings: TubeSettings) -> str:
    if not (measurement := section.measurement):
        return section.refused or "{} of {} points removed".format(
            *_count_removed(profile, section)
        )
    ellipse = measurement.ellipse
    nominal, tolerance = settings.nominal_mm, settings.tolerance_mm
    limits_mm = (nominal - tolerance, nominal + tolerance) if nominal and tolerance else ()
    if not measurement.ellipticity.high:
        diameter = format_estimate(
            (ellipse.major_mm, *measurement.major_mm), limits_mm, "mm", 3, "f"
        )
        return f"diameter {diameter}: {section.verdict}"
    major, minor = format_numbers((ellipse.major_mm, ellipse.minor_mm), limits_mm, 3, "f")
    ellipticity, ovality = (
        format_estimate([100 * number for number in estimate], [limit and 100 * limit], "%", 2, "f")
        for estimate, limit in (
            ((ellipse.ellipticity, *measurement.ellipticity), settings.max_ellipticity),
            ((measurement.ovality, *measurement.ovality_interval), settings.max_ovality),
        )
    )
    return f"{major} × {minor} mm, ellipticity {ellipticity}, ovality {ovality}: {section.verdict}"


def _plot_points(axes: Axes, profile: Profile, section: CrossSection) -> None:
    for mask, colour, label in (
        (~section.surface_mask, _OUTLIER_COLOUR, "removed"),
        (section.surface_mask, _SURFACE_COLOUR, "surface"),
    ):
        axes.plot(profile.x_mm[mask], profile.z_mm[mask], ".", ms=3, color=colour, label=label)
    axes.set(xlabel="x", ylabel="z")


def _plot_detail(
    axes: Axes, profile: Profile, section: CrossSection, measurement: Measurement
) -> None:
    ellipse, half_width = (
        measurement.ellipse,
        0.6 * measurement.ellipse.major_mm + measurement.bulge_mm,
    )
    _plot_points(axes, profile, section)
    axes.plot(*ellipse.sample_outline(), color=_FIT_COLOUR, lw=0.6)
    axes.plot(ellipse.centre_x_mm, ellipse.centre_z_mm, "+", color=_FIT_COLOUR)
    axes.set(xlabel="x (mm)", ylabel="z (mm)", aspect="equal")
    axes.set_xlim(ellipse.centre_x_mm - half_width, ellipse.centre_x_mm + half_width)
    axes.set_ylim(ellipse.centre_z_mm - half_width, ellipse.centre_z_mm + half_width)


def _plot_residuals(
    axes: Axes, profile: Profile, section: CrossSection, measurement: Measurement
) -> None:
    x, z = np.array(profile.x_mm), np.array(profile.z_mm)
    residuals_um = 1000 * project_points(x, z, measurement.ellipse.to_conic())[0]
    limit_um = 1000 * max(
        10 * measurement.rms_mm, 1.2 * measurement.dent_mm, 1.2 * measurement.bulge_mm, 1e-3
    )
    _plot_points(
        axes, Profile(x, np.where(np.abs(residuals_um) < limit_um, residuals_um, np.nan)), section
    )
    axes.axhline(0, color=_FIT_COLOUR, lw=0.6)
    axes.set(xlabel="x (mm)", ylabel="residual (µm)", ylim=(-limit_um, limit_um))


def _plot_series(
    axes: Axes, measured: Sequence[tuple[int, Measurement]], settings: TubeSettings
) -> None:
    indices, limit = (
        [index for index, _ in measured],
        settings.max_ovality or settings.max_ellipticity,
    )
    if settings.shape == "circle":
        values = np.array([(m.ellipse.major_mm, *m.major_mm) for _, m in measured])
        axes.set_ylabel("diameter (mm)")
    elif settings.max_ovality:
        values = 100 * np.array([(m.ovality, *m.ovality_interval) for _, m in measured])
        axes.set_ylabel("ovality (%)")
    else:
        values = 100 * np.array([(m.ellipse.ellipticity, *m.ellipticity) for _, m in measured])
        axes.set_ylabel("ellipticity (%)")
    axes.vlines(indices, values[:, 1], values[:, 2], color=_SURFACE_COLOUR, alpha=0.4)
    axes.plot(indices, values[:, 0], ".", color=_SURFACE_COLOUR)
    axes.set_xlabel("profile")
    axes.locator_params("x", integer=True)
    if limit:
        axes.axhline(100 * limit, color="tab:red", lw=0.8)
    # Limit the axis, so that one wide interval does not compress the others.
    if axes.get_ylim()[1] > (top := 3 * max(values[:, 0].max(), 100 * (limit or 0.01))):
        axes.set_ylim(0, top)
