"""Generated trials tables with meaningless headers, whose true settings are known."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.linalg import hadamard

from burnish.errors import BurnishError
from burnish.spray.planning import build_orthogonal_array
from burnish.spray.trials import read_trials

DESIGNS = (
    *("factorial", "coded factorial", "one coded factor", "L9", "L16", "two-level fraction"),
    *("Box-Behnken", "central composite", "random", "random on a grid", "sweep", "coded sweep"),
)
EXTRAS = (
    *("row number", "run order", "row number with gaps", "text id", "setting id"),
    *("repeat counter", "readings", "rounded readings", "reading statistics", "other outcome"),
)
DERIVED_EXTRAS = ("verdict", "window verdict", "grade", "rounded outcome", "S/N ratio")
BATCH_EXTRAS = ("batch number", "date")


@dataclass(frozen=True)
class GeneratedTable:
    columns: dict
    target: str
    settings: set
    extras: dict  # Column name to its entry in EXTRAS.


def make_design(name, rng):
    """Return the design's points in [-1, 1], of shape (n_settings, n_factors)."""
    factor_count = rng.integers(2, 5)
    if name in ("factorial", "coded factorial", "one coded factor"):
        levels = [3, *rng.integers(2, 5, min(factor_count, 3) - 1)]
        points = itertools.product(*(np.linspace(-1, 1, count) for count in levels))
    elif name == "L9":
        pairs = itertools.product(range(3), repeat=2)
        rows = [[a, b, (a + b) % 3, (a + 2 * b) % 3] for a, b in pairs]
        points = np.array(rows)[:, : max(3, factor_count)] - 1
    elif name == "L16":
        points = build_orthogonal_array(factor_count + 1) / 1.5 - 1
    elif name == "two-level fraction":
        points = hadamard(8)[:, [1, 2, 4, 7, 3, 5][: factor_count + 2]]
    elif name == "Box-Behnken":
        corners = list(itertools.product((-1, 1), repeat=2))
        points = [np.insert(entry, axis, 0) for axis in range(3) for entry in corners] + [
            [0] * 3
        ] * 3
    elif name == "central composite":
        corners = 0.6 * np.array(list(itertools.product((-1, 1), repeat=factor_count)))
        axes = np.eye(factor_count)
        points = np.vstack([corners, axes, -axes, np.zeros((4, factor_count))])
    elif name.startswith("random"):
        points = rng.uniform(-1, 1, (rng.integers(15, 60), factor_count + 1))
        if name == "random on a grid":
            steps = rng.integers(1, 6, factor_count + 1)
            points = (points * steps).round() / steps
    else:
        points = np.linspace(-1, 1, rng.integers(5, 13))[:, None]
    return np.array(list(points), float)


def generate_table(design, extras, seed):
    """Effects are 0.3 to 1 in size, with curvature and one interaction; noise is 0.05 to 0.4."""
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    points = make_design(design, rng)
    repeat_count = rng.integers(2, 5) if "repeat counter" in extras else rng.choice([1, 1, 2, 3])
    if "setting id" in extras:
        repeat_count = max(repeat_count, 2)
    setting_ids, repeats = np.indices((len(points), repeat_count)).reshape(2, -1)
    row_count, factor_count = len(repeats), points.shape[1]
    order = [np.arange(row_count), repeats.argsort(kind="stable"), rng.permutation(row_count)]
    order = order[rng.integers(3)]
    setting_ids, repeats = setting_ids[order], repeats[order]
    x = points[setting_ids]

    def draw_response():
        slopes = rng.uniform(0.3, 1, factor_count) * rng.choice([-1, 1], factor_count)
        curvature = x**2 @ rng.normal(0, 0.3, factor_count)
        noise = rng.normal(0, rng.uniform(0.05, 0.4), row_count)
        return 8 + x @ slopes + curvature + rng.normal(0, 0.3) * x[:, 0] * x[:, -1] + noise

    settings = []
    for index, values in enumerate(x.T):
        if design.startswith("coded") or (design == "one coded factor" and index == 0):
            settings.append(np.unique(values, return_inverse=True)[1] + 1)
        else:
            scale = rng.choice([0.1, 1, 10, 100])
            settings.append((scale * (rng.integers(4, 20) + 3 * values)).round(3))
    target, added = draw_response().round(3), []
    serial = np.arange(row_count) + 1
    simple = {
        "row number": serial + rng.choice([-1, 0, 0, 100]),
        "run order": rng.permutation(serial),
        "row number with gaps": rng.choice([1, 1, 1, 2, 3], row_count).cumsum(),
        "text id": [f"P-{number:03}" for number in rng.permutation(serial)],
        "setting id": setting_ids + 1,
        "repeat counter": repeats + 1,
        "other outcome": (5 * draw_response() + rng.choice([0, 4]) * target).round(
            rng.integers(1, 3)
        ),
    }
    scores = (target - target.mean()) / target.std()
    batches = 4 * (serial - 1) // row_count + 1
    mean_squares = np.bincount(setting_ids, target**2) / repeat_count
    simple |= {
        "verdict": np.where(scores > 0.3, "NG", "OK").tolist(),
        "window verdict": np.where(np.abs(scores) > 0.8, "NG", "OK").tolist(),
        "grade": np.array(["fine", "mid", "rough"])[np.digitize(scores, [-0.5, 0.5])].tolist(),
        "rounded outcome": (1.25 * target).round(),
        "S/N ratio": (-10 * np.log10(mean_squares))[setting_ids].round(3),
        "batch number": batches,
        "date": [f"2026-0{batch}-15" for batch in batches],
    }
    for extra in extras:
        if extra in simple:
            added.append((extra, simple[extra]))
            continue
        readings = (target + rng.normal(0, 0.2, (rng.integers(2, 6), row_count))).round(3)
        target = readings.mean(axis=0).round(2 if extra == "rounded readings" else 6)
        columns = list(readings.round(1) if extra == "rounded readings" else readings)
        if extra == "reading statistics":
            statistics = (
                readings.sum(axis=0),
                np.ptp(readings, axis=0),
                readings.std(axis=0, ddof=1),
            )
            columns += [entry.round(3) for entry in statistics]
        added += [(extra, entry) for entry in columns]
    labelled = [*((None, entry) for entry in settings), *added]
    names = [f"c{index}" for index in rng.permutation(len(labelled))]
    columns = {name: values for name, (_, values) in zip(names, labelled, strict=True)}
    if rng.random() < 0.5:
        columns = dict(sorted(columns.items()))
    kinds = {name: kind for name, (kind, _) in zip(names, labelled, strict=True) if kind}
    return GeneratedTable(columns | {"y": target}, "y", set(names) - set(kinds), kinds)


def classify_outcome(table):
    """Return the flags that describe what `read_trials` does with `table` by default."""
    try:
        inputs = {entry.name for entry in read_trials(table.columns, [table.target]).inputs}
    except BurnishError as error:
        assert "--inputs" in str(error), error
        return {"asked"}
    flags = {"extra kept": inputs - table.settings, "setting dropped": table.settings - inputs}
    return {flag for flag, names in flags.items() if names} or {"correct"}


def count_outcomes(seeds, extra_sets):
    """Return the number of tables by (design, extras, flag), with "all" as a flag of each."""
    counts = Counter()
    for design, extras, seed in itertools.product(DESIGNS, extra_sets, seeds):
        flags = classify_outcome(generate_table(design, extras, seed))
        counts.update((design, extras, flag) for flag in ("all", *flags))
    return counts
