from dataclasses import replace

import cv2
import numpy as np
import pytest

from burnish.cleaning.parameters import PassParameters
from burnish.cleaning.trials import read_trials, write_trials
from burnish.errors import BurnishError
from burnish.files.images import read_image
from burnish.files.tables import write_table
from burnish.sim.plate import Plate
from tools.testbed.rust_images import STEEL, create_banded_image

HEADER = "energy_mj,frequency_khz,pulse_ns,speed_mm_s,spacing_mm,grade_after,damaged"


def simulate_scan_head(energy_mj, frequency_khz, pulse_ns, speed_mm_s, spacing_mm):
    """A process unlike the simulator's: grade and damage."""
    dose = max(energy_mj - 3, 0) * frequency_khz / (speed_mm_s * spacing_mm)
    grade = "A" if dose > 0.6 else "B" if dose > 0.45 else "C" if dose > 0.2 else "D"
    return grade, "yes" if energy_mj > 8 + speed_mm_s / 5000 else "no"


@pytest.mark.accuracy
def test_graded_coupon_gives_fast_clean_settings(burnish, tmp_path):
    table = tmp_path / "coupon.csv"
    ranges = "--speed-mm-s", 500, 5000, "--spacing-mm", 0.02, 0.2
    rows = burnish("laser", "plan", *ranges, "--out", table, "--json").rows
    tried = [PassParameters(*(row[name] for name in PassParameters._fields)) for row in rows]
    assert len(tried) == 64 and max(parameters.beam.power_w for parameters in tried) <= 210
    assert "Fill in grade_after" in burnish("laser", "choose", table).err

    write_table(
        table,
        HEADER.split(","),
        [(*parameters, *simulate_scan_head(*parameters)) for parameters in tried],
    )
    assert "exists" in burnish("laser", "plan", "--out", table).err
    (row,) = burnish("laser", "choose", table, "--json", "--plot", tmp_path / "plot.png").rows
    chosen = PassParameters(*(row[name] for name in PassParameters._fields))
    assert simulate_scan_head(*chosen) in (("A", "no"), ("B", "no"))
    assert chosen.rate_mm2_s > 140  # The true optimum is about 300.
    assert read_image(tmp_path / "plot.png").size


@pytest.mark.parametrize("method", ["auto", "random-search"])
@pytest.mark.integration
def test_chooses_settings_per_image(burnish, tmp_path, coupon, method):
    write_trials(table := tmp_path / "trials.csv", coupon)
    files = [tmp_path / name for name in ("rusty.png", "bare.png", "dark.png")]
    rusty = Plate(0).photograph((120, 115), (10, 7.5), (120, 160))
    for file, image in zip(files, (rusty, create_banded_image(STEEL), rusty // 20), strict=True):
        cv2.imwrite(file, image)
    rows = burnish("laser", "choose", table, *files, "--method", method, "--json").rows
    assert rows[0]["energy_mj"] > 3 and rows[0]["refused"] is None
    assert "clean already" in rows[1]["refused"] and "dark" in rows[2]["refused"]
    assert rows[1]["energy_mj"] is rows[2]["energy_mj"] is None


def test_reports_baseline_and_lack_of_skill(burnish, tmp_path, coupon):
    write_trials(table := tmp_path / "trials.csv", coupon)
    result = burnish("laser", "choose", table, "--json")
    (row,) = result.rows
    assert row["clean_brier"] < row["clean_baseline_brier"] and row["damage_has_skill"]
    assert "predicting the mean" in result.err and "no skill" not in result.err

    shuffled = np.random.default_rng(0).permutation(len(coupon))
    pairs = zip(coupon, shuffled, strict=True)
    write_trials(table, [replace(trial, settings=coupon[index].settings) for trial, index in pairs])
    result = burnish("laser", "choose", table, "--json")
    assert "no skill" in result.err and not result.rows[0]["damage_has_skill"]


def test_reads_units_percentages_and_unfinished_rows(tmp_path, caplog):
    (table := tmp_path / "trials.csv").write_text(
        "Pulse energy (µJ);Frequency [Hz];Pulse width (ns);Speed (mm/min);Hatch (µm);"
        "Rust after (%);Damaged\n6500;20000;100;6000;500;2,5;No\n7000;20000;100;6000;500;;\n"
    )
    (trial,) = read_trials(table)
    assert trial.settings == pytest.approx((6.5, 20, 100, 100, 0.5))
    assert trial.rust_after == (0.025, 0.025)
    assert "skipped rows 3 (no result)" in caplog.text


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("nan,20,100,100,0.5,A,no", "row 2: energy_mj"),
        ("5,20,100,0,0.5,A,no", "row 2: speed_mm_s is 0"),
        ("5,20,100,100,0.5,E,no", "row 2: grade_after is 'E'"),
        ("5,20,100,100,0.5,A,", "row 2: damaged is ''"),
    ],
)
def test_invalid_cell_error_names_row_and_column(tmp_path, row, fault):
    (table := tmp_path / "trials.csv").write_text(f"{HEADER}\n{row}\n")
    with pytest.raises(BurnishError, match=fault):
        read_trials(table)
