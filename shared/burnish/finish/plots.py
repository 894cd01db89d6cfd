"""Plots of a finish evaluation: the confusion matrix and the feature ranking."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from burnish.finish.glcm_select import THRESHOLDS, get_tile_features
from burnish.finish.ranking import compute_discriminant_powers, select_common_features
from burnish.finish.training import Evaluation
from burnish.plots import create_figure

_MAX_PLOTTED_FEATURES = 21


def plot_evaluations(path: Path, evaluations: Sequence[Evaluation]) -> None:
    """Save a figure to `path`, with a confusion matrix and a feature ranking per evaluation."""
    height = max(5.2, 0.3 * len(evaluations[0].examples.labels))
    with create_figure(path, (height + 7.5, height * len(evaluations))) as figure:
        rows = figure.subplots(len(evaluations), 2, squeeze=False, width_ratios=[height, 5])
        for (left, right), evaluation in zip(rows, evaluations, strict=True):
            _plot_confusion(left, evaluation)
            _plot_ranking(right, evaluation)


def _plot_confusion(axes: Axes, evaluation: Evaluation) -> None:
    counts, labels = (
        evaluation.compute_confusion(),
        [label[:30] for label in evaluation.examples.labels],
    )
    fractions = counts / counts.sum(axis=1, keepdims=True)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(counts):
        colour = "white" if fractions[row, column] > 0.55 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(labels) + 1), [*labels, "(refused)"], rotation=35, ha="right")
    axes.set_yticks(range(len(labels)), labels)
    accuracy = evaluation.compute_metrics()["accuracy_percent"]
    title = f"{evaluation.method}: {accuracy:.1f}% accuracy on held-out specimens"
    axes.set(xlabel="Predicted finish", ylabel="True finish", title=title)


def _plot_ranking(axes: Axes, evaluation: Evaluation) -> None:
    examples = evaluation.examples
    if evaluation.method == "glcm-select":
        names, tiles = get_tile_features(examples.originals)
        powers = compute_discriminant_powers(
            np.concatenate(tiles), examples.classes.repeat(tiles.shape[1])
        )
        selected = select_common_features(powers, THRESHOLDS[0])
        names = [f"{name} *" if index in selected else name for index, name in enumerate(names)]
        title = f"Feature ranking (* the common set at threshold {THRESHOLDS[0]:g})"
    else:
        names = [name for name in examples.originals.names if not name.startswith("picture.")]
        powers = compute_discriminant_powers(
            examples.originals.get_columns(names), examples.classes
        )
        title = f"Feature ranking (the best {_MAX_PLOTTED_FEATURES} of {len(names)})"
    fractions = {criterion: 100 * power / (power.sum() or 1) for criterion, power in powers.items()}
    top_indices = np.argsort(-np.sum(list(fractions.values()), axis=0))[:_MAX_PLOTTED_FEATURES]
    for offset, (criterion, fraction) in zip((-0.27, 0, 0.27), fractions.items(), strict=True):
        axes.barh(
            np.arange(len(top_indices)) + offset, fraction[top_indices], 0.27, label=criterion
        )
    axes.set_yticks(range(len(top_indices)), [names[index] for index in top_indices])
    axes.set(xlabel="Fraction of total discriminant power (%)", ylim=(len(top_indices) - 0.4, -0.6))
    axes.set_title(title)
    axes.legend(frameon=False, loc="lower right")
