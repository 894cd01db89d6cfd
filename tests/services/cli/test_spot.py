import cv2
import numpy as np
import pytest

from burnish.sim.spots import example


@pytest.fixture
def save_image(tmp_path):
    def write_image(name, pixels):
        cv2.imwrite(str(tmp_path / name), pixels)
        return tmp_path / name

    return write_image


@pytest.mark.integration
@pytest.mark.parametrize("method", ["auto", "hu-moments"])
def test_locate_reports_spot_refusal_and_corrupt_file(burnish, save_image, tmp_path, method):
    sample, broken, plot = example("saturated", 3), tmp_path / "broken.png", tmp_path / "plot.png"
    broken.write_text("no picture")
    files = (
        save_image("a.png", sample.frame),
        broken,
        save_image("dark.png", example("empty", 1).frame),
    )
    result = burnish("spot", "locate", *files, "--json", "--method", method, "--plot", plot)
    spot, dark = result.rows
    assert (spot["x_px"], spot["y_px"]) == pytest.approx(
        (sample.beam.x_px, sample.beam.y_px), abs=3
    )
    assert (spot["refused"], spot["saturated"], spot.keys()) == (None, True, dark.keys())
    assert (dark["x_px"], dark["uncertainty_px"], dark["complete"]) == (None, None, None)
    assert "No beam" in dark["refused"]
    assert (result.status, result.err.count("\n"), "broken.png" in result.err) == (1, 1, True)
    assert cv2.imread(str(plot)).shape[1] > 1000


def test_averaged_reference_locates_truncated_beam(burnish, save_image, tmp_path):
    sample, reference = example("cut", 2), tmp_path / "beam.png"
    views = [save_image(f"{n}.png", np.roll(sample.whole(n), 9 * n, axis=1)) for n in range(3)]
    (taught,) = burnish("spot", "teach", *views, "--out", reference, "--json").rows
    assert taught["major_px"] == pytest.approx(2 * sample.beam.major_radius_px, rel=0.05)
    cut = save_image("cut.png", sample.frame)
    (spot,) = burnish("spot", "locate", cut, "--reference", reference, "--json").rows
    assert (spot["x_px"], spot["y_px"]) == pytest.approx(
        (sample.beam.x_px, sample.beam.y_px), abs=0.4
    )
    assert (spot["centring"], spot["complete"]) == ("taught", False)


def test_dark_reference_error_names_file(burnish, save_image):
    dark, whole = (
        save_image("dark.png", example("empty", 1).frame),
        save_image("a.png", example("whole", 1).frame),
    )
    result = burnish("spot", "locate", whole, "--reference", dark)
    assert (result.status, result.out) == (1, "")
    assert "dark.png: cannot be taught. No beam" in result.err


def test_teach_does_not_overwrite_input(burnish, save_image):
    whole = save_image("a.png", example("whole", 1).frame)
    before = whole.read_bytes()
    assert burnish("spot", "teach", whole, "--out", whole).status == 1
    assert whole.read_bytes() == before


@pytest.mark.integration
def test_directory_argument_expands_to_images(burnish, save_image, tmp_path):
    assert "contains no matching files" in burnish("spot", "locate", tmp_path).err
    files = [
        save_image(name, example("whole", 1).frame) for name in ("b.PNG", "a.png", ".hidden.png")
    ]
    (tmp_path / "Thumbs.db").write_text("")
    result = burnish("spot", "locate", tmp_path, files[0], "--json")
    assert [row["file"] for row in result.rows] == [str(files[index]) for index in (1, 0, 0)]
