import cv2
import pytest

from tools.testbed.traces import write_trace


@pytest.mark.integration
def test_measure_answers_refuses_and_reports_errors(burnish, data, tmp_path):
    trace, short = write_trace(tmp_path / "a.csv", 1), write_trace(tmp_path / "b.csv", 1, 0.5)
    files = trace, short, tmp_path / "missing.csv", data / "topography" / "zygo-microscope.dat"
    result = burnish("topography", "measure", *files, "--json", "--plot", tmp_path / "plot.png")
    profile, refused, surface = result.rows
    assert result.status == 1
    assert "missing.csv: No such file" in result.err
    assert (profile["ra_um"], profile["cutoff_mm"]) == pytest.approx((1, 0.8), rel=2e-3)
    assert (refused["ra_um"], refused["reason_code"]) == (None, "trace_too_short")
    assert (surface["cutoff_mm"], surface["direction"]) == (None, "areal")
    assert cv2.imread(str(tmp_path / "plot.png")) is not None


def test_table_states_the_conditions(burnish, tmp_path):
    trace = write_trace(tmp_path / "a.csv", 1)
    output = burnish("topography", "measure", trace, "--standard", "iso4287").out
    assert "follows ISO 4287, λc 0.8 mm, λs 2.5 µm, form linear, 4 mm along x" in output


def test_prefiltered_profile_is_evaluated_as_it_is(burnish, tmp_path):
    trace = write_trace(tmp_path / "a.csv", 1)
    options = "--prefiltered", "--cutoff-mm", 0.8, "--json"
    (row,) = burnish("topography", "measure", trace, *options).rows
    assert (row["filtered_by"], row["section_count"]) == ("instrument", 6)
    assert row["ra_um"] == pytest.approx(7.2, rel=0.02)
