import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from burnish.errors import BurnishError
from burnish.files.images import grey
from burnish.files.labels import read_labels
from burnish.finish.input_validation import FinishInputValidator
from burnish.finish.methods import Options
from burnish.finish.model import FinishModel
from burnish.finish.training import Classifier, Trainer
from burnish.learning.validation import encode_groups
from burnish.texture.image_augmentation import rotate_image, scale_exposure
from burnish.texture.multiscale import compute_multiscale
from tools.testbed.finishes import FINISHES, render_finish, write_finishes
from tools.testbed.skipping import skip_unless_ci


@pytest.fixture(scope="module")
def labels_path(tmp_path_factory):
    return write_finishes(tmp_path_factory.mktemp("finishes"), 6)


@pytest.fixture(scope="module")
def trainer(labels_path):
    return Trainer(read_labels(labels_path, "label"))


@pytest.fixture(scope="module")
def model(trainer, labels_path):
    trainer.save(path := labels_path.with_name("finish.model"))
    return FinishModel(path)


@pytest.fixture(scope="module")
def real_trainer(data, tmp_path_factory):
    """One image of each specimen. The benchmark uses all three."""
    header, *rows = (data / "finish" / "labels.csv").read_text().splitlines()
    table = tmp_path_factory.mktemp("real") / "labels.csv"
    table.write_text("\n".join([header, *(f"{data / 'finish'}/{row}" for row in rows[::3])]))
    return Trainer(read_labels(table, "label"))


@pytest.mark.accuracy
@pytest.mark.parametrize("finish", FINISHES)
def test_classification_tolerates_rotation_and_exposure(model, finish):
    image = render_finish(finish, 100)
    exposures = [scale_exposure(image, gain) for gain in (0.82, 1.18)]
    for view in (
        image,
        np.rot90(image),
        rotate_image(image, 15),
        rotate_image(image, 60),
        *exposures,
    ):
        result = model.predict(view)
        assert (result.label, result.refused) == (finish, None)
        assert 0.5 < result.probability < 1
        assert sum(result.probabilities.values()) == pytest.approx(1)


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("degrade", "reason"),
    [
        (lambda image: cv2.GaussianBlur(image, (0, 0), 3), "blurred"),
        (lambda image: image // 5, "under-exposed"),
        (lambda image: scale_exposure(image, 2.5), "over-exposed"),
        (lambda image: np.full_like(image, 120), "blank"),
        (lambda image: image[:100], "size"),
        (
            lambda image: (90 + (np.indices(image.shape) // 9).sum(0) % 2 * 60).astype("u1"),
            "unlike",
        ),
    ],
)
def test_invalid_image_is_refused(model, degrade, reason):
    result = model.predict(degrade(render_finish("blasted", 100)))
    assert (result.label, result.probability) == (None, None)
    assert reason in result.refused


@pytest.mark.accuracy
def test_predict_continues_after_refusal_and_missing_file(burnish, model, labels_path, tmp_path):
    cv2.imwrite(str(dark := tmp_path / "dark.png"), np.zeros((128, 160), np.uint8))
    good, missing_path = labels_path.with_name("ground-1.png"), tmp_path / "gone.png"
    result = burnish("finish", "predict", model.file.path, dark, missing_path, good, "--json")
    assert [(row["file"], row["label"]) for row in result.rows] == [
        (str(dark), None),
        (str(good), "ground"),
    ]
    assert (result.status, result.err.count("\n"), str(missing_path) in result.err) == (1, 1, True)


@pytest.mark.integration
def test_classify_imports_no_heavy_library(model):
    program = (
        "import json, sys; from burnish.finish.model import FinishModel;"
        "label = FinishModel(sys.argv[1]).classify(json.load(sys.stdin)).label;"
        "print(label, *{'numba', 'sklearn', 'scipy', 'onnx', 'matplotlib'} & set(sys.modules))"
    )
    features = json.dumps(model.extractor(render_finish("turned", 100)))
    command = [sys.executable, "-c", program, model.file.path]
    assert subprocess.check_output(command, input=features, text=True).split() == ["turned"]


@pytest.mark.accuracy
def test_other_real_surfaces_are_refused(data, real_trainer):
    validator = FinishInputValidator.fit(real_trainer.examples)
    for path in [
        *sorted(data.glob("rust/images/*")),
        *sorted(data.glob("roughness/images/*"))[::6],
    ]:
        image = cv2.resize(cv2.imread(str(path)), (768, 576), interpolation=cv2.INTER_AREA)
        assert validator.find_refusal(compute_multiscale(grey(image))), path


@pytest.mark.accuracy
def test_card_names_the_label_table(model, labels_path):
    assert model.card.label_table == str(labels_path.resolve())


@pytest.mark.accuracy
def test_missing_feature_raises(model):
    with pytest.raises(BurnishError, match="is missing"):
        model.classify({"tamura.coarseness": 3.0})


@pytest.mark.accuracy
def test_validation_does_not_leak_specimens(trainer, monkeypatch):
    """Labels are arbitrary, so only a split that separates duplicates could predict them."""
    duplicates = trainer.examples[np.arange(18).repeat(2)]
    arbitrary = replace(
        duplicates, classes=encode_groups(duplicates.specimens) % 2, labels=["even", "odd"]
    )
    monkeypatch.setattr(trainer, "examples", arbitrary)
    metrics = trainer.evaluate().compute_metrics()
    assert metrics["forced_accuracy_percent"] < 75
    assert metrics["mean_probability_percent"] < 75


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("classifier", "finishes"),
    [*((name, FINISHES) for name in ("tree", "knn", "forest", "svm")), ("svm", FINISHES[:2])],
)
def test_glcm_select_classifier_round_trip(tmp_path, classifier, finishes):
    labels = read_labels(write_finishes(tmp_path, 2, finishes), "label")
    options = Options("glcm-select", classifiers=[classifier], thresholds=[0.8])
    card = Trainer(labels, options).save(tmp_path / "model")
    model = FinishModel(tmp_path / "model")
    assert card.choice.startswith(classifier)
    assert len(card.inputs) == 16 > len(card.inputs[0])
    assert [model.predict(render_finish(name, 0)).label for name in finishes] == list(finishes)


@pytest.mark.accuracy
def test_evaluate_compares_and_plots_both_methods(burnish, tmp_path):
    table, plot = write_finishes(tmp_path, 3), tmp_path / "plot.png"
    table.write_text(table.read_text().replace(",ground,", ",$\\gé$,"), "utf-8")
    result = burnish("finish", "evaluate", table, "--classifier=knn", "--json", "--plot", plot)
    assert [row["method"] for row in result.rows] == ["auto", "glcm-select"]
    for row in result.rows:
        assert row["accuracy_percent"] == pytest.approx(100 * np.trace(row["confusion"]) / 9)
        assert row["accuracy_low_percent"] < row["accuracy_percent"] <= row["accuracy_high_percent"]
    assert result.err.count("Too few specimens") == 1
    assert cv2.imread(str(plot)).std() > 10


@pytest.mark.accuracy
def test_input_errors_name_their_rows(burnish, tmp_path):
    table, output_path = write_finishes(tmp_path, 3), tmp_path / "model"
    (tmp_path / "ground-0.png").write_bytes(b"\x89PNG")
    cv2.imwrite(str(tmp_path / "turned-2.png"), np.zeros((9, 9), np.uint8))
    result = burnish("finish", "train", table, "--out", output_path)
    assert (result.status, "row 5: " in result.err, "row 10: 9x9" in result.err) == (1, True, True)
    table.write_text(table.read_text().replace("1.png,ground", "1.png,gruond"))
    assert (
        'row 6: "gruond" has a single'
        in burnish("finish", "train", table, "--out", output_path).err
    )
    assert not output_path.exists()


@pytest.mark.accuracy
def test_output_path_is_checked_first(burnish, labels_path):
    assert "overwrite" in burnish("finish", "train", labels_path, "--out", labels_path).err
    image = labels_path.with_name("ground-0.png")
    assert "overwrite" in burnish("finish", "evaluate", labels_path, "--plot", image).err
    assert (
        "cannot be written"
        in burnish("finish", "train", labels_path, "--out", labels_path / "a").err
    )


@pytest.mark.accuracy
def test_accuracy_on_real_finishes(real_trainer):
    if not {"stages", "dinov2"} <= set(real_trainer.examples.extractor.recipe.groups):
        skip_unless_ci("the pretrained networks cannot be downloaded")
    splits = [real_trainer.evaluate(seed).compute_metrics() for seed in range(3)]
    assert np.mean([metrics["accuracy_percent"] for metrics in splits]) >= 85


@pytest.mark.accuracy
def test_untrained_real_finish_cannot_pass(real_trainer):
    is_untrained = (
        real_trainer.labels.values == "vertical_milling"
    )  # The last of the sorted labels.
    known = replace(
        real_trainer.examples[np.flatnonzero(~is_untrained)],
        labels=real_trainer.examples.labels[:-1],
    )
    classifier = Classifier.fit(real_trainer.options, known)
    finishes = classifier.classify_images(real_trainer.examples.originals[is_untrained])
    assert sum(bool(finish.refused or finish.pass_blocked) for finish in finishes) >= 5
