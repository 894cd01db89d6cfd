from dataclasses import replace

import cv2
import numpy as np
import pytest

from burnish.calibration.store import write_calibration
from burnish.files.images import read_image
from burnish.reasons import ReasonCode
from burnish.rust.dataset import split_sequence
from burnish.rust.features import BACKBONE_VARIANTS
from burnish.rust.grading import grade_rust
from burnish.rust.model import RustModel
from burnish.rust.training import compute_iou
from burnish.texture.pretrained import HubUnreachableError
from tools.testbed.rust_images import RUSTS, create_banded_image, resize_mask, split_wall
from tools.testbed.stations import make_calibration

GREEN_RUST = (60, 110, 90)  # Rust under an unusual illuminant.


@pytest.fixture
def dataset_directory(tmp_path):
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    mask = np.zeros((360, 480), np.uint8)
    mask[:, :144] = 1
    cv2.imwrite(tmp_path / "images" / "a.png", create_banded_image(GREEN_RUST, 0.3))
    cv2.imwrite(tmp_path / "masks" / "a.png", mask)
    return tmp_path


@pytest.mark.integration
def test_grades_and_plots_files(burnish, tmp_path):
    files = [tmp_path / name for name in ("rusty.png", "missing.png", "grey.png")]
    cv2.imwrite(files[0], create_banded_image(RUSTS[1], 0.25))
    cv2.imwrite(files[2], create_banded_image(RUSTS[1], 0.25)[..., 0])
    result = burnish("rust", "grade", *files, "--json", "--plot", tmp_path / "plot.png")
    assert result.status == 1 and "missing.png" in result.err
    assert [(row["grade"], bool(row["refused"])) for row in result.rows] == [
        ("C", False),
        (None, True),
    ]
    assert read_image(tmp_path / "plot.png").size
    lenient = burnish("rust", "grade", files[0], "--json", "--limits", "0.1,0.3,0.6")
    assert lenient.rows[0]["grade"] == "B"
    assert burnish("rust", "grade", files[0], "--limits", "0.3,0.1,0.6").status == 2


@pytest.mark.accuracy
def test_trained_model_finds_atypical_rust(burnish, dataset_directory):
    model, other = dataset_directory / "rust.burnish", dataset_directory / "other.png"
    (dataset_directory / "masks.csv").write_text("Image;Mask\nimages\\a.png;masks\\a.png\n")
    assert burnish("rust", "train", dataset_directory / "masks.csv", "--out", model).status == 0
    assert RustModel(model).card.training_images == tuple(
        str((dataset_directory / name / "a.png").resolve()) for name in ("images", "masks")
    )
    cv2.imwrite(other, create_banded_image(GREEN_RUST, 0.6)[::-1, ::-1])
    assert burnish("rust", "grade", other, "--json").rows[0]["grade"] not in ("C", "D")
    (row,) = burnish("rust", "grade", other, "--json", "--model", model).rows
    assert row["fraction"] == pytest.approx(0.6, abs=0.02)
    assert "unlike" in grade_rust(create_banded_image((30, 30, 200), 0.7), RustModel(model)).refused


@pytest.mark.parametrize(
    ("mask", "reason"),
    [(None, "0 masks"), (np.ones((9, 9), "u1"), "9 x 9"), (np.zeros((360, 480), "u1"), "0.0%")],
)
def test_invalid_mask_fails_without_saving(burnish, dataset_directory, mask, reason):
    (dataset_directory / "masks" / "a.png").unlink()
    if mask is not None:
        cv2.imwrite(dataset_directory / "masks" / "a.png", mask)
    result = burnish(
        "rust",
        "train",
        dataset_directory / "images" / "a.png",
        "--out",
        dataset_directory / "model",
    )
    assert result.status == 1 and reason in result.err
    assert not (dataset_directory / "model").exists()


@pytest.mark.accuracy
def test_wall_model_generalises_to_later_frames(burnish, data, tmp_path, monkeypatch):
    # The later frames validate the model here, so skip the trainer's own five folds.
    monkeypatch.setattr("burnish.rust.training.split_sequence", lambda _: [])
    earlier, later = split_wall(data / "rust")
    burnish(
        "rust",
        "train",
        *(image for image, _ in earlier),
        "--out",
        tmp_path / "model",
        "--method",
        "pixel-network",
    )
    model, images = RustModel(tmp_path / "model"), [read_image(image) for image, _ in later]
    predicted = [resize_mask(grade_rust(image, model).mask, image) for image in images]
    assert compute_iou(predicted, [read_image(mask) > 0 for _, mask in later]) >= 0.7
    for path in (data / "rust" / "bare-metal").iterdir():
        assert grade_rust(path, model).reason_code == ReasonCode.OUT_OF_DISTRIBUTION
    rusty = [*(data.parent / "cases" / "rust").iterdir(), *data.glob("rust-beams/closeups/*-0.png")]
    for calibration in None, make_calibration(gamma=0.45, grey_bgr=(0.46, 0.46, 0.46)):
        grades = {grade_rust(path, model, calibration=calibration).grade for path in rusty}
        assert grades <= {"C", "D", None}


def test_adjacent_frames_have_same_fold():
    numbers = [131, 1, 88, 11, 50, 219, 12, 51, 83, 131, 136, 166, 160, 216, 89]
    folds = [sorted(numbers[index] for index in fold) for fold in split_sequence(numbers)]
    assert folds == [[1, 11, 12], [50, 51], [83, 88, 89], [131, 131, 136, 160, 166], [216, 219]]


@pytest.mark.accuracy
def test_model_requires_matching_calibration(burnish, dataset_directory, monkeypatch):
    monkeypatch.setattr("burnish.rust.training._TRAINING_PIXELS", 24_000)
    model, image, path = (
        dataset_directory / "model",
        dataset_directory / "images" / "a.png",
        dataset_directory / "station.json",
    )
    write_calibration(calibration := make_calibration(gamma=0.45), path)
    trained = burnish("rust", "train", image, "--out", model, "--calibration", path)
    assert "not validated" in trained.err and RustModel(model).card.calibration == calibration
    command = "rust", "grade", image, "--json", "--model", model
    assert burnish(*command).rows[0]["reason_code"] == "not_calibrated"
    (row,) = burnish(*command, "--calibration", path).rows
    assert row["fraction"] == pytest.approx(0.3, abs=0.02)
    write_calibration(make_calibration(gamma=0.45, mm_per_px=0.005), path)
    assert burnish(*command, "--calibration", path).rows[0]["reason_code"] == "calibration_mismatch"


def write_textured_examples(directory, is_learnable):
    """Write two frames of one colour, half striped and half chequered, each at its own contrast.

    The masks mark the stripes if `is_learnable`, and otherwise a half unrelated to the texture.
    """
    paths = []
    rows, columns = np.indices((112, 112))
    for index, contrast in enumerate((0.08, 0.2)):
        is_striped = rows < 56 if index else columns < 56
        mask = is_striped if is_learnable else (rows + columns) % 2 == 0
        is_dark = (rows % 6 < 3) ^ (~is_striped & (columns % 6 < 3))
        image = (
            create_banded_image(RUSTS[1], shape=mask.shape) * (1 - contrast * is_dark)[..., None]
        )
        cv2.imwrite(directory / "masks" / f"{index}.png", mask.astype(np.uint8))
        cv2.imwrite(path := directory / "images" / f"{index}.png", image.astype(np.uint8))
        paths.append(path)
    return paths


@pytest.mark.accuracy
def test_offline_training_falls_back_and_reports_no_skill(burnish, dataset_directory, monkeypatch):
    def raise_unreachable(*_):
        raise HubUnreachableError("The hub is unreachable.")

    monkeypatch.setattr("burnish.rust.training.load_dinov2_graph", raise_unreachable)
    monkeypatch.setattr("burnish.rust.training._TRAINING_PIXELS", 12_000)
    command = (
        "rust",
        "train",
        *write_textured_examples(dataset_directory, False),
        "--out",
        dataset_directory / "model",
        "--json",
    )
    result = burnish(*command)
    assert result.rows[0]["method"] == "pixel-network" and result.rows[0]["baseline_iou"] == 0.5
    assert "unreachable" in result.err and "no skill" in result.err
    assert burnish(*command, "--method", "dinov2").status == 1


@pytest.mark.accuracy
@pytest.mark.parametrize(("option", "method"), [("auto", "dinov2"), ("dinov2-fast", "dinov2-fast")])
def test_dinov2_segments_texture(burnish, dataset_directory, monkeypatch, option, method):
    for name, value in {
        "training._TRAINING_PIXELS": 12_000,
        "token_heads._TRAINING_PIXELS": 8_000,
        "token_heads._MAX_AUGMENTED_EXAMPLES": 0,
    }.items():
        monkeypatch.setattr(f"burnish.rust.{name}", value)
    monkeypatch.setitem(
        BACKBONE_VARIANTS, method, replace(BACKBONE_VARIANTS[method], shape=(112, 112))
    )
    paths = write_textured_examples(dataset_directory, True)
    result = burnish(
        "rust", "train", *paths, "--out", dataset_directory / "model", "--method", option, "--json"
    )
    if "cannot be downloaded" in result.err:
        pytest.skip("DINOv2 cannot be downloaded")
    (row,) = result.rows
    assert row["method"] == method and row["held_out_iou"] > row["pixel_network_iou"] + 0.1
    monkeypatch.setattr("burnish.texture.dinov2.load_graph", None)
    model = RustModel(dataset_directory / "model")
    assert grade_rust(paths[0], model).fraction == pytest.approx(0.5, abs=0.05)
    expected_recall = row["held_out_iou"] if method == "dinov2-fast" else 1
    assert model.min_recall == pytest.approx(expected_recall, abs=1e-3)


def test_dinov2_fast_needs_frames_to_hold_out(burnish, dataset_directory):
    path, _ = write_textured_examples(dataset_directory, True)
    model_path = dataset_directory / "model"
    result = burnish("rust", "train", path, "--out", model_path, "--method", "dinov2-fast")
    assert result.status == 1 and "at least 2 frames" in result.err
