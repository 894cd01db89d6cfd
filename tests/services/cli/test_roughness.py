import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from burnish.roughness import svr
from burnish.roughness.model import RoughnessModel
from burnish.sim.surface import specimen
from tools.testbed.traces import write_trace

FAST = ("--features", "multiscale,pairs")


def write_subset(labels_path, row_count):
    subset_path = labels_path.with_name(f"{row_count}.csv")
    subset_path.write_text("\n".join(labels_path.read_text().splitlines()[: row_count + 1]))
    return subset_path


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setattr(svr, "PARTICLE_COUNT", 6)
    monkeypatch.setattr(svr, "STEP_COUNT", 2)


@pytest.fixture
def image_path(tmp_path):
    cv2.imwrite(str(tmp_path / "part.png"), specimen(7, (240, 320), 2.5).image)
    return tmp_path / "part.png"


@pytest.mark.accuracy
@pytest.mark.parametrize(
    "options",
    [FAST, ("--method", "ipso-svr", "--features", "tamura,eglcm"), ("--method", "bp", *FAST)],
)
def test_train_then_predict(burnish, ra_labels_path, tmp_path, short_search, options):
    model, plot = tmp_path / "m.burnish", tmp_path / "fit.png"
    trained = burnish(
        "roughness", "train", ra_labels_path, "--out", model, "--plot", plot, *options
    )
    assert trained.status == 0
    assert "mape_percent" in trained.out
    assert RoughnessModel(model).card.label_table == str(ra_labels_path.resolve())
    assert "Too few specimens" in trained.err
    assert "Train with --calibration" in trained.err
    assert "baseline_mape_percent" in trained.out
    assert cv2.imread(str(plot)) is not None
    images = ra_labels_path.parent / "2.png", ra_labels_path.parent / "9.png"
    smooth, rough = burnish("roughness", "predict", model, *images, "--json").rows
    assert smooth["low_um"] < smooth["ra_um"] < rough["ra_um"] < rough["high_um"]


@pytest.mark.accuracy
def test_evaluate_compares_every_combination(burnish, ra_labels_path, short_search):
    labels_path = write_subset(ra_labels_path, 6)
    methods = ("--method", "auto", "--method", "grid-svr")
    kernels = ("--kernel", "rbf", "--kernel", "linear")
    rows = burnish("roughness", "evaluate", labels_path, *methods, *kernels, *FAST, "--json").rows
    assert [(row["method"], row["kernel"]) for row in rows] == [
        ("auto", None),
        ("grid-svr", "rbf"),
        ("grid-svr", "linear"),
    ]
    assert all({"mape_percent", "within_10_percent", "coverage_percent"} <= set(r) for r in rows)


@pytest.mark.accuracy
@pytest.mark.parametrize(("limit", "verdict"), [(4, "pass"), (2.5, "measure"), (1.5, "fail")])
def test_limit_gives_verdict(burnish, ra_model_path, image_path, limit, verdict):
    result = burnish("roughness", "predict", ra_model_path, image_path, "--max-um", limit, "--json")
    assert result.rows[0]["verdict"] == verdict


@pytest.mark.accuracy
def test_predict_continues_after_refusal_and_corrupt_file(
    burnish, ra_model_path, image_path, tmp_path
):
    dark, truncated, plot = tmp_path / "dark.png", tmp_path / "cut.png", tmp_path / "maps.png"
    cv2.imwrite(str(dark), np.zeros((240, 320), np.uint8))
    truncated.write_bytes(image_path.read_bytes()[:900])
    assert burnish("roughness", "predict", ra_model_path, dark).status == 0
    result = burnish(
        "roughness", "predict", ra_model_path, dark, truncated, image_path, "--json", "--plot", plot
    )
    assert result.status == 1
    assert "cut.png" in result.err
    assert [(row["file"], row["ra_um"] is None) for row in result.rows] == [
        (str(dark), True),
        (str(image_path), False),
    ]
    assert cv2.imread(str(plot)) is not None


@pytest.mark.accuracy
def test_input_errors_name_their_rows(burnish, ra_labels_path, tmp_path):
    directory = shutil.copytree(ra_labels_path.parent, tmp_path / "photos")
    (directory / "0.png").write_bytes(b"not an image")
    cv2.imwrite(str(directory / "3.png"), np.zeros((128, 160), np.uint8))
    result = burnish("roughness", "train", directory / "labels.csv", "--out", tmp_path / "m", *FAST)
    broken, blank = result.err.splitlines()
    assert "row 2" in broken
    assert "row 5: the image is blank" in blank
    assert not (tmp_path / "m").exists()


@pytest.mark.accuracy
@pytest.mark.parametrize(("specimens", "status"), [(4, 1), (5, 0)])
def test_too_few_specimens_are_reported(burnish, ra_labels_path, tmp_path, specimens, status):
    subset_path = write_subset(ra_labels_path, specimens)
    result = burnish("roughness", "train", subset_path, "--out", tmp_path / "m", "--json", *FAST)
    assert result.status == status
    assert "too few specimens" in result.err.lower()


@pytest.mark.accuracy
def test_no_input_is_overwritten(burnish, ra_labels_path, ra_model_path, image_path, tmp_path):
    image, out = ra_labels_path.parent / "0.png", tmp_path / "out"
    for arguments in [
        ("train", ra_labels_path, "--out", ra_labels_path),
        ("train", ra_labels_path, "--out", image),
        ("train", ra_labels_path, "--out", out, "--plot", out),
        ("evaluate", ra_labels_path, "--plot", image),
        ("predict", ra_model_path, image_path, "--plot", image_path),
    ]:
        assert "overwrite" in burnish("roughness", *arguments).err


@pytest.mark.accuracy
def test_equal_ra_implies_one_specimen(burnish, ra_labels_path, tmp_path):
    table = ra_labels_path.with_name("pairs.csv")
    table.write_text("image,ra_um\n" + "".join(f"{n}.png,{1 + n // 2}\n" for n in range(12)))
    result = burnish("roughness", "train", table, "--out", tmp_path / "m", "--json", *FAST)
    assert (result.rows[0]["images"], result.rows[0]["specimens"]) == (12, 6)
    assert "counted as one specimen" in result.err


@pytest.mark.integration
def test_predict_imports_no_heavy_library(ra_model_path, image_path):
    script = (
        "import sys, burnish_services.roughness_inference; from burnish_services.cli import main;"
        "main(sys.argv[1:]); print({'numba', 'sklearn', 'scipy', 'onnx'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, "roughness", "predict", ra_model_path, image_path]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "set()"


@pytest.mark.accuracy
def test_rz_is_trained_from_files_and_repeats(burnish, ra_labels_path, tmp_path):
    lines = ["image,Rz1,Rz2"]
    for index, row in enumerate(ra_labels_path.read_text().splitlines()[1:7]):
        image, ra_um = row.split(",")
        trace = write_trace(tmp_path / f"{index}.csv", float(ra_um))
        lines.append(f"{ra_labels_path.parent / image},{trace.name},{3.3 * float(ra_um)}")
    (labels := tmp_path / "labels.csv").write_text("\n".join(lines))
    model, options = tmp_path / "rz.burnish", (*FAST, "--max-um", 6, "--json")
    trained = burnish("roughness", "train", labels, "--out", model, *options)
    (row,) = trained.rows
    assert (row["parameter"], row["cutoff_mm"]) == ("Rz", 0.8)
    assert row["repeatability_percent"] == pytest.approx(3.5, abs=0.2)
    assert "would need the gauge" in trained.err
    (row,) = burnish("roughness", "predict", model, ra_labels_path.parent / image, "--json").rows
    assert (row["ra_um"], row["low_um"] < row["rz_um"] < row["high_um"]) == (None, True)
    (row,) = burnish("roughness", "evaluate", labels, "--method", "auto", *options).rows
    verdicts = "pass", "fail", "measure", "refused"
    assert sum(row[f"{verdict}_percent"] for verdict in verdicts) == pytest.approx(100)
