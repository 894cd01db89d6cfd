import pickle

import cv2
import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

from burnish.errors import BurnishError
from burnish.finish import FinishClassifier, auto, decision
from burnish.learning.estimator import RefusalError, RefusalWarning
from tools.testbed.finishes import FINISHES, render_finish

pytestmark = pytest.mark.filterwarnings("ignore::burnish.learning.estimator.TrainingWarning")

# Two images of each of four specimens per finish.
IMAGES = [render_finish(finish, seed) for finish in FINISHES for seed in range(8)]
LABELS, GROUPS = np.repeat(FINISHES, 8), np.arange(12).repeat(2)
# As strings these sort in another order, which the probability columns must not follow.
CLASSES = [2, 10, 30]
TEST_IMAGES = [render_finish(finish, 100) for finish in FINISHES]


@pytest.fixture(scope="module", autouse=True)
def without_networks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auto, "GROUPS", ("multiscale",))
        yield


@pytest.fixture(scope="module")
def classifier(without_networks):
    return FinishClassifier(refusal_label=-1).fit(IMAGES, np.repeat(CLASSES, 8), GROUPS)


@pytest.mark.accuracy
def test_labels_probabilities_and_sets_follow_classes(classifier, burnish, tmp_path):
    probabilities = classifier.predict_proba(TEST_IMAGES)
    assert classifier.predict(TEST_IMAGES).tolist() == classifier.classes_.tolist() == CLASSES
    assert probabilities.sum(axis=1) == pytest.approx([1, 1, 1])
    assert np.array_equal(classifier.predict_set(TEST_IMAGES), np.eye(3, dtype=bool))
    assert pickle.loads(pickle.dumps(classifier)).predict(TEST_IMAGES).tolist() == CLASSES
    cv2.imwrite(str(image_path := tmp_path / "part.png"), TEST_IMAGES[0])
    classifier.save(model_path := tmp_path / "finish.burnish")
    (row,) = burnish("finish", "predict", model_path, image_path, "--json").rows
    assert (row["label"], row["probability"]) == ("2", pytest.approx(probabilities[0, 0]))


@pytest.mark.accuracy
def test_refusal_raises_or_warns(classifier, monkeypatch):
    images = [TEST_IMAGES[0], np.zeros_like(TEST_IMAGES[0])]
    for predict in classifier.predict, classifier.predict_proba, classifier.predict_set:
        with pytest.raises(RefusalError, match=r"X\[1\]"):
            predict(images)
    monkeypatch.setattr(classifier, "on_refusal", "warn")
    with pytest.warns(RefusalWarning):
        assert classifier.predict(images).tolist() == [2, -1]
        assert np.isnan(classifier.predict_proba(images)[1]).all()
        assert classifier.predict_set(images).sum(axis=1).tolist() == [1, 3]


@pytest.mark.accuracy
def test_near_tie_has_probabilities_but_no_label(classifier, monkeypatch):
    expected = classifier.predict_proba(TEST_IMAGES[:1])
    monkeypatch.setattr(decision, "_MIN_ODDS", 1e9)
    assert classifier.predict_proba(TEST_IMAGES[:1]) == pytest.approx(expected)
    with pytest.raises(RefusalError, match="ambiguous"):
        classifier.predict(TEST_IMAGES[:1])


@pytest.mark.accuracy
@pytest.mark.filterwarnings("ignore::burnish.learning.estimator.RefusalWarning")
def test_cross_validate_routes_groups_to_the_inner_validation():
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(
            make_pipeline(FinishClassifier(on_refusal="warn")),
            IMAGES,
            LABELS,
            cv=GroupKFold(2),
            params={"groups": GROUPS},
            return_estimator=True,
        )
    classifiers = [fitted[-1] for fitted in scores["estimator"]]
    assert [item.model_.card.specimens for item in classifiers] == [6, 6]
    assert scores["test_score"].mean() > 0.7
    # Six specimens are too few for a 90% conformal set.
    assert classifiers[0].predict_set(TEST_IMAGES).all()


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, (["ground"] * 24,), "at least two classes"),
        ({}, (LABELS, LABELS), r'X\[0\]: "blasted" has a single specimen'),
        ({"refusal_label": "ground"}, (LABELS,), "refusal_label"),
        ({"level": 1}, (LABELS,), "level"),
        ({"method": "forest"}, (LABELS,), "'forest'"),
    ],
)
def test_invalid_arguments_are_named(parameters, arguments, message):
    with pytest.raises(BurnishError, match=message):
        FinishClassifier(**parameters).fit(IMAGES, *arguments)
