"""Dents, bulges, gaps and closed sections."""

import numpy as np
import pandas as pd
import pytest

from burnish.errors import BurnishError
from burnish.messages.profile import SectionMeasured
from burnish.profile.bend import Cut
from burnish.profile.cleaning import clean_profile
from burnish.profile.identifiers import IDENTIFIERS
from burnish.profile.reading import read_profiles
from burnish.profile.scanning import build_record_fields, clean_oblique
from burnish.profile.settings import TubeSettings
from burnish_services.cell_types.tube.job import _judge_sections
from tools.testbed import dents, ray_casting

LIMITS = TubeSettings(nominal_mm=20, max_ovality=0.08)
ANGLE_DEG = np.linspace(-75, 75, 1000)


def generate_arc(offset_mm=0.0):
    radius = np.random.default_rng(0).normal(10 + offset_mm, 0.008, len(ANGLE_DEG))
    return radius * np.sin(np.radians(ANGLE_DEG)), radius * np.cos(np.radians(ANGLE_DEG))


@pytest.fixture
def clean_case(burnish, data):
    def run_case(name, options):
        path = data.parent / "cases" / "tube" / f"{name}.csv"
        return burnish("profile", "clean", path, *options.split(), "--json").rows

    return run_case


@pytest.mark.parametrize(
    ("name", "limit", "field", "depth_mm"),
    [
        ("bulge", "8%", "bulge_mm", 2.4),
        ("bulge-one-view", "8%", "bulge_mm", 2.4),
        ("narrow-dent", "6%", "dent_mm", 2.0),
    ],
)
def test_steep_form_is_measured_and_fails(clean_case, name, limit, field, depth_mm):
    [row] = clean_case(name, f"--nominal-mm 20 --max-ovality {limit}")
    assert row["verdict"] == "fail"
    assert row[field] == pytest.approx(depth_mm, abs=0.1)


def test_three_head_log_is_measured_and_cannot_pass(clean_case):
    [row] = clean_case("log7", "--max-ovality 10%")
    assert 260 <= row["minor_mm"] <= row["major_mm"] <= 300
    assert row["arc_deg"] > 270
    assert row["verdict"] != "pass"


def test_cluttered_log_is_refused(clean_case):
    [row] = clean_case("log22", "--max-ovality 10%")
    assert (row["verdict"], row["reason_code"]) == ("refused", "poor_fit")


def test_xyz_row_blocks_are_parsed(clean_case):
    rows = clean_case("xyz-blocks", "--shape none")
    assert len(rows) == 12
    assert (rows[1]["y_mm"], rows[1]["points"]) == (0.207, 933)


@pytest.mark.accuracy
@pytest.mark.parametrize("view", dents.VIEWS)
def test_form_past_limit_never_passes(view):
    verdicts = dents.count_verdicts(dents.generate_tube(seed, view=view) for seed in range(80))
    assert not verdicts["pass"]
    assert verdicts["fail"] >= 30


@pytest.mark.accuracy
@pytest.mark.parametrize("method", IDENTIFIERS)
def test_paper_methods_pass_only_undented_tubes(method):
    tubes = (dents.generate_tube(s, outlier_fraction=0, has_background=False) for s in range(40))
    assert not dents.count_verdicts(tubes, method)["pass"]
    settings = LIMITS.model_copy(update={"method": method})
    assert clean_profile(*generate_arc(), settings).verdict == "pass"


def test_sparse_steep_bulge_does_not_pass():
    assert not dents.count_verdicts([dents.generate_tube(100_467)])["pass"]


@pytest.mark.parametrize("seed", [200_096, 202_347, 302_722])
def test_form_at_sparse_arc_end_does_not_pass(seed):
    assert not dents.count_verdicts([dents.generate_tube(seed)])["pass"]


@pytest.mark.parametrize("seed", [79, 94, 119, 150, 577, 887, 1051, 1073, 1088, 1661])
def test_occluded_peak_blocks_pass(seed):
    section = clean_profile(*ray_casting.scan_tube(seed)[:3])
    assert (section.verdict, section.reason_code) == ("measure", "discarded_points")


@pytest.mark.parametrize(
    ("generate", "seed"),
    [
        *((ray_casting.scan_tube, seed) for seed in (400_589, 401_082, 403_117, 403_342, 403_517)),
        *((ray_casting.scan_narrow_defect, seed) for seed in (10_007, 12_555, 13_311, 20_557)),
    ],
)
def test_wall_beside_unscanned_arc_blocks_pass(generate, seed):
    section = clean_profile(*generate(seed)[:3])
    assert (section.verdict, section.reason_code) == ("measure", "discarded_points")


@pytest.mark.parametrize(
    ("generate", "seed"),
    [
        *((ray_casting.scan_tube, seed) for seed in (502_359, 502_649, 606_955)),
        *(
            (ray_casting.scan_narrow_defect, seed)
            for seed in (500_351, 500_895, 501_111, 501_935, 503_725, 610_085, 610_871, 638_915)
        ),
    ],
)
def test_few_points_of_flank_defect_block_pass(generate, seed):
    section = clean_profile(*generate(seed)[:3])
    assert (section.verdict, section.reason_code) == ("measure", "discarded_points")


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("point_count", "verdict"), [(1, "measure"), (2, "measure"), (15, "pass")])
def test_offset_at_arc_end_blocks_pass_unless_it_is_a_run(side, point_count, verdict):
    x, z = generate_arc(np.where(np.arange(1000) >= 1000 - point_count, 0.08, 0))
    assert clean_profile(side * x, z, LIMITS).verdict == verdict


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("radius_mm", "verdict"), [(9.9, "measure"), (9.2, "pass")])
def test_point_past_shadow_blocks_pass_only_in_scan_order(side, radius_mm, verdict):
    # Both points are at 82°. The deeper one has a lesser x than the arc's end at 75°.
    x, z = generate_arc()
    point = radius_mm * np.exp(1j * np.radians(82))
    assert (
        clean_profile(side * np.r_[x, point.imag], np.r_[z, point.real], LIMITS).verdict == verdict
    )


@pytest.mark.parametrize("seed", [500_471, 601_572, 603_919, 606_454, 702_106])
def test_peak_lowered_by_outlier_run_does_not_pass(seed):
    assert not dents.count_verdicts([dents.generate_masked_tube(seed)])["pass"]


@pytest.mark.parametrize(
    ("generate", "seed"),
    [(ray_casting.scan_tube, 608_831), (ray_casting.scan_narrow_defect, 728_599)],
    ids=["rib in a gap under 5°", "dent beside a gap under 4°"],
)
def test_narrow_defect_in_short_gap_blocks_pass(generate, seed):
    section = clean_profile(*generate(seed)[:3])
    assert (section.verdict, section.reason_code) == ("measure", "discarded_points")


def test_tall_bulge_is_not_taken_for_a_table():
    assert not dents.count_verdicts([dents.generate_tube(503_652)])["pass"]
    assert not ray_casting.count_verdicts([ray_casting.scan_narrow_defect(500_293)])["pass"]


def test_form_masked_by_outliers_does_not_pass():
    tubes = [dents.generate_tube(seed) for seed in (400_598, 403_899)]
    tubes += [dents.generate_masked_tube(seed) for seed in (10_026, 12_460, 13_827, 21_563)]
    assert not dents.count_verdicts(tubes)["pass"]


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("slope", "verdict"), [(5, "measure"), (0.3, "pass")])
def test_steep_wall_at_arc_end_blocks_pass_but_curl_does_not(side, slope, verdict):
    x, z = generate_arc()
    height_mm = np.linspace(0.03, 0.15, 5)
    angle = np.radians(ANGLE_DEG[-1]) + height_mm / 10 / slope
    x, z = np.r_[x, (10 + height_mm) * np.sin(angle)], np.r_[z, (10 + height_mm) * np.cos(angle)]
    assert clean_profile(side * x, z, LIMITS).verdict == verdict


@pytest.mark.parametrize("seed", [622, 1018, 1357, 1829])
def test_bulge_with_repeated_sweeps_does_not_pass(seed):
    assert clean_profile(*ray_casting.scan_tube(seed)[:3]).verdict != "pass"


def test_duplicate_points_do_not_change_result():
    x, z = generate_arc(-2 * np.exp(-((ANGLE_DEG / 4) ** 2)))
    z[100] += 1
    single, tripled = (clean_profile(np.tile(x, n), np.tile(z, n), LIMITS) for n in (1, 3))
    assert tripled.to_fields() == single.to_fields()
    assert np.array_equal(tripled.surface_mask, np.tile(single.surface_mask, 3))


@pytest.mark.parametrize("centre_deg", [0, 40, 72])
@pytest.mark.parametrize("offset_mm", [-2, 2])
def test_vertical_walled_offset_blocks_pass(centre_deg, offset_mm):
    x, z = generate_arc(np.where(abs(ANGLE_DEG - centre_deg) < 3, offset_mm, 0))
    assert clean_profile(x, z, LIMITS).verdict == "measure"


@pytest.mark.parametrize(("width_deg", "offset_mm"), [(6, 0.5), (3, 2)])
def test_shallow_or_narrow_outlier_run_passes(width_deg, offset_mm):
    x, z = generate_arc(np.where(abs(ANGLE_DEG) < width_deg / 2, offset_mm, 0))
    assert clean_profile(x, z, LIMITS).verdict == "pass"


def test_coarse_sampling_blocks_pass():
    x, z = generate_arc()
    assert clean_profile(x[::20], z[::20], LIMITS).verdict == "pass"
    assert clean_profile(x[::40], z[::40], LIMITS).reason_code == "discarded_points"


def test_deformed_arc_fails_or_is_refused():
    failed, refused = (clean_profile(*ray_casting.scan_tube(seed)[:3]) for seed in (68, 511))
    assert failed.verdict == "fail"
    assert (refused.verdict, refused.reason_code) == ("refused", "poor_fit")


@pytest.mark.accuracy
def test_ray_cast_tubes_pass_only_without_dent():
    dented = ray_casting.count_verdicts(ray_casting.scan_tube(seed) for seed in range(150))
    assert not dented["pass"]
    assert dented["fail"] >= 95
    clean = {"outlier_fraction": 0, "dropout_fraction": 0}
    undented = ray_casting.count_verdicts(
        ray_casting.scan_tube(s, (0, 0), **clean) for s in range(100)
    )
    assert undented["pass"] >= 97


@pytest.mark.accuracy
def test_undented_tubes_pass():
    # Closed sections are left out: there a run of 30 outliers is as wide as a dent.
    tubes = (
        dents.generate_tube(seed, (0, 0), point_count=1280, view=view)
        for seed in range(50)
        for view in ("scanner", "arc")
    )
    verdicts = dents.count_verdicts(tubes)
    assert verdicts["pass"] >= 92
    assert not verdicts["fail"]


@pytest.mark.parametrize(
    "offset_mm",
    [
        np.where(abs(ANGLE_DEG) < 4, np.nan, 0),
        np.where(abs(ANGLE_DEG) < 14, -1.0, 0),
        np.where(np.arange(1000) % 20 < 8, 1.0, 0),
    ],
    ids=["gap", "discarded span", "40% discarded"],
)
def test_missing_evidence_blocks_section_and_job(offset_mm):
    sections = [
        SectionMeasured(**build_record_fields(clean_oblique(*points, LIMITS, Cut())[0], LIMITS))
        for points in (generate_arc(), generate_arc(offset_mm))
    ]
    assert [section.verdict for section in sections] == ["pass", "measure"]
    assert sections[1].reason_code == "discarded_points"
    outcome = _judge_sections(sections)
    assert outcome.verdict == "measure"
    assert sections[1].pass_blocked in outcome.summary
    assert outcome.pass_blocked == sections[1].pass_blocked
    assert outcome.reason_code == "discarded_points"


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float64", "str"])
def test_series_are_read_by_position_with_missing_values(dtype):
    x, z = generate_arc()
    table = pd.DataFrame({"x": x, "z": z}, index=np.arange(len(x))[::-1]).astype(dtype)
    table.iloc[3, 1] = pd.NA
    section = clean_profile(table["x"], table["z"], LIMITS)
    assert section.verdict == "pass"
    assert 3 in section.outliers
    with pytest.raises(BurnishError, match=r"Series of numbers, not DataFrame"):
        clean_profile(table, table["z"])


@pytest.mark.parametrize(
    "settings", [LIMITS, TubeSettings(shape="none"), TubeSettings(method="rlwr-3sigma")]
)
def test_arguments_are_not_modified(settings):
    x, z = generate_arc(np.where(abs(ANGLE_DEG) < 1, 2, 0))
    order = np.argsort(x)
    x, z = x[order], z[order]
    expected = np.array([x, z])
    clean_profile(x, z, settings)
    clean_profile(x, np.ma.masked_greater(z, 11, copy=False), settings)
    assert np.array_equal([x, z], expected)


def test_sequences_are_accepted_and_other_types_raise():
    x, z = generate_arc()
    assert clean_profile(list(x), tuple(z), LIMITS).verdict == "pass"
    for value in ("scan.csv", np.c_[x, z], {"x": x}, None):
        with pytest.raises(BurnishError, match="x_mm must be a one-dimensional"):
            clean_profile(value, z)
    with pytest.raises(BurnishError, match="must be a TubeSettings"):
        clean_profile(x, z, {"max_ovality": 0.08})
    with pytest.raises(BurnishError, match="str or a Path"):
        read_profiles(x)
