"""The `--plot` of a calibration and of a check."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from burnish.calibration.measurement import CheckResult
from burnish.calibration.record import StationCalibration
from burnish.files.images import Image, eight_bit
from burnish.plots import create_figure


def draw_calibration(path: Path, calibration: StationCalibration) -> None:
    """Draw the flat field and each channel's tone curve."""
    with create_figure(path, (9, 3.8)) as figure:
        flat_field, tone = figure.subplots(1, 2, width_ratios=(3, 2))
        figure.suptitle(
            f"{calibration.camera}: {1000 * calibration.mm_per_px:.4g} µm/px, "
            f"blur {calibration.blur_px:.2f} px, sharpening {calibration.sharpening:.0%}"
        )
        width, height = calibration.size_px
        gain = flat_field.imshow(calibration.flat_field, extent=(0, width, height, 0))
        figure.colorbar(gain, label="linear gain")
        flat_field.set(title=f"Flat field: {calibration.vignetting:.0%} vignetting", xlabel="px")
        reflectance = np.linspace(0, 1, 200)
        response = (reflectance / calibration.grey_reflectance) ** calibration.gamma
        colours = ("tab:blue", "tab:green", "tab:red") if calibration.colour else ("black",)
        for colour, level in zip(colours, calibration.grey_bgr, strict=False):
            tone.plot(reflectance, np.minimum(level * response, 1), color=colour)
            tone.plot(calibration.grey_reflectance, level, "o", color=colour)
        tone.set(title=f"Tone curve: gamma {calibration.gamma:.2f}", ylim=(0, 1.02))
        tone.set(xlabel="reflectance (dot: grey card)", ylabel="pixel value / full scale")


def draw_check(path: Path, target: Image, result: CheckResult) -> None:
    """Draw the image of the target, and each change against its limit."""
    with create_figure(path, (9, 3.8)) as figure:
        view, bars = figure.subplots(1, 2)
        figure.suptitle(f"Station check {'failed' if result.failure else 'passed'}")
        view.imshow(np.atleast_3d(eight_bit(target))[..., ::-1], "gray", vmin=0, vmax=255)
        view.set_axis_off()
        if result.failure and not result.changes:
            bars.text(0, 0.5, result.failure.message, wrap=True, va="center")
            bars.set_axis_off()
        else:
            _draw_changes(bars, result)


def _draw_changes(axes: Axes, result: CheckResult) -> None:
    changes = result.changes[::-1]
    axes.axvspan(-1, 1, color="0.92")
    axes.barh(
        [f"{change.quantity} {change.value:+.1%}" for change in changes],
        [change.value / change.limit for change in changes],
        color=["tab:red" if change.exceeds_limit else "tab:green" for change in changes],
    )
    axes.set(xlim=(-3, 3), xlabel="change / limit (grey: allowed)")
