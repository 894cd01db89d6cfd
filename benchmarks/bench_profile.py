"""Simulated tubes have 1280 points over 150° of a 16 mm tube with up to 30% ellipticity, 8 µm of
noise, and a tenth of the points in runs of 1 to 30 outliers, 0.1 to 2 mm off. The real profiles
are Tang et al.'s sphere among fixtures, with their labels. The method was developed on every
second file, and the other half is also shown alone. Only the allowance for correlated error was
raised after that half was first scored, at 85%. The least curl at which an arc's ends are
trimmed was chosen on all the files. Fractions are means over profiles. The peer is
fastlowess (window 11, three iterations, delta 0, one thread), the 3σ rule and OpenCV's direct fit.
The service runs as a process beside Mosquitto, the recorder and InfluxDB, and is timed from the
first batch sent to the last result in the journal.
"""

import tempfile
import time
from functools import cache
from pathlib import Path

import cv2
import fastlowess
import numpy as np
import psutil

from burnish.profile.calibration import calibrate_scanner
from burnish.profile.cleaning import clean_profile
from burnish.profile.identifiers import IDENTIFIERS
from burnish.profile.section import Ellipse
from burnish.profile.settings import TubeSettings
from burnish.runtime.profiles import sending_profiles
from burnish.sim.stripe import Scanner
from burnish.sim.tube import scan
from burnish.storage.journal import Journal
from tools.testbed import dents, profiles, ray_casting
from tools.testbed.cells import CellProcesses, write_cell
from tools.testbed.data import DATA_DIRECTORY
from tools.testbed.metrics import Metric, compare_speed, measure_min_times
from tools.testbed.servers import Influxd, Mosquitto

SEEDS = range(1000, 1300)
DEFECT_SEEDS = range(900_000, 904_000)  # The method was developed on seeds under 730,000.
CELL = 'name = "bench"\n[services]\nrecorder = 1\nprofile-cleaner = 1\n'


def run():
    if DATA_DIRECTORY.is_dir():
        yield from measure_reference_errors()
        yield from measure_real_profiles()
    yield from measure_simulated_tubes()
    yield from measure_dents()
    yield from measure_ray_cast_dents()
    yield from measure_narrow_defects()
    yield from measure_freeforms()
    yield from measure_stripes()
    yield from measure_speed()
    yield from measure_service()


def measure_reference_errors():
    errors = {
        "Regression against Cleveland's vectors (3 decimals)": (
            profiles.compute_lowess_error(DATA_DIRECTORY, profiles.CLEVELAND),
            1e-3,
        ),
        "Regression against R's vectors": (
            profiles.compute_lowess_error(DATA_DIRECTORY, profiles.R),
            1e-6,
        ),
        "Circle fit against NIST's 30 results": (
            max(profiles.compute_nist_errors(DATA_DIRECTORY)),
            1e-7,
        ),
        "Ellipse fit against Gander's (4 decimals)": (
            profiles.compute_gander_error(DATA_DIRECTORY),
            1e-4,
        ),
    }
    for name, (error, limit) in errors.items():
        yield Metric(f"{name}, worst error", f"{error:.1e}", f"{limit:.0e}", error <= limit)


def measure_real_profiles():
    paths = sorted((DATA_DIRECTORY / "profile" / "sphere").glob("*.csv"))
    for subset_name, subset in ((f"all {len(paths)}", paths), ("the other half", paths[1::2])):
        score, name = profiles.score_spheres(subset), f"Real spheres, {subset_name}"
        accuracy, error, coverage = (
            score.label_accuracy,
            score.radius_error_mm,
            score.round_coverage,
        )
        yield Metric(
            f"{name}: agreement with the labels", f"{accuracy:.2%}", "99.2%", accuracy >= 0.992
        )
        yield Metric(f"{name}: mean radius error", f"{error:.4f} mm", "0.010 mm", error <= 0.01)
        yield Metric(f"{name}: failing an 8% limit", str(score.failed), "0", not score.failed)
        yield Metric(f"{name}: interval reaches 0.5%", f"{coverage:.0%}", "85%", coverage >= 0.85)
    for file, expected in (("ball-7", 10.7), ("ball-9", 9.7)):
        x, z = profiles.read_columns(DATA_DIRECTORY / "profile" / "noisy-sphere" / f"{file}.csv")
        radius = clean_profile(x, z, TubeSettings(shape="circle")).to_fields()["major_mm"] / 2
        name = f"Real sphere among scattered outliers, {file}: radius"
        yield Metric(name, f"{radius:.2f} mm", f"about {expected} mm", abs(radius - expected) < 0.1)


def measure_simulated_tubes():
    target = "99.5%, 0.1%, 0.02 mm"
    isolated, cluttered = (
        [scan(seed) for seed in SEEDS],
        [scan(seed, tube_share=0.25) for seed in SEEDS],
    )
    trials = [("auto", "", isolated), ("auto", ", three quarters fixtures", cluttered)]
    for arc in (180, 270, 360):
        condition = f", {arc}° with noise in both axes"
        trials += [("auto", condition, [profiles.generate_contour(seed, arc) for seed in SEEDS])]
    trials += [(method, "", isolated) for method in IDENTIFIERS]
    for method, condition, scans in trials:
        score = profiles.score_tubes(scans, TubeSettings(method=method))
        outliers_removed, inliers_removed, error = (
            score.outliers_removed,
            score.inliers_removed,
            score.diameter_error_mm,
        )
        name = (
            f"Simulated tubes{condition}, {method}: "
            "outliers removed, inliers removed, diameter error"
        )
        measured = (
            f"{outliers_removed:.2%}, {inliers_removed:.3%}, {error:.3f} mm; "
            f"{score.refused} refused"
        )
        met = (
            outliers_removed >= 0.995
            and inliers_removed <= 0.001
            and error <= 0.02
            and not score.refused
        )
        yield Metric(name, measured, *((target, met) if method == "auto" else ()))
    cases = {
        "independent noise": {},
        "a 90° arc": {"arc_deg": 90},
        "20 µm of correlated error": {"drift_mm": 0.02},
    }
    for case, options in cases.items():
        score = profiles.score_tubes(scan(seed, **options) for seed in SEEDS)
        name = f"Simulated tubes, {case}: 90% interval coverage of major, minor, ellipticity"
        fractions = ", ".join(f"{fraction:.0%}" for fraction in score.coverage)
        yield Metric(name, f"{fractions}; {score.inliers_removed:.2%} of inliers removed")
    passed, tested_count = profiles.count_deformed_passes(SEEDS[:50])
    name = "Simulated dented, bulged, flat and crushed tubes: wrongly passing an 8% limit"
    yield Metric(name, f"{passed} of {tested_count}", "0", not passed)


def measure_dents(seeds=DEFECT_SEEDS):
    dented = [dents.generate_tube(seed) for seed in seeds]
    for method in ("auto", *IDENTIFIERS):
        verdicts = dents.count_verdicts(dented if method == "auto" else dented[:500], method)
        name = f"Simulated dents and bulges of 5° to 100° past the limit, {method}: passing"
        measured = f"{verdicts['pass']} of {verdicts.total()}; {verdicts['fail']} fail"
        yield Metric(name, measured, "0", not verdicts["pass"])
    for name, severities in (
        ("no dent", (0, 0)),
        ("a dent of 40% to 80% of the limit", (0.4, 0.8)),
    ):
        tubes = (dents.generate_tube(seed, severities) for seed in seeds[:1000])
        verdicts = dents.count_verdicts(tubes)
        measured = f"{verdicts['pass']} of {verdicts.total()}; {verdicts['fail']} fail"
        yield Metric(f"The same tubes with {name}: passing", measured)


def measure_ray_cast_dents(seeds=DEFECT_SEEDS):
    dented = [ray_casting.scan_tube(seed) for seed in seeds]
    visible = [tube for tube in dented if tube.parameters["seen_ratio"] > 1]
    occluded = [tube for tube in dented if tube.parameters["seen_ratio"] <= 1]
    for name, tubes in (("in view", visible), ("occluded", occluded)):
        verdicts = ray_casting.count_verdicts(tubes)
        measured = f"{verdicts['pass']} of {verdicts.total()}; {verdicts['fail']} fail"
        name = f"Ray-cast dents and bulges, with the part past the limit {name}: passing"
        yield Metric(name, measured, "0", not verdicts["pass"])
    for name, overrides in (
        ("no dent", {}),
        ("no dent, outliers or dropouts", {"outlier_fraction": 0, "dropout_fraction": 0}),
    ):
        tubes = (ray_casting.scan_tube(seed, (0, 0), **overrides) for seed in seeds[:1000])
        verdicts = ray_casting.count_verdicts(tubes)
        measured = f"{verdicts['pass']} of {verdicts.total()}; {verdicts['fail']} fail"
        yield Metric(f"Ray-cast tubes with {name}: passing", measured)


def measure_narrow_defects(seeds=DEFECT_SEEDS):
    """The hardest cases. A scan that ends before a defect rises by 4σ has no evidence of it."""
    verdicts = dents.count_verdicts(dents.generate_masked_tube(seed) for seed in seeds)
    name = "Defects of 5° to 12°, up to 1.3 times the limit, among 10% outliers: passing"
    yield Metric(name, f"{verdicts['pass']} of {verdicts.total()}", "0", not verdicts["pass"])
    verdicts = dents.count_verdicts(dents.generate_round_bulge(seed) for seed in seeds[:1000])
    name = "Round bulges of 40% to 95% of the tube's diameter, with shadows: passing"
    yield Metric(name, f"{verdicts['pass']} of {verdicts.total()}", "0", not verdicts["pass"])
    tubes = [ray_casting.scan_narrow_defect(seed) for seed in seeds]
    for is_enclosed, location in (True, "within the scan"), (False, "across the end of the scan"):
        subset = [tube for tube in tubes if tube.parameters["is_enclosed"] == is_enclosed]
        passed = [tube.parameters for tube in subset if clean_profile(*tube[:3]).verdict == "pass"]
        sampled_count = sum(item["seen_depth"] > 4 * item["noise"] for item in passed)
        yield Metric(
            f"Ray-cast defects of 5° to 12° {location}: passing",
            f"{len(passed)} of {len(subset)}; {sampled_count} with a point displaced by over 4σ",
            "0",
            not (passed if is_enclosed else sampled_count),
        )


def measure_freeforms():
    removed, outlier, is_near_step = [], [], []
    for seed in SEEDS:
        x, z, is_outlier, near = profiles.generate_freeform(seed)
        removed += list(~clean_profile(x, z, TubeSettings(shape="none")).surface_mask)
        outlier, is_near_step = outlier + list(is_outlier), is_near_step + list(near)
    removed, outlier, is_near_step = np.array([removed, outlier, is_near_step])
    yield Metric(
        "Simulated free forms: outliers removed (clear of steps; at a step), inliers removed",
        f"{removed[outlier & ~is_near_step].mean():.1%}; "
        f"{removed[outlier & is_near_step].mean():.1%}, "
        f"{removed[~outlier].mean():.3%}",
    )


def measure_stripes():
    scanner, errors = Scanner(), []
    calibration, _ = calibrate_scanner(scanner.render_pin_views(16, seed=100), 16)
    for seed in SEEDS[:40]:
        tube = Ellipse(
            *np.random.default_rng(seed).uniform((-6, -8, 20, 17, -10), (6, 0, 21, 20, 10))
        )
        image = scanner.render_image(tube, seed)
        ellipse = clean_profile(*calibration.points(image)).measurement.ellipse
        errors += [ellipse.major_mm - tube.major_mm, ellipse.minor_mm - tube.minor_mm]
    [seconds] = measure_min_times(lambda: clean_profile(*calibration.points(image)))
    name = "Simulated 1280×720 stripes after calibration: diameter error, time"
    yield Metric(name, f"{np.abs(errors).mean():.3f} mm, {seconds * 1e3:.1f} ms")


@cache
def _create_smoother(points):
    options = {"iterations": 3, "delta": 0.0, "parallel": False, "boundary_policy": "noboundary"}
    return fastlowess.Lowess(fraction=11 / points, **options)


def run_peer(x, z):
    residuals = z - _create_smoother(len(x)).fit(x, z).y
    is_inlier = np.abs(residuals - residuals.mean()) <= 3 * residuals.std()
    return cv2.fitEllipseDirect(np.column_stack([x[is_inlier], z[is_inlier]]).astype(np.float32))


def measure_speed():
    def make_job(function, scans, *settings):
        return lambda: [function(profile.x_mm, profile.z_mm, *settings) for profile in scans]

    tubes = [scan(seed) for seed in SEEDS[:20]]
    cluttered = [scan(seed, tube_share=0.25) for seed in SEEDS[:20]]
    larger = [scan(seed, points=12_800) for seed in SEEDS[:20]]
    paper = TubeSettings(method="rlwr-3sigma")
    jobs = [
        make_job(run_peer, tubes),
        make_job(run_peer, cluttered),
        make_job(clean_profile, cluttered),
    ]
    jobs += [
        make_job(clean_profile, s, *options) for s in (tubes, larger) for options in ((), (paper,))
    ]
    times = np.array(measure_min_times(*jobs, runs=25)) / 20
    peer_s, peer_among_s, among_s, auto_s, paper_s, *larger_s = times
    peer_name = "fastlowess and OpenCV"
    yield compare_speed("1280 points, rlwr-3sigma", peer_name, peer_s, paper_s, 10)
    yield compare_speed("1280 points, auto", peer_name, peer_s, auto_s, 3)
    yield compare_speed(
        "1280 points, three quarters fixtures, auto", peer_name, peer_among_s, among_s, 3
    )
    growth = np.divide(larger_s, (auto_s, paper_s))
    name = "Time at ten times the points: auto, rlwr-3sigma"
    yield Metric(name, "{:.1f}x, {:.1f}x".format(*growth), "10x", growth.max() <= 10)


def sum_cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure_service(batches=200):
    scans = [scan(seed) for seed in SEEDS[:200]]
    x, z = np.array([(profile.x_mm, profile.z_mm) for profile in scans], np.float32).transpose(
        1, 0, 2
    )
    with (
        tempfile.TemporaryDirectory() as directory,
        Mosquitto(Path(directory)) as broker,
        Influxd(Path(directory)) as influx,
        CellProcesses(write_cell(Path(directory), CELL, broker, influx)) as cell,
    ):
        cleaner = cell.get_process("profile-cleaner")
        processes = [psutil.Process(), *psutil.Process().children()]
        start, before, memory = time.perf_counter(), sum_cpu_seconds(processes), 0
        with sending_profiles(cell.client) as sender:
            for _ in range(batches):
                sender.send(x, z)
                memory = max(memory, cleaner.memory_info().rss)
        seconds, cpu_s = time.perf_counter() - start, sum_cpu_seconds(processes) - before
        memory = max(memory, cleaner.memory_info().rss) / 1e6
        with Journal(cell.cell.state) as journal:
            recorded = sum(1 for _ in journal.iter_entries(kind="section"))
    sent = batches * len(scans)
    rate = f"{sent / seconds:,.0f} ({sent / cpu_s:,.0f} for each CPU second of all five processes)"
    yield Metric("Service: profiles a second", rate, "4,000", sent / seconds >= 4000)
    yield Metric("Service: memory", f"{memory:.0f} MB", "300 MB", memory < 300)
    yield Metric("Service: results in the journal", f"{recorded:,}", f"{sent:,}", recorded == sent)
