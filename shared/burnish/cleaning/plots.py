"""The plot of cleaning trials and chosen parameters."""

from collections.abc import Sequence
from pathlib import Path

from burnish.cleaning.looks import MAX_TINT_FRACTION
from burnish.cleaning.parameters import PassParameters
from burnish.cleaning.trials import Trial
from burnish.plots import LEGEND_BELOW, create_figure

_STYLES = {
    "clean": ("o", "tab:green"),
    "rust left": ("s", "tab:brown"),
    "damaged": ("x", "tab:blue"),
}


def plot_trials(
    path: Path, trials: Sequence[Trial], max_rust_fraction: float, chosen: Sequence[PassParameters]
) -> None:
    """Plot each trial's outcome, and the `chosen` parameters, by pulse energy and area rate."""

    def classify_outcome(trial: Trial) -> str:
        if trial.tinted[1] > MAX_TINT_FRACTION:
            return "damaged"
        return "rust left" if trial.rust_after[1] > max_rust_fraction else "clean"

    with create_figure(path, (7, 5)) as figure:
        axes = figure.subplots()
        for outcome, (marker, colour) in _STYLES.items():
            selected = [trial.settings for trial in trials if classify_outcome(trial) == outcome]
            axes.plot(*_to_coordinates(selected), marker, color=colour, label=outcome)
        axes.plot(*_to_coordinates(chosen), "*", color="black", markersize=14, label="chosen")
        axes.set(xlabel="pulse energy (mJ)", ylabel="speed × spacing (mm²/s)")
        figure.legend(**LEGEND_BELOW)


def _to_coordinates(rows: Sequence[PassParameters]) -> tuple[list[float], list[float]]:
    return [row.energy_mj for row in rows], [row.rate_mm2_s for row in rows]
