"""Errors are from nested cross-validation grouped by specimen, and include refused images. The real
set is 43 micrographs of 3D-printed metal, in ten folds stratified by Ra. The default method and its
refusal limits were developed on that set, so its figures there are optimistic; the simulated test
specimens were not used in development. Perturbed images are predicted by two models, each trained
on the other half of the real set. A simulated optical zoom retains the lens's blur and the sensor's
noise, unlike resampling. The search is timed in wall time on all cores, against the CPU time of
`cross_val_score` under pyswarms, which uses one core, with the same bounds, budget and folds.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from burnish.files.images import eight_bit, grey, read_image
from burnish.learning.table import FeatureTable
from burnish.learning.validation import compute_coverage_percent, compute_errors, make_grouped_folds
from burnish.parallel import map_in_threads
from burnish.roughness import svr
from burnish.roughness.examples import Sources, measure
from burnish.roughness.methods import AUTO, FAST_FEATURES, FitOptions, Method
from burnish.roughness.reader import RoughnessReader
from burnish.roughness.setup import Setup
from burnish.roughness.training import evaluate_method, train
from burnish.sim.surface import specimen
from burnish.sim.surface_model import simulated_sources
from burnish.texture.extractor import prepare
from burnish.texture.image_augmentation import rotate_image, scale_exposure
from tools.testbed.data import DATA_DIRECTORY
from tools.testbed.metrics import Metric, compare_speed, measure_min_times
from tools.testbed.stations import make_calibration

PAPER = Method("ipso-svr")
TOLERATED_CHANGES = {
    "15% darker": partial(scale_exposure, gain=0.85),
    "20% brighter": partial(scale_exposure, gain=1.2),
    "rotated 90 degrees": np.rot90,
    "rotated 20 degrees": partial(rotate_image, angle_deg=20),
}
ZOOMS = (0.7, 0.85, 1.15, 1.3)


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        # Apart, since `depth` would give `auto` the float network, and not its default.
        sources = simulated_sources(198)
        examples, paper_examples = (measure(sources, [method]) for method in (AUTO, PAPER))
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            wait_for_search = start_search_comparison(paper_examples, directory, executor)
            if DATA_DIRECTORY.is_dir():
                yield from measure_real(directory)
            yield from measure_simulated(examples, paper_examples, directory)
            yield wait_for_search()
        yield from measure_full_frames(directory)


def measure_real(directory):
    sources = Sources.from_table(DATA_DIRECTORY / "roughness" / "labels.csv")
    examples = measure(sources)
    _, auto = train(examples, directory / "real.burnish")
    with patch("burnish.roughness.auto._MIN_Z_SCORE", -np.inf):
        forced = evaluate_method(examples).metrics
    yield Metric("Real: mean error, `auto` with the network forced", _format_errors(forced))
    published = evaluate_method(measure(sources, [PAPER]), PAPER)
    mape = auto.metrics["mape_percent"]
    yield Metric("Real: mean error, `auto`", _format_errors(auto.metrics), "12%", mape <= 12)
    splits = (make_grouped_folds(examples.specimens, 5, seed=seed) for seed in range(3))
    others = (
        f"{evaluate_method(examples, folds=folds).metrics['mape_percent']:.1f}%" for folds in splits
    )
    yield Metric("Real: mean error, `auto`, three random five-fold splits", ", ".join(others))
    yield Metric("Real: mean error, `ipso-svr`", _format_errors(published.metrics))
    yield Metric("Real: 90% intervals cover, `auto`, unverified", _format_coverage(auto.metrics))
    verified = evaluate_method(examples, verified=True).metrics
    met = 85 <= verified["coverage_percent"] <= 97
    yield Metric(
        "Real: 90% intervals cover, `auto`, verified", _format_coverage(verified), "85 to 97%", met
    )
    yield Metric("Real: 90% intervals cover, `ipso-svr`", _format_coverage(published.metrics))
    refused = auto.metrics["refused_percent"]
    yield Metric("Real: held-out valid images refused", f"{refused:.0f}%", "10%", refused <= 10)
    yield from measure_noise_floor(examples, auto, published)
    yield from measure_other_surfaces(RoughnessReader(directory / "real.burnish"))
    yield from measure_perturbations(sources, examples, directory)


def measure_noise_floor(examples, auto, published):
    """Estimate the error that no method could remove, given these images and labels."""
    log_ra = np.log(examples.ra_um)
    residuals = [np.log(item.predicted_um) - log_ra for item in (auto, published)]
    yield Metric(
        "Real: correlation of the two methods' errors", f"{np.corrcoef(residuals)[0, 1]:.2f}"
    )
    rows = examples.originals.get_columns(examples.originals.find_names(*FAST_FEATURES))
    rows = StandardScaler().fit_transform(rows)
    first, second = np.triu_indices(len(rows), 1)
    nearest_pairs = np.linalg.norm(rows[first] - rows[second], axis=1).argsort()[:10]
    # The two labels of a pair have independent noise, hence the square root of 2.
    scatter = np.abs(log_ra[first] - log_ra[second])[nearest_pairs].mean() / np.sqrt(2)
    yield Metric("Real: label scatter within the ten most similar pairs", f"{scatter:.1%}")


def measure_other_surfaces(reader):
    directories = ["finish/images", "rust/images", "spot"]
    files = [
        file for name in directories for file in sorted((DATA_DIRECTORY / name).glob("*.p[ng][gm]"))
    ]
    files += sorted((DATA_DIRECTORY / "rust/images").glob("*.jpg"))
    # In grey, so that the texture is refused and not the rust's colour.
    images = list(
        map_in_threads(lambda f: cv2.resize(grey(eight_bit(read_image(f))), (1280, 960)), files)
    )
    yield _measure_refusals(
        f"Real: {len(files)} finish, rust and spot images refused", reader, images
    )
    random = np.random.default_rng(0)
    blanks = [
        np.clip(random.normal(level, noise, (960, 1280)), 0, 255).astype(np.uint8)
        for level in (0, 128, 160, 255)
        for noise in (0, 3)
    ]
    yield _measure_refusals("Blank frames refused", reader, blanks)


def measure_perturbations(sources, examples, directory):
    edits = {
        "as taken": np.asarray,
        **TOLERATED_CHANGES,
        **{f"blurred {px}": partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=px) for px in (2, 5)},
        **{zoom: partial(rotate_image, angle_deg=0, zoom=zoom) for zoom in ZOOMS},
    }
    order, readers = np.argsort(examples.ra_um), {}
    for training, test in [(order[::2], order[1::2]), (order[1::2], order[::2])]:
        train(examples[training], directory / "half.burnish")
        readers |= dict.fromkeys(test, RoughnessReader(directory / "half.burnish"))

    def read_variants(index):
        image = sources.loaders[index]()
        return [readers[index].read(edit(image)) for edit in edits.values()]

    estimates = dict(
        zip(edits, zip(*map_in_threads(read_variants, range(len(order))), strict=True), strict=True)
    )
    fraction = np.mean([bool(item.refused) for px in (2, 5) for item in estimates[f"blurred {px}"]])
    yield Metric(
        "Real: held-out images refused when blurred", f"{fraction:.0%}", "95%", fraction >= 0.95
    )
    for name in TOLERATED_CHANGES:
        shift = np.abs(_get_bounds(estimates[name])[0] / _get_bounds(estimates["as taken"])[0] - 1)
        fraction = np.isnan(shift).mean()
        measured = f"{fraction:.0%} refused; Ra moves {np.nanmean(shift):.1%}"
        yield Metric(f"Real: held-out images {name}", measured, "10% refused", fraction <= 0.1)
    for zoom in ZOOMS:
        yield _describe_zoom(
            "Real: held-out images resampled", zoom, estimates[zoom], examples.ra_um
        )


def measure_simulated(examples, paper_examples, directory):
    tests = list(map_in_threads(specimen, range(50)))
    truth = [item.ra_um for item in tests]
    calibration = make_calibration(size_px=(640, 480))
    train(examples, directory / "simulated.burnish", calibration=calibration)
    read = RoughnessReader(directory / "simulated.burnish").read
    images = [item.image for item in tests]
    unverified = asdict(compute_errors(truth, np.nan_to_num(_get_bounds(map(read, images))[0])))
    yield Metric(
        "Simulated, 198 + 50 specimens: mean error, `auto`, unverified", _format_errors(unverified)
    )
    estimates = list(
        map_in_threads(partial(read, setup=Setup(calibration, check_valid=True)), images)
    )
    # A refusal counts as wrong.
    ra, low, high = np.nan_to_num(_get_bounds(estimates))
    metrics, covered = asdict(compute_errors(truth, ra)), compute_coverage_percent(truth, low, high)
    name, met = "Simulated, 198 + 50 specimens: mean error", metrics["within_10_percent"] >= 96
    yield Metric(f"{name}, `auto`, verified", _format_errors(metrics), "96% within 10%", met)
    inputs = paper_examples.originals.find_names(*(f"{group}." for group in PAPER.groups))
    test_features = FeatureTable.from_dicts(
        list(map_in_threads(paper_examples.extractor, [t.image for t in tests]))
    )
    regressor = svr.fit(FitOptions(PAPER, inputs, verified=True), paper_examples)
    ra = regressor.predict(test_features.get_columns(inputs))
    yield Metric(f"{name}, `ipso-svr`", _format_errors(asdict(compute_errors(truth, ra))))
    yield Metric("Simulated: 90% intervals cover, `auto`", f"{covered:.0f}%")
    tile_coverage = [
        (estimate.map_low_um <= item.tiles_um) & (item.tiles_um <= estimate.map_high_um)
        for item, estimate in zip(tests, estimates, strict=True)
        if not estimate.refused
    ]
    yield Metric(
        "Simulated: the map's 90% intervals cover the tiles' Ra", f"{np.mean(tile_coverage):.0%}"
    )
    for zoom in ZOOMS:
        parts = list(map_in_threads(partial(specimen, zoom=zoom), range(30)))
        estimates = list(map_in_threads(read, [item.image for item in parts]))
        yield _describe_zoom(
            "Simulated: lens zoomed", zoom, estimates, [item.ra_um for item in parts]
        )


def start_search_comparison(examples, directory, executor):
    """Time Burnish's search and start the peer's. Return a function that waits for the metric."""
    names = examples.originals.find_names("tamura.", "brisque.", "eglcm.")
    rows = StandardScaler().fit_transform(examples.originals.get_columns(names))
    ra_um, folds = examples.ra_um, make_grouped_folds(examples.specimens, balance=examples.ra_um)
    start = time.perf_counter()
    best_position = svr.search_hyperparameters(
        "ipso-svr", svr.Objective(rows, ra_um, folds, StandardScaler(), "rbf")
    )
    burnish_s = time.perf_counter() - start
    scores = partial(_score_population, X=rows, y=ra_um, cv=folds)
    peer = executor.submit(_run_peer_search, scores, directory)

    def wait_for_metric():
        peer_error, peer_s = peer.result()
        speed = compare_speed(
            "The paper's 20 x 50 search, 198 specimens", "pyswarms", peer_s, burnish_s
        )
        quality = f"; squared error {scores([best_position])[0]:.4f} against {peer_error:.4f}"
        return replace(speed, measured=speed.measured + quality)

    return wait_for_metric


def _score_population(population, **data):
    score = partial(cross_val_score, scoring="neg_mean_squared_error", **data)
    return np.array([-score(SVR(C=c, gamma=gamma)).mean() for c, gamma in population])


def _run_peer_search(scores, directory):
    with contextlib.chdir(directory):  # pyswarms opens a log file in the working directory.
        from pyswarms.single import GlobalBestPSO

        bounds = np.array(svr.LOWER_BOUNDS), np.array(svr.UPPER_BOUNDS)
        peer = GlobalBestPSO(svr.PARTICLE_COUNT, 2, {"c1": 1.4, "c2": 1.4, "w": 0.8}, bounds)
        start = time.thread_time()
        error, _ = peer.optimize(scores, svr.STEP_COUNT, verbose=False)
        return error, time.thread_time() - start


def measure_full_frames(directory):
    """Time training and extraction. The 250 images are 10 files, each read 25 times."""
    parts = list(map_in_threads(partial(specimen, shape=(1536, 2048)), range(10)))
    files = [directory / f"{number}.png" for number in range(10)]
    for file, part in zip(files, parts, strict=True):
        cv2.imwrite(str(file), part.image)
    names = [str(number) for number in range(250)]
    loaders = [partial(read_image, file) for file in files] * 25
    start = time.perf_counter()
    sources = Sources(loaders, [part.ra_um for part in parts] * 25, names, names)
    train(measure(sources), directory / "full.burnish")
    seconds = time.perf_counter() - start
    yield Metric("Training `auto` on 250 full frames", f"{seconds:.0f} s", "120 s", seconds < 120)
    fast, deep = (
        prepare(["tiles", *groups], quantised=True) for groups in (FAST_FEATURES, AUTO.groups)
    )
    fast_s, deep_s = measure_min_times(*(partial(item, parts[0].image) for item in (fast, deep)))
    name = "`auto`'s features of a 2048x1536 frame, one core"
    yield Metric(name, f"{fast_s * 1e3:.1f} ms", "20 ms", fast_s <= 0.02)
    yield Metric(f"{name}, if it keeps the network", f"{deep_s * 1e3:.1f} ms")


def _get_bounds(estimates):
    """Return arrays of Ra and of its lower and upper bounds, with NaN for a refusal."""
    return np.array([(item.ra_um, item.low_um, item.high_um) for item in estimates], float).T


def _describe_zoom(name, zoom, estimates, truth):
    ra_um, low, high = _get_bounds(estimates)
    wrong = np.mean((truth < low) | (truth > high))
    measured = f"{np.isnan(ra_um).mean():.0%} refused; {wrong:.0%} read outside the interval"
    return Metric(f"{name} to {zoom} times", measured)


def _format_errors(metrics):
    return f"{metrics['mape_percent']:.1f}% ({metrics['within_10_percent']:.0f}% within 10%)"


def _format_coverage(metrics):
    return f"{metrics['coverage_percent']:.0f}% (half-width {metrics['interval_percent']:.0f}%)"


def _measure_refusals(name, reader, images):
    fraction = np.mean([bool(estimate.refused) for estimate in map_in_threads(reader.read, images)])
    return Metric(name, f"{fraction:.0%}", "95%", fraction >= 0.95)
