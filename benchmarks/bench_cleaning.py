"""Cleaning is simulated, without the drivers. Each of three coupons of 64 patches is followed by 20
new plates of 16 tiles, with up to three passes a tile. Both methods start from the same coupon,
draw from the same ranges, see only the camera's images and learn from their own passes.
Grades and damage are the simulator's true ones. The default confidence was chosen on other seeds.
The set-up faults are on plates of 4 tiles, with one fixed setting.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from burnish.cleaning.choosing import Goal, learn
from burnish.cleaning.looks import RustFeatures
from burnish.sim.bench import PARAMETER_BOUNDS, PlateBench, simulate_coupon_trials
from burnish.sim.plate import Faults, Plate
from tools.testbed.metrics import Metric, measure_min_times
from tools.testbed.plate_cleaning import FAULT_AREA, Campaign, assess_plate, run_campaign

COUPON_SEEDS = (111, 112, 113)


def run() -> Iterator[Metric]:
    yield from measure_cleaning()
    yield from measure_faults()


def measure_faults():
    def count_passes(faults):
        plates = (Plate(seed, FAULT_AREA[:2], FAULT_AREA[2:], faults) for seed in range(1900, 1920))
        return Counter(assess_plate(PlateBench(plate)) for plate in plates)["pass"]

    for table in "dark", "bright", "textured", "steel":
        wrong_count = sum(count_passes(Faults(table, at)) for at in [(900, 0), (10, 0), (0, -2)])
        yield Metric(
            f"Passes on a {table} table: no plate, half a plate or one 2 mm off, simulated",
            f"{wrong_count} of 60; good plates: {count_passes(Faults(table))} of 20",
            "0",
            wrong_count == 0,
        )
    wrong_count = sum(count_passes(Faults(straw_tint=strength)) for strength in (0.5, 1))
    yield Metric("Passes with straw tint, simulated", f"{wrong_count} of 40", "0", wrong_count == 0)


def measure_cleaning():
    auto_totals, random_totals, ratios = Campaign(), Campaign(), []
    for seed in COUPON_SEEDS:
        coupon, plates = simulate_coupon_trials(seed), range(100 * seed, 100 * seed + 20)
        before = auto_totals.beam_on_s, random_totals.beam_on_s
        run_campaign(coupon, "auto", plates, auto_totals)
        run_campaign(coupon, "random-search", plates, random_totals)
        ratios.append((auto_totals.beam_on_s - before[0]) / (random_totals.beam_on_s - before[1]))
    rate, random_rate, tiles = (
        np.mean(auto_totals.clean),
        np.mean(random_totals.clean),
        len(auto_totals.clean),
    )
    yield Metric(
        "Tiles at grade A or B, simulated",
        f"{rate:.1%} of {tiles} (random search: {random_rate:.1%})",
        "95%, and no fewer than random search",
        bool(rate >= max(0.95, random_rate)),
    )
    yield Metric(
        "Tiles damaged, simulated",
        f"{auto_totals.damaged} (random search: {random_totals.damaged})",
        "0",
        auto_totals.damaged == 0,
    )
    yield Metric(
        "Plates passed, simulated",
        f"{auto_totals.verdicts.count('pass')} of {len(auto_totals.verdicts)}",
    )
    ratio = auto_totals.beam_on_s / random_totals.beam_on_s
    yield Metric(
        "Beam-on time against random search, simulated",
        f"{ratio:.3f} (by coupon: {', '.join(f'{coupon_ratio:.2f}' for coupon_ratio in ratios)})",
        "0.5",
        ratio <= 0.5,
    )
    stated, observed = np.mean(auto_totals.first_passes, axis=0)
    yield Metric("First passes that cleaned, simulated", f"{observed:.0%}; {stated:.0%} was stated")
    learning = partial(learn, coupon * 32, Goal(), PARAMETER_BOUNDS)
    seconds = measure_min_times(
        learning, partial(learning().choose, RustFeatures(0.9, 1.8, 0.4)), runs=3
    )
    yield Metric("Learning from 2,048 trials", f"{seconds[0] * 1e3:.0f} ms")
    yield Metric("Choosing one tile's settings", f"{seconds[1] * 1e3:.0f} ms")
