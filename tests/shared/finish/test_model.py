"""What a finish needs to support a pass, and what the model file holds."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest

from burnish.calibration.record import StationCalibration
from burnish.files.labels import read_labels
from burnish.finish import auto, dataset
from burnish.finish.decision import restrict_pass, select_label
from burnish.finish.model import FinishModel
from burnish.finish.training import Classifier, Evaluation, Trainer
from burnish.learning.table import FeatureTable
from tools.testbed.finishes import FINISHES, render_finish, write_finishes
from tools.testbed.skipping import skip_unless_ci

RELEASED_MODEL = Path(__file__).parent / "released" / "0.1.0-finish.burnish"


@pytest.fixture
def texture_only(monkeypatch):
    """Train without the networks, which is faster."""
    monkeypatch.setattr(auto, "GROUPS", ("multiscale",))


@pytest.mark.parametrize(
    ("probabilities", "novelty", "has_skill", "expected"),
    [
        ([0.9, 0.05, 0.05], 1.0, True, ("a", None)),
        ([0.45, 0.3, 0.25], 0.5, True, ("a", "ambiguous_class")),
        ([0.9, 0.05, 0.05], 0.5, False, ("a", "no_skill")),
        ([0.9, 0.05, 0.05], 1.1, True, ("a", "out_of_distribution")),
        ([0.9, 0.05, 0.05], 1.4, True, (None, "out_of_distribution")),
        ([0.9, 0.05, 0.05], np.nan, True, (None, "out_of_distribution")),
        ([0.46, 0.44, 0.1], 1.1, True, (None, "ambiguous_class")),
    ],
)
def test_pass_needs_positive_evidence(probabilities, novelty, has_skill, expected):
    finish = restrict_pass(
        select_label([*"abc"], np.array(probabilities)), novelty, has_skill=has_skill
    )
    assert (finish.label, finish.reason_code) == expected
    assert bool(finish.refused) == (finish.label is None)
    assert bool(finish.pass_blocked) == all(expected)


def test_novel_image_is_never_confident():
    finish = restrict_pass(select_label(["a", "b"], np.array([1.0, 0.0])), novelty=1.1)
    assert (finish.probability, finish.probabilities) == (0.75, {"a": 0.75, "b": 0.25})


def test_released_model_predictions_are_unchanged():
    finishes = [FinishModel(RELEASED_MODEL).predict(render_finish(name, 100)) for name in FINISHES]
    assert [(finish.label, finish.reason_code) for finish in finishes] == [
        (name, None) for name in FINISHES
    ]
    probabilities = [finish.probability for finish in finishes]
    assert probabilities == pytest.approx([0.90543, 0.93662, 0.93026], abs=1e-4)


def test_predict_accepts_a_path_a_pil_image_and_floats(tmp_path):
    model, grey = FinishModel(RELEASED_MODEL), render_finish("turned", 100)
    cv2.imwrite(str(path := tmp_path / "image.png"), grey)
    for value in path, str(path), PIL.Image.fromarray(grey), grey / 255:
        assert model.predict(value) == model.predict(grey)


@pytest.mark.accuracy
@pytest.mark.usefixtures("texture_only")
def test_model_without_skill_is_reported_and_cannot_pass(burnish, tmp_path):
    table, path = write_finishes(tmp_path, 12, ["ground"]), tmp_path / "model"
    rows = [f"ground-{index}.png,{'aab'[index % 3]}\n" for index in range(12)]
    table.write_text("image,label\n" + "".join(rows))
    trained = burnish("finish", "train", table, "--out", path, "--json")
    assert "auto has no skill" in trained.err
    assert trained.rows[0]["has_skill"] is False
    assert trained.rows[0]["baseline_accuracy_percent"] == pytest.approx(100 * 2 / 3)
    predicted = burnish("finish", "predict", path, *tmp_path.glob("*.png"), "--json").rows
    assert {row["reason_code"] for row in predicted if row["label"]} == {"no_skill"}


@pytest.mark.accuracy
@pytest.mark.usefixtures("texture_only")
def test_card_records_the_calibration(burnish, tmp_path):
    calibration = StationCalibration(
        camera="surface",
        measured_at=datetime(2027, 1, 1, tzinfo=UTC),
        size_px=(160, 128),
        mm_per_px=0.01,
        gamma=1,
        grey_bgr=(0.4, 0.4, 0.4),
        blur_px=1,
    )
    (file := tmp_path / "calibration.json").write_text(calibration.model_dump_json())
    table, path = write_finishes(tmp_path, 3), tmp_path / "model"
    trained = burnish("finish", "train", table, "--out", path, "--calibration", file)
    assert "baseline_accuracy" in trained.out
    assert "no skill" not in trained.err
    assert FinishModel(path).card.calibration == calibration


@pytest.mark.accuracy
@pytest.mark.usefixtures("texture_only")
def test_rare_class_does_not_hide_skill(tmp_path):
    base = Trainer(read_labels(write_finishes(tmp_path, 2, FINISHES[:2]), "label")).examples
    imbalanced = replace(base[np.repeat([0, 2], [18, 2])], specimens=np.arange(20).astype(str))
    unflagged = np.zeros(20, bool)
    perfect, constant = np.eye(2)[imbalanced.classes], np.eye(2)[np.zeros(20, int)]
    assert Evaluation("auto", imbalanced, perfect, unflagged, unflagged).has_skill
    assert not Evaluation("auto", imbalanced, constant, unflagged, unflagged).has_skill


@pytest.mark.accuracy
def test_model_file_holds_dinov2_only_if_it_is_chosen(tmp_path, monkeypatch):
    monkeypatch.setattr(auto, "GROUPS", ("multiscale", "dinov2"))
    monkeypatch.setattr(dataset, "_MAX_ROTATED_EMBEDDINGS", 0)
    table = write_finishes(tmp_path, 2, ["blasted", "turned"], (224, 224))
    trainer = Trainer(read_labels(table, "label"))
    if "dinov2" not in trainer.examples.extractor.recipe.groups:
        skip_unless_ci("DINOv2 cannot be downloaded")
    for group in "multiscale", "dinov2":
        candidates = {group: trainer.examples.views.find_names(group)}
        monkeypatch.setattr(auto, "list_feature_sets", lambda _names, sets=candidates: sets)
        trainer.save(tmp_path / group)
    assert (tmp_path / "multiscale").stat().st_size < 1e6
    monkeypatch.setattr("burnish.texture.embedding.load_dinov2_graph", None)
    model, image = FinishModel(tmp_path / "dinov2"), render_finish("turned", 0, (224, 224))
    assert model.predict(image).label == "turned"

    # The file's graphs agree with the in-memory classifier that validation measures.
    classifier = Classifier.fit(trainer.options, trainer.examples)
    features = model.extractor(image)
    untrained = model.extractor(cv2.circle(np.zeros_like(image), (112, 112), 80, 255, 20))
    untrained = features | {name: untrained[name] for name in model.card.novelty_inputs}
    known, novel = classifier.classify_images(FeatureTable.from_dicts([features, untrained]))
    assert model.classify(features).probability == pytest.approx(known.probability, abs=1e-4)
    assert model.classify(untrained).reason_code == novel.reason_code == "out_of_distribution"
