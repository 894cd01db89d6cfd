import cv2
import numpy as np
import pytest

from burnish.profile.reading import read_profiles
from burnish.profile.section import Ellipse
from burnish.sim.stripe import Scanner
from burnish.sim.tube import scan
from tests.support.scanner import render_pin_views

TUBE = scan(3, tube_share=0.5, ellipticity=0.1)


@pytest.fixture
def profile_path(tmp_path):
    np.savetxt(path := tmp_path / "tube.csv", np.c_[TUBE.x_mm, TUBE.z_mm], delimiter=",")
    return path


def test_clean_json_fields(burnish, profile_path):
    [row] = burnish("profile", "clean", profile_path, "--max-ovality", "8%", "--json").rows
    assert (row["file"], row["refused"], row["verdict"]) == (str(profile_path), None, "fail")
    assert row["outliers"] == np.flatnonzero(~TUBE.on_tube).tolist()
    assert row["major_mm"] == pytest.approx(TUBE.ellipse.major_mm, abs=0.02)
    assert row["ellipticity"] == pytest.approx(1 - row["minor_mm"] / row["major_mm"])
    assert row["ellipticity_low"] < 0.1 < row["ellipticity_high"]
    assert row["after"]["rmse"] < 0.1


@pytest.mark.integration
@pytest.mark.parametrize("shape", ["ellipse", "circle", "none"])
def test_surface_points_are_written_and_plotted(burnish, profile_path, tmp_path, shape):
    round_tube = scan(1, ellipticity=0)
    np.savetxt(profile_path, np.c_[round_tube.x_mm, round_tube.z_mm])
    output_path, plot = tmp_path / "kept.csv", tmp_path / "kept.png"
    options = ["--shape", shape, "--out", output_path, "--plot", plot, "--json"]
    rows = burnish("profile", "clean", profile_path, profile_path, *options).rows
    expected = pytest.approx(np.delete(round_tube.z_mm, rows[0]["outliers"]))
    assert [profile.z_mm for profile in read_profiles(output_path)] == [expected] * 2
    assert cv2.imread(plot).std() > 10


@pytest.mark.integration
def test_refusal_exits_zero_and_missing_file_does_not_stop_batch(burnish, profile_path, tmp_path):
    (empty := tmp_path / "empty.csv").touch()
    refusal = burnish("profile", "clean", empty, "--json", "--plot", tmp_path / "empty.png")
    assert (refusal.status, refusal.rows[0]["outliers"]) == (0, None)
    assert "empty" in refusal.rows[0]["refused"]
    result = burnish("profile", "clean", tmp_path / "absent.csv", profile_path, "--json")
    assert (result.status, len(result.rows)) == (1, 1)
    assert "absent.csv" in result.err


def test_input_is_not_overwritten(burnish, profile_path):
    before = profile_path.read_bytes()
    assert burnish("profile", "clean", profile_path, "--out", profile_path).status == 1
    assert profile_path.read_bytes() == before


@pytest.mark.parametrize(
    "arguments",
    ["--max-ovality 8", "--nominal-mm -1", "--shape circle --max-ovality 8%", "--columns x,y"],
)
def test_usage_error_exits_2(burnish, profile_path, arguments):
    assert burnish("profile", "clean", profile_path, *arguments.split()).status == 2


@pytest.mark.accuracy
def test_calibrate_then_clean_stripe_image(burnish, tmp_path):
    pin_views = render_pin_views()
    pins, image_path = [tmp_path / f"{name}.png" for name in pin_views], tmp_path / "tube.png"
    for path, view in zip(pins, pin_views.values(), strict=True):
        cv2.imwrite(path, view)
    cv2.imwrite(image_path, Scanner().render_image(Ellipse(0, -4, 21, 19, 0), 1))
    output_path = tmp_path / "scanner.json"
    views = burnish(
        "profile", "calibrate", *pins, "--diameter-mm", 16, "--out", output_path, "--json"
    ).rows
    assert max(abs(view["error_mm"]) for view in views) < 0.02
    assert "--calibration" in burnish("profile", "clean", image_path, "--json").rows[0]["refused"]
    [row] = burnish("profile", "clean", image_path, "--calibration", output_path, "--json").rows
    assert row["minor_low_mm"] < 19 < row["minor_high_mm"] < row["minor_low_mm"] + 0.15
    assert (
        "not a calibration"
        in burnish("profile", "clean", image_path, "--calibration", image_path).err
    )
