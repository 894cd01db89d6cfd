"""`burnish quality` on the published tables and on a journal."""

import re

import numpy as np
import pytest
from pytest import approx

from burnish.messages.audit import SettingsRecorded
from burnish.records.control_charts import ControlMonitor
from tools.testbed.console import INJECTION_TEXT
from tools.testbed.recording import BAD, GOOD

STABLE_VALUES = np.random.default_rng(3).normal(1, 0.05, 30).round(4).tolist()


@pytest.fixture
def run_quality(burnish):
    def run_command(*arguments):
        result = burnish("quality", *arguments, "--json")
        assert result.status == 0, result.err
        (row,) = result.rows
        return row

    return run_command


@pytest.fixture
def production(recording):
    """30 stable parts of lot L1, and a refused one."""
    for index, value in enumerate(STABLE_VALUES):
        recording.add_image(value, f"P{index}", lot="L1")
    recording.add_image(1, "blurred", lot="L1", refused="blurred")
    return recording


def record_model_change(production):
    changes = [{"key": "roughness.model (file)", "old": "a", "new": "b"}]
    detail = production.cell.model_dump(mode="json", include={"recipes"})
    production.commit_results(SettingsRecorded(version="0", changes=changes, detail=detail))


def assert_fields(row, tolerance, **expected):
    assert {name: row[name] for name in expected} == approx(expected, abs=tolerance)


def test_aiag_gauge_study(run_quality, data):
    row = run_quality("grr", data / "quality/aiag-gauge-rr.csv")
    assert_fields(row, 0.005, grr_percent=27.86, contribution_percent=7.76, ndc=4)
    assert_fields(row, 1e-6, repeatability_std=0.199933, reproducibility_std=0.226838)
    assert_fields(row, 1e-6, grr_std=0.302372, part_std=1.042327, total_std=1.0853)
    sums = [source["sum_of_squares"] for source in row["anova"]]
    assert sums == approx([88.3619, 3.1673, 0.3590, 2.7589], abs=1e-4)
    assert_fields(row["anova"][2], 1e-3, f=0.434, p_value=0.974)


def test_type1_study(run_quality, data):
    command = "type1", data / "quality/type1-gauge.csv", "--reference", -4, "--tolerance", 15
    row = run_quality(*command)
    assert_fields(row, 1e-4, mean=-3.946, std=0.4200146, bias=0.054, t=0.9091, p_value=0.3677)
    assert_fields(row, 0.005, cg=1.19, cgk=1.15)
    assert_fields(
        run_quality(*command, "--fraction", "15%", "--sigmas", 4), 0.005, cg=1.34, cgk=1.27
    )


def test_piston_rings(run_quality, data, tmp_path):
    table = data / "quality/pistonrings.csv"
    row = run_quality("chart", table, "--rules", "all", "--plot", tmp_path / "chart.png")
    assert_fields(row, 6e-6, centre=74.00118, lower=73.98805, upper=74.0143, sigma=0.009785039)
    assert_fields(row, 2e-6, range_centre=0.02276, range_upper=0.048125)
    violations = {rule: points for rule, points in row["violations"].items() if points}
    assert violations == {"1": [37, 38, 39], "5": [35, 37, 38, 39, 40], "6": [35, 38, 39, 40]}
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
    options = "--baseline", 25, "--level", "95%", "--within-df", 124
    row = run_quality("capability", table, "--min", 73.95, "--max", 74.05, *options)
    assert_fields(row, 1e-5, pp=1.65509, ppk=1.61616)
    assert_fields(
        row, 0.005, cp=1.7, cp_low=1.49, cp_high=1.91, cpk=1.66, cpk_low=1.45, cpk_high=1.88
    )


def test_individuals_charts(run_quality, data):
    row = run_quality("chart", data / "quality/viscosity.csv")
    assert_fields(row, 1e-5, centre=34.088, sigma=0.5076521, lower=32.56504, upper=35.61096)
    assert list(row["violations"]) == ["1", "2"]
    row = run_quality("chart", data / "quality/nist-flow-rate.csv")
    assert_fields(row, 1e-4, centre=50.81, range_centre=1.8778, lower=45.8159, upper=55.8041)


def test_unbalanced_study_is_a_refusal(run_quality, data, tmp_path):
    lines = (data / "quality/aiag-gauge-rr.csv").read_text().splitlines()
    (tmp_path / "study.csv").write_text("\n".join(lines[:-1]))
    row = run_quality("grr", tmp_path / "study.csv")
    assert (row["grr_percent"], row["ndc"], row["reason_code"]) == (None, None, "unbalanced_study")
    assert "part 10 by operator C has 2" in row["refused"]


def test_bias_converts_the_reference_unit(run_quality, tmp_path):
    rows = [f"{index / 1000},{index + 0.5 + 0.1 * (-1) ** index}" for index in range(1, 7)]
    (tmp_path / "bias.csv").write_text("\n".join(["reference (mm),value (µm)", *rows]))
    assert run_quality("bias", tmp_path / "bias.csv")["bias"] == approx(0.5)


def test_journal_figures_count_every_part_once(run_quality, production):
    production.add_image(BAD, "P0", dry_run=True)
    production.add_rework("P1")
    production.add_image(BAD, "P1")
    row = run_quality("capability", production.path)
    assert_fields(
        row, 1e-9, mean=np.mean(STABLE_VALUES), value_count=30, refused_count=1, maximum=2
    )
    assert row["predicted"] and "predicted" in row["notes"][0]
    production.add_image(BAD, "P2")  # A further image of one run counts if it is worse.
    assert run_quality("capability", production.path, "--lot", "L1")["outside_count"] == 1


def test_bias_from_gauge_readings_omits_withdrawn_ones(run_quality, production):
    for index, value in enumerate(STABLE_VALUES[:8]):
        production.add_reading(value - 0.1 + 0.01 * (-1) ** index, f"P{index}")
    production.add_withdrawal(production.add_reading(1.9, "P9"))
    production.add_reading(1, "blurred")
    assert_fields(
        run_quality("bias", production.path), 1e-9, bias=0.1, sample_count=8, refused_count=1
    )
    assert run_quality("chart", production.path, "--quantity", "gauge.ra_um")["charted_count"] == 9


def test_frozen_limits_do_not_absorb_a_shift(run_quality, production, monkeypatch):
    monkeypatch.setattr("burnish.records.control_charts.OPEN_PART_DELAY_S", 0)
    upper = run_quality("baseline", production.path)["upper"]
    monitor, points = ControlMonitor(production.journal), []
    for index, value in enumerate([1.08] * 9 + [1.6]):
        production.add_image(value, f"S{index}")
        if index == 5:
            record_model_change(production)
            monitor = ControlMonitor(production.journal)  # As after a restart.
        points += production.journal.commit(monitor.create_points())
    assert [point.violated_rules for point in points] == [""] * 8 + ["2", "1,2"]
    assert [(point.number, point.upper) for point in points] == [(n, upper) for n in range(1, 11)]
    assert monitor.create_points() == []
    row = run_quality("chart", production.path)
    assert (row["frozen"], row["upper"], row["violations"]["1"][-1]) == (True, upper, 40)


def test_mixed_limits_are_stated(burnish, run_quality, production, tmp_path):
    production.set_limit(9)
    assert "limits changed" not in str(run_quality("capability", production.path)["notes"])
    production.add_image(1, "last")
    row = run_quality("capability", production.path)
    assert row["maximum"] == 9 and "limits changed" in str(row["notes"])
    burnish("export", production.path, "--out", tmp_path / "parts.dfq")
    assert b"K2900/1 The recipe's limits changed" in (tmp_path / "parts.dfq").read_bytes()


def test_image_below_the_minimum_is_not_hidden_by_a_higher_one(run_quality, production):
    production.add_image(0.2, "P0", verdict="fail")
    production.add_image(1.1, "P0")
    assert run_quality("capability", production.path, "--min", 0.5)["outside_count"] == 1


def test_mixed_models_are_stated_and_not_frozen(burnish, run_quality, production):
    record_model_change(production)
    production.add_image(1, "last")
    assert "model changed" in str(run_quality("capability", production.path)["notes"])
    result = burnish("quality", "baseline", production.path)
    assert result.status == 1 and "model changed" in result.err


def test_gauge_series_has_the_worst_reading_before_rework(run_quality, production):
    for index, value in enumerate(STABLE_VALUES[:10]):
        production.add_reading(value, f"P{index}")
    production.add_reading(BAD, "P0")
    production.add_reading(GOOD, "P0")
    row = run_quality("capability", production.path, "--quantity", "gauge.ra_um")
    assert (row["value_count"], row["outside_count"]) == (10, 1)


def test_report_on_few_parts_shows_violations(run_quality, production, tmp_path):
    run_quality("baseline", production.path)
    for index in range(3):
        production.add_image(1.6, f"S{index}", lot="L2")
    run_quality("report", production.path, "--lot", "L2", "--out", tmp_path / "lot.html")
    assert "beyond 3 sigma</dt><dd>3 points" in (tmp_path / "lot.html").read_text()


def test_short_baseline_is_not_frozen(burnish, production):
    result = burnish("quality", "baseline", production.path, "--subgroup-size", 5)
    assert result.status == 1 and "needs 100 parts" in result.err


def test_lot_report_is_self_contained_and_escaped(run_quality, production, tmp_path):
    production.add_image(BAD, INJECTION_TEXT, lot="L1")
    production.add_override("pass", "blurred")
    production.add_image(GOOD, "other", lot="L2")
    run_quality("report", production.path, "--lot", "L1", "--out", tmp_path / "lot.html")
    page = (tmp_path / "lot.html").read_text()
    assert "<dt>Parts</dt><dd>32</dd>" in page and "<dt>Yield</dt><dd>96.8%</dd>" in page
    assert "(predicted)" in page and "Refused parts (1)" in page and "overridden to pass" in page
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "href=", "src=", "url("))


def test_station_without_evidence_is_not_qualified(burnish, production, tmp_path):
    options = "--recipe", "single", "--out", tmp_path / "station.html", "--json"
    result = burnish("quality", "qualify", production.path, *options, "--since", "2020-03-04")
    assert "2020-03-04" in (tmp_path / "station.html").read_text()
    (row,) = result.rows
    assert (result.status, row["qualified"]) == (1, False)
    assert {criterion["result"] for criterion in row["criteria"]} == {"missing"}
    evidence = {criterion["name"]: criterion["evidence"] for criterion in row["criteria"]}
    assert "Studies page" in evidence["Gauge R&R"]


def test_independent_reader_parses_aqdef_export(burnish, production, tmp_path):
    from aqdefreader import read_dfq_file

    production.add_image(1.5, "表\r\nK0001/1 9…K0001/1 8", lot="a lot with a long name")
    production.add_reading(1.25, "P3")
    path = tmp_path / "parts.dfq"
    assert burnish("export", production.path, "--out", path, "--json").rows[0]["parts"] == 32
    assert path.read_bytes().startswith(b"K0100 2\r\n")
    (part_type,) = read_dfq_file(str(path)).get_parts()
    predicted, gauged = part_type.get_characteristics()
    assert [predicted.get_data(key) for key in ("K2002", "K2111", "K2142")] == [
        "Ra (predicted)",
        "2.0",
        "um",
    ]
    assert [float(reading.value) for reading in predicted.get_measurements()] == [
        *STABLE_VALUES,
        0,
        1.5,
    ]
    assert [float(reading.value) for reading in gauged.get_measurements()][2:5] == [0, 1.25, 0]
    assert path.read_bytes().count(b"K0002/1 255\r\n") == 1
    assert b"\x85" not in path.read_bytes()  # A line break in Latin-1.
    assert b"a lot with a long name" in path.read_bytes()


def test_pages_show_no_field_name_or_backtick(burnish, production, tmp_path, monkeypatch):
    monkeypatch.chdir(production.path.parent)
    production.add_reading(1.25, "P3")
    assert burnish("quality", "baseline").status == 0
    for command in ["report"], ["qualify", "--recipe", "single"]:
        burnish("quality", *command, "--out", tmp_path / "page.html")
        body = (tmp_path / "page.html").read_text().partition("<body>")[2]
        text = re.sub(r"<code>.*?</code>|<[^>]*>", " ", body)
        assert "Ra" in text and not re.findall(r"`|\b[a-z]+_[a-z_]+\b", text)
    assert "<code>burnish station calibrate</code>" in body


def test_cell_file_is_optional(burnish, production, monkeypatch):
    monkeypatch.chdir(production.path.parent)
    for command in ["capability"], ["chart"], ["golden", "check"]:
        assert burnish("quality", *command).status == 0
    assert "P3" in burnish("quality", "golden", "add", "P3").err
