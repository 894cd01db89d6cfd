"""Ra under a changed set-up, with no station check: each of six changes, and 13 pairs of them. The
changes are written independently of the training augmentation, in two implementations. Real images
are read by five models, each trained without them, and alternate between the implementations. A
refusal is not a miss. The real and wood specimens informed the design, and the changes beyond the
covered range informed their refusals. Models use `auto` without the network.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from burnish.learning.validation import make_grouped_folds
from burnish.roughness.examples import Sources, measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.reader import RoughnessReader
from burnish.roughness.setup import Setup
from burnish.roughness.training import evaluate_method, train
from burnish.sim.surface import specimen
from burnish.sim.surface_model import train_simulated
from tools.testbed.data import DATA_DIRECTORY
from tools.testbed.metrics import Metric
from tools.testbed.setup_changes import OTHER_STRENGTHS, build_conditions
from tools.testbed.stations import make_calibration

METHOD = Method(features=FAST_FEATURES)


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.burnish"
        if DATA_DIRECTORY.is_dir():
            yield from measure_real(path)
        yield from measure_simulated(path)
        if DATA_DIRECTORY.is_dir():
            yield from measure_wood()


def measure_real(path):
    sources = Sources.from_table(DATA_DIRECTORY / "roughness/labels.csv")
    examples, cases = measure(sources, [METHOD]), []
    for training, test in make_grouped_folds(examples.specimens, 5, seed=1):
        train(examples[training], path, METHOD)
        reader = RoughnessReader(path)
        cases += [(reader, sources.loaders[i](), examples.ra_um[i], i % 2) for i in test]
    yield from measure_conditions("Real", cases)


def measure_simulated(path):
    shape, calibration = (240, 320), make_calibration(size_px=(320, 240))
    reader = RoughnessReader(train_simulated(path, shape=shape, calibration=calibration))
    parts = [specimen(seed, shape) for seed in range(5000, 5100)]
    for variant in 0, 1:
        cases = [(reader, part.image, part.ra_um, variant) for part in parts]
        yield from measure_conditions(f"Simulated, implementation {variant + 1}", cases)
    truth, setup = [part.ra_um for part in parts], Setup(calibration, check_valid=True)
    estimates = [reader.read(part.image, setup=setup) for part in parts]
    yield Metric("Simulated, checked station", describe_estimates(estimates, truth))
    for zoom in 0.87, 1.15:
        zoomed = [specimen(seed, shape, zoom=zoom) for seed in range(5000, 5100)]
        estimates, truth = [reader.read(p.image) for p in zoomed], [p.ra_um for p in zoomed]
        yield Metric(f"Simulated, optical zoom {zoom}", describe_estimates(estimates, truth))


def measure_wood():
    examples = measure(Sources.from_table(DATA_DIRECTORY / "wood/labels.csv"), [METHOD])
    for verified in False, True:
        evaluation = evaluate_method(examples, METHOD, verified=verified)
        metrics, factor = evaluation.metrics, evaluation.interval_ratios.mean()
        yield Metric(
            f"Wood, each board held out, {'verified' if verified else 'unverified'}",
            f"coverage {metrics['coverage_percent']:.1f}%, factor {factor:.2f} (at most "
            f"{evaluation.interval_ratios.max():.2f}), error {metrics['mape_percent']:.1f}%, "
            f"{metrics['refused_percent']:.0f}% refused",
            "85 to 97%, 1.5",
            85 <= metrics["coverage_percent"] <= 97 and factor <= 1.5,
        )


def measure_conditions(label, cases):
    """Each case is a reader, an image, its true Ra, and the implementation of the changes."""
    variants, truth = [build_conditions(0), build_conditions(1)], [case[2] for case in cases]
    estimates = [reader.read(image) for reader, image, _, _ in cases]
    yield Metric(f"{label}: unchanged", describe_estimates(estimates, truth))
    rates = {}
    for name in variants[0]:
        estimates = [reader.read(variants[k][name](image)) for reader, image, _, k in cases]
        rates[name] = compute_rates(estimates, truth)
    worst = max(rates, key=lambda name: rates[name][0])
    rarest = min(rates, key=lambda name: rates[name][1])
    yield Metric(
        f"{label}: worst of {len(rates)} conditions",
        f"{rates[worst][0]:.0%} miss ({worst}); {np.mean([r[1] for r in rates.values()]):.0%} "
        f"answered on average, and at least {rates[rarest][1]:.0%} ({rarest})",
        "15% miss",
        rates[worst][0] <= 0.15,
    )
    descriptions = []
    for name, change in OTHER_STRENGTHS.items():
        estimates = [reader.read(change(image)) for reader, image, _, _ in cases]
        descriptions.append("{} {:.0%} ({:.0%})".format(name, *compute_rates(estimates, truth)))
    yield Metric(f"{label}: other strengths, miss (answered)", "; ".join(descriptions))


def compute_rates(estimates, truth):
    """Return the fractions of images whose interval misses, and that are answered."""
    low, high = np.array([(item.low_um, item.high_um) for item in estimates], float).T
    return np.mean((truth < low) | (truth > high)), np.isfinite(low).mean()


def describe_estimates(estimates, truth):
    ra_um, high = np.array([(item.ra_um, item.high_um) for item in estimates], float).T
    miss_rate, answer_rate = compute_rates(estimates, truth)
    return (
        f"{miss_rate:.0%} miss, {answer_rate:.0%} answered, median factor "
        f"{np.nanmedian(high / ra_um):.2f} (at most {np.nanmax(high / ra_um):.2f}), "
        f"error {np.nanmean(np.abs(ra_um / truth - 1)):.1%}"
    )
