"""The `large-plate` recipe of `burnish init --kind cleaning`, simulated, on 20 plates in sequence
after one coupon. The job's own code runs without services: times are the planned moves plus the
nominal capture and analysis times, and Ra is the true value. The close-up camera has 160 x 120
pixels. Grades and damage are the simulator's true ones. The recipe was tuned on other plates.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from burnish.rust.grades import CLEAN_GRADES
from burnish_services.cell_types.cleaning.job import check_job
from tools.testbed.ideal_cleaning_cell import create_ideal_cell
from tools.testbed.metrics import Metric

PLATE_COUNT = 20


def run() -> Iterator[Metric]:
    yield from measure_plates("large-plate", {})


def measure_plates(name, changes, plate_count=PLATE_COUNT):
    with tempfile.TemporaryDirectory() as directory:
        cell = create_ideal_cell(Path(directory), changes)
        rows = [measure_plate(cell, f"unseen-{index}") for index in range(plate_count)]
    passed, damaged, rusty, cycle_s, ratio, gap, is_bounded, *errors = np.array(rows).T
    stages = "`job check`'s estimate", "estimate before emission", "estimate after the pilots"
    for quantity, measured, target, is_met in (
        ("plates passed", f"{passed.sum():.0f} of {len(rows)}", "95%", passed.mean() >= 0.95),
        ("tiles damaged", f"{damaged.sum():.0f}", "0", not damaged.any()),
        ("rusty tiles on passed plates", f"{rusty @ passed:.0f}", "0", not rusty @ passed),
        (
            "cycle time",
            f"{format_range(cycle_s, '.0f')} s; under 400 s on {np.sum(cycle_s < 400)}",
            "400 s",
            cycle_s.max() < 400,
        ),
        ("cycle over beam-on time", format_range(ratio, ".2f"), "1.5", ratio.max() <= 1.5),
        *(
            (
                f"error of {stage}",
                f"{format_range(error, '+.0%')}; within 10% on {np.sum(np.abs(error) <= 0.1)}",
                "10%",
                np.abs(error).max() <= 0.1,
            )
            for stage, error in zip(stages, errors, strict=True)
        ),
        (
            "first passes, cleaned minus stated",
            format_range(gap, "+.0%"),
            "15%",
            np.abs(gap).max() <= 0.15,
        ),
    ):
        yield Metric(f"{name}: {quantity}, simulated", measured, target, bool(is_met))
    yield Metric(
        f"{name}: plates within `job check`'s time for heavy rust, simulated",
        f"{is_bounded.sum():.0f} of {len(rows)}",
    )
    # An estimate within 10% of one plate's time also fits those up to 1.1 / 0.9 times as long.
    ratios = cycle_s / cycle_s[:, None]
    yield Metric(
        f"{name}: most plates that any one estimate is within 10% of, simulated",
        f"{np.sum((ratios >= 1) & (ratios <= 1.1 / 0.9), axis=1).max()} of {len(rows)}",
    )


def measure_plate(cell, part):
    check = check_job(cell.cell, cell.cell.recipes["large-plate"], None)
    outcome = cell.run_part("large-plate", part)
    values, truths, cycle = outcome.values, cell.list_true_tiles(), cell.cycle
    row = (
        outcome.verdict == "pass",
        sum(truth.damaged for truth in truths),
        sum(truth.grade not in CLEAN_GRADES for truth in truths),
        cycle.total_s,
        cycle.total_s / cycle.beam_s,
        values["first_pass_share"] - values["first_pass_probability"],
        cycle.total_s <= check["heavy_rust_cycle_s"],
        check["cycle_s"] / cycle.total_s - 1,
        *(
            cell.get_stated_total_s(step) / cycle.total_s - 1
            for step in ("plan the passes", "clean")
        ),
    )
    print(part, *(f"{value:.3g}" for value in row), outcome.summary, file=sys.stderr, flush=True)
    return row


def format_range(values, specification):
    return f"{values.min():{specification}} to {values.max():{specification}}"
