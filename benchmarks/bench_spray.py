"""The simulated booth gives 180 settings with three repeats, for each of three seeds. Models are
judged against its noise-free truth at 1,000 new settings. `elm` and `bp` see the readings as
they are, and the other methods may take logarithms. Recommendations answer random
specifications, in all three preferences. On the real tables `auto` is nested: it makes every
choice again inside each fold, and whole settings are held out (for turning, a cutting setting on
all its workpieces). The search is the paper's 50 agents by 500 steps with training error as its
fitness, on one core, and the peer is the same loop scored by `numpy.linalg.pinv`. The service runs
as a process on Mosquitto, and its delays are round trips by the wall clock. Column roles are
tested on generated tables of 12 designs with meaningless headers, from seeds that informed no rule.
"""

import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from burnish.errors import BurnishError
from burnish.messages.spray import MapSprayWindow, PredictSpray, RecommendSpray
from burnish.sim.booth import Booth
from burnish.spray.elm import KhpoElm, compute_activations
from burnish.spray.evaluation import evaluate_methods
from burnish.spray.fitting import Fitting
from burnish.spray.methods import METHODS
from burnish.spray.planning import plan_initial_trials, plan_next_trials
from burnish.spray.recommend import recommend
from burnish.spray.selection import Selection
from burnish.spray.specification import compute_verdict
from burnish.spray.training import ignore_convergence_warnings, train
from burnish.spray.trials import Trials, read_trials
from burnish_services.demo import read_demo_cell_file
from tools.testbed.cells import CellProcesses, write_cell
from tools.testbed.data import DATA_DIRECTORY
from tools.testbed.metrics import Metric, compare_speed
from tools.testbed.servers import Mosquitto
from tools.testbed.trial_tables import BATCH_EXTRAS, DERIVED_EXTRAS, EXTRAS, count_outcomes

DATA = DATA_DIRECTORY / "process"
TARGETS = ("thickness_um", "ra_um")
PREFERENCES = ("most-margin", "fastest", "least-paint")
SEEDS = (1, 2, 3)


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        paths = [directory / f"{seed}.burnish" for seed in SEEDS]
        started = time.process_time()
        models = [
            train(Booth(seed).trials(), simulated=True).save(path)
            for seed, path in zip(SEEDS, paths, strict=True)
        ]
        seconds = (time.process_time() - started) / len(SEEDS)
        yield Metric("Training `auto` on 540 rows", f"{seconds:.1f} s of CPU")
        yield from measure_accuracy(models)
        yield from measure_recommendations(models, "540 rows")
        first = [
            train(simulate_trials(Booth(seed), plan_initial_trials())).save(directory / f"{seed}")
            for seed in SEEDS
        ]
        yield from measure_recommendations(first, "the L16 alone")
        yield from measure_planning()
        yield from measure_real_tables()
        yield from measure_column_roles()
        yield from measure_skill(directory)
        yield from measure_search_speed()
        yield from measure_service(paths[0].rename(directory / "spray.burnish").parent)


def stack_columns(columns):
    return np.column_stack(list(columns.values()))


def sample_test_set(booth):
    """Return 1,000 new settings, and trials with their noise-free results."""
    settings = booth.sample_settings(1000)
    return settings, Trials.from_columns(settings, booth.compute_truth(settings))


def compute_mae(method, trials, test, logs=True):
    selection = Selection(trials, allows_log=logs)
    with ignore_convergence_warnings():
        estimators = Fitting(selection.rows, selection.values, selection.scales).fit_method(
            METHODS[method].fit
        )
    columns = zip(selection.scales, selection.predict(estimators, test.rows).T, strict=True)
    predicted = np.column_stack([scale.to_natural(column) for scale, column in columns])
    return np.abs(predicted - test.results).mean(axis=0)


def measure_accuracy(models):
    errors, covered = defaultdict(list), []
    for seed, model in zip(SEEDS, models, strict=True):
        booth, trials = Booth(1000 + seed), model.load_trials()
        settings, test = sample_test_set(booth)
        value, low, high = np.transpose(
            [
                distribution.compute_estimates(0.9)
                for distribution in model.predict_distributions(test.codes)
            ]
        )
        readings = stack_columns(booth.simulate_readings(settings))
        covered.append(100 * ((low <= readings) & (readings <= high)).mean(axis=0))
        errors["`auto`"].append(np.abs(value - test.results).mean(axis=0))
        errors["`khpo-elm`"].append(compute_mae("khpo-elm", trials, test))
        errors["`gp`"].append(compute_mae("gp", trials, test))
        errors["`bp`"].append(compute_mae("bp", trials, test, logs=False))
        errors["`elm` on `auto`'s scale"].append(compute_mae("elm", trials, test))
        errors["`elm`"].append(compute_mae("elm", trials, test, logs=False))
    for column, target in enumerate(TARGETS):
        plain = np.mean(errors["`elm`"], axis=0)[column]
        for method, method_errors in errors.items():
            error = np.mean(method_errors, axis=0)[column]
            goal = ("0.5", error <= plain / 2) if method in ("`auto`", "`khpo-elm`") else ()
            measured = f"{error / plain:.2f} of the plain ELM's (MAE {error:.3g})"
            yield Metric(f"Simulated {target}: error of {method}", measured, *goal)
        percent = np.mean(covered, axis=0)[column]
        name = f"Simulated {target}: readings inside the 90% interval"
        yield Metric(name, f"{percent:.1f}%", "85 to 97%", 85 <= percent <= 97)


def measure_recommendations(models, source):
    rng, booth = np.random.default_rng(0), Booth(2000)
    request_count, true, gauged, claimed = 120, [], [], []
    for number in range(request_count):
        middle, half = rng.uniform(40, 90), rng.uniform(0.05, 0.15)
        low, high, ra = middle * (1 - half), middle * (1 + half), rng.uniform(0.7, 1.1)
        limits = {"thickness": (low, high), "ra": (None, ra)}
        model, prefer = models[number // 3 % len(models)], PREFERENCES[number % 3]
        if choice := recommend(model, limits, prefer=prefer).choice:
            parts = {name: np.full(200, value) for name, value in choice.settings.items()}
            for outcomes, results in (
                (true, booth.compute_truth(parts)),
                (gauged, booth.simulate_readings(parts)),
            ):
                film = results["thickness_um"]
                outcomes.append(np.mean((low <= film) & (film <= high) & (results["ra_um"] <= ra)))
            claimed.append(choice.chance)
    refused, stated = request_count - len(true), 100 * np.mean(claimed)
    for name, met, detail in (
        (
            f"Simulated recommendations from {source} that hold",
            true,
            f"{refused} of {request_count} refused",
        ),
        ("The same, on single gauged parts", gauged, f"stated probabilities average {stated:.1f}%"),
    ):
        percent = 100 * np.mean(met)
        yield Metric(name, f"{percent:.1f}% ({detail})", "95%", percent >= 95)


def simulate_trials(booth, settings):
    columns = {name: np.repeat([setting[name] for setting in settings], 3) for name in settings[0]}
    return Trials.from_columns(columns, booth.simulate_readings(columns))


def measure_planning():
    errors = defaultdict(list)
    for seed in range(8):
        booth, first = Booth(3000 + seed), plan_initial_trials()
        _, test = sample_test_set(booth)
        sampled = booth.sample_settings(1000)
        random_settings = [{name: sampled[name][row] for name in sampled} for row in range(16)]
        for name, more in (
            ("plan", plan_next_trials(simulate_trials(booth, first), 16, 3)),
            ("random", random_settings),
        ):
            errors[name].append(
                compute_mae("gp-linked", simulate_trials(booth, [*first, *more]), test)
            )
    film, ra = np.mean(errors["plan"], axis=0) / np.mean(errors["random"], axis=0)
    name = "Simulated error after L16 and 16 planned settings, against 16 random ones"
    yield Metric(name, f"{film:.2f} for thickness, {ra:.2f} for Ra")


def measure_real_tables():
    if not DATA.is_dir():
        yield Metric("Real tables", "not run: ../shared/data is absent")
        return
    paint = read_trials(DATA / "paint-thickness.txt", ["y"])
    turning = read_trials(DATA / "turning-means.csv", ["Ra"], ["Vc", "f", "d", "D", "VB", "P"])
    for name, trials, reference in ("Paint", paint, 7.2), ("Turning means", turning, 23.4):
        singles = ["ridge", "gp", "forest", "extra-trees", "elm"]
        scores = {score.method: score for score in evaluate_methods(trials, ["auto", *singles])}
        mape = {method: entry.errors.mape_percent for method, entry in scores.items()}
        bound = 1.1 * min(reference, *(mape[method] for method in singles))
        others = ", ".join(f"{method} {mape[method]:.1f}%" for method in singles)
        measured = f"{mape['auto']:.1f}% ({others})"
        yield Metric(f"{name}: MAPE of `auto`", measured, f"{bound:.1f}%", mape["auto"] <= bound)
        percent, name = scores["auto"].coverage_percent, f"{name}: inside the 90% interval"
        if trials is paint:
            yield Metric(name, f"{percent:.1f}% (8 settings are too few to tell)")
        else:
            yield Metric(name, f"{percent:.1f}%", "85 to 97%", 85 <= percent <= 97)


def measure_column_roles():
    combined = [
        ("row number", "repeat counter", "other outcome"),
        ("run order", "readings"),
        ("setting id", "repeat counter"),
    ]
    extra_sets = [(), *((extra,) for extra in EXTRAS), *combined]
    totals = defaultdict(Counter)
    for (design, extras, flag), count in count_outcomes(range(1000, 1020), extra_sets).items():
        totals["with extra columns" if extras else "with settings only"][flag] += count
        if "coded" in design:
            totals["with factors coded 1, 2, 3"][flag] += count
        if "other outcome" in extras:
            totals["with another measured outcome"][flag] += count
    families = {
        "with a column computed from the target": DERIVED_EXTRAS,
        "with a batch number or a date": BATCH_EXTRAS,
    }
    for name, extras in families.items():
        for (*_, flag), count in count_outcomes(range(1000, 1020), [*zip(extras)]).items():
            totals[name][flag] += count
    for name, counts in totals.items():
        flags = ("correct", "asked", "extra kept", "setting dropped")
        shares = ", ".join(f"{flag} {counts[flag] / counts['all']:.1%}" for flag in flags)
        yield Metric(f"Column roles in {counts['all']} generated tables {name}", shares)


def measure_skill(output_directory):
    """Train on pure noise, and apply a maximum that 20% of readings exceed."""
    skilled, recommended, passed = [], [], []
    limits = {"y": (None, 10 + 0.8416)}
    for seed in range(1000, 1040):
        rng = np.random.default_rng(seed)
        settings = dict(zip("abc", rng.random((3, rng.integers(10, 30))), strict=True))
        trials = Trials.from_columns(settings, {"y": rng.normal(10, 1, len(settings["a"]))})
        model = train(trials).save(output_directory / "noise.burnish")
        skilled.append(model.card.targets[0].has_skill)
        recommended.append(recommend(model, limits).choice is not None)
        codes = np.column_stack(
            [model_input.interpolate_codes(rng.random(100)) for model_input in model.card.inputs]
        )
        passed += [
            compute_verdict(prediction, limits) == "pass"
            for prediction in model.predict_codes(codes)
        ]
    name = (
        f"{len(skilled)} simulated tables of pure noise, with a limit that 20% of readings exceed"
    )
    yield Metric(
        name,
        f"skill claimed in {sum(skilled)}, a recommendation in {sum(recommended)}, "
        f"{np.mean(passed):.1%} of settings pass",
    )


class PinvKhpoElm(KhpoElm):
    """The same search, with the fitness computed by `numpy.linalg.pinv`."""

    def fit(self, X, y):
        self._table = X, (y - y.mean(axis=0)) / y.std(axis=0)
        return super().fit(X, y)

    def _create_fitness(self, repeats, penalties):
        rows, values = self._table

        def compute_mse(layer):
            nodes = compute_activations(layer.reshape(self.hidden, -1), rows)
            return ((nodes @ (np.linalg.pinv(nodes) @ values) - values) ** 2).mean()

        return lambda layers: [compute_mse(layer) for layer in layers]


def measure_search_speed():
    def time_fit(estimator, trials):
        started = time.process_time()
        estimator.fit(trials.rows[:530], trials.results[:530])
        return time.process_time() - started, estimator.history_[-1]

    repeated, distinct = Booth(4000).trials(), Booth(4000).trials(530, 1)
    peer_s, peer_error = time_fit(PinvKhpoElm(regularised=False), repeated)
    own_s, own_error = time_fit(KhpoElm(regularised=False), repeated)
    yield compare_speed("Search, 530 rows in repeats of three", "pinv", peer_s, own_s, 8)
    own_s, _ = time_fit(KhpoElm(regularised=False), distinct)
    yield compare_speed("Search, 530 rows with no repeats", "pinv", peer_s, own_s, 8)
    gap = 100 * abs(own_error / peer_error - 1)
    measured = f"{gap:.2g}% apart ({own_error:.6f} and {peer_error:.6f})"
    yield Metric("Search: final error, ours and pinv's", measured, "1%", gap <= 1)


def measure_service(directory):
    def measure_latencies_ms(client, requests):
        latencies = []
        for request in requests:
            started = time.perf_counter()
            try:
                client.send_command(request)
            except BurnishError as refusal:
                assert "binds" in str(refusal), refusal
            latencies.append(1e3 * (time.perf_counter() - started))
        return latencies

    sampled = Booth(5000).sample_settings(2000)
    settings = [{name: sampled[name][row] for name in sampled} for row in range(2000)]
    predictions = (PredictSpray(recipe="topcoat", settings=setting) for setting in settings)
    # Half of these cannot be met, and finding out why takes two more searches.
    recommendations = (
        RecommendSpray(recipe="topcoat", limits={"ra": (None, ra)}, fixed={"speed": 230})
        for ra in np.linspace(0.6, 1, 60)
    )
    windows = (MapSprayWindow(recipe="topcoat") for _ in range(10))
    with (
        Mosquitto(directory) as broker,
        CellProcesses(
            write_cell(directory, read_demo_cell_file("spray"), broker), ["simulator"]
        ) as cell,
    ):
        for name, requests, limit in (
            ("Prediction", predictions, 5),
            ("Recommendation", recommendations, 200),
            ("Process window", windows, None),
        ):
            median, worst = np.percentile(measure_latencies_ms(cell.client, requests), [50, 99])
            goal = (f"{limit} ms", worst < limit) if limit else ()
            measured = f"{worst:.3g} ms (median {median:.3g})"
            yield Metric(f"{name} over MQTT, 99th percentile", measured, *goal)
        megabytes = cell.get_process("spray-predictor").memory_info().rss / 1e6
        yield Metric("spray-predictor's memory", f"{megabytes:.0f} MB", "150 MB", megabytes < 150)
