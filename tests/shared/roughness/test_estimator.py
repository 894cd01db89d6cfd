import pickle

import cv2
import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from burnish.errors import BurnishError
from burnish.learning.estimator import RefusalError, RefusalWarning
from burnish.roughness import RoughnessRegressor, score_estimates
from burnish.roughness.methods import FAST_FEATURES
from burnish.sim.surface import specimen

pytestmark = pytest.mark.filterwarnings("ignore::burnish.learning.estimator.TrainingWarning")

# Two images of each of ten specimens.
GROUPS = np.arange(10).repeat(2)
RA_UM = np.geomspace(1, 5, 10)[GROUPS]
IMAGES = [specimen(seed, (128, 160), ra_um).image for seed, ra_um in enumerate(RA_UM)]
BLACK = np.zeros((128, 160), np.uint8)


@pytest.fixture(scope="module")
def regressor():
    return RoughnessRegressor(feature_groups=FAST_FEATURES).fit(IMAGES, RA_UM, GROUPS)


@pytest.mark.accuracy
def test_saved_model_gives_the_same_intervals_in_the_command(regressor, burnish, tmp_path):
    cv2.imwrite(str(image_path := tmp_path / "part.png"), specimen(50, (128, 160), 2.5).image)
    (ra_um,), ((low, high),) = (
        regressor.predict([image_path]),
        regressor.predict_interval([image_path]),
    )
    assert low < 2.5 < high
    regressor.save(model_path := tmp_path / "ra.burnish")
    (row,) = burnish("roughness", "predict", model_path, image_path, "--json").rows
    assert (row["ra_um"], row["low_um"], row["high_um"]) == pytest.approx((ra_um, low, high))
    assert pickle.loads(pickle.dumps(regressor)).predict([image_path]) == ra_um
    with pytest.raises(NotFittedError):
        clone(regressor).predict([image_path])


@pytest.mark.accuracy
def test_refusal_raises_or_warns(regressor, monkeypatch):
    images = [IMAGES[8], BLACK]
    with pytest.raises(RefusalError, match=r"X\[1\]") as caught:
        regressor.predict(images)
    assert {index: item.code for index, item in caught.value.reasons.items()} == {1: "underexposed"}
    assert score_estimates(regressor, images, RA_UM[[8, 8]])["refused_percent"] == 50
    monkeypatch.setattr(regressor, "on_refusal", "warn")
    with pytest.warns(RefusalWarning, match=r"X\[1\]"):
        assert np.isnan(regressor.predict_interval(images)).tolist() == [[False] * 2, [True] * 2]


@pytest.mark.accuracy
def test_cross_validate_routes_groups_to_the_inner_validation():
    # Distinct labels, so that only `groups` can identify the specimens.
    ra_um = RA_UM * np.linspace(0.999, 1.001, len(RA_UM))
    pipeline = make_pipeline(
        FunctionTransformer(), RoughnessRegressor(feature_groups=FAST_FEATURES)
    )
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(
            pipeline,
            IMAGES,
            ra_um,
            cv=GroupKFold(2),
            params={"groups": GROUPS},
            scoring=score_estimates,
            return_estimator=True,
        )
    cards = [fitted[-1].model_.card for fitted in scores["estimator"]]
    assert [(card.images, card.specimens) for card in cards] == [(10, 5)] * 2
    assert scores["test_mape_percent"].max() < 30
    assert scores["test_coverage_percent"].min() >= 75


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, (RA_UM[1:],), r"y: expected shape \(20,\)"),
        ({}, (RA_UM - 1,), r"y\[0\]: expected a positive Ra"),
        ({}, (np.ones(20),), "all are 1 µm"),
        ({}, (RA_UM, GROUPS[1:]), r"groups: expected shape \(20,\)"),
        ({}, (RA_UM, GROUPS % 2), "too few specimens"),
        ({"level": 90}, (RA_UM,), "level"),
        ({"method": "forest"}, (RA_UM,), "'forest'"),
    ],
)
def test_invalid_arguments_are_named(parameters, arguments, message):
    with pytest.raises(BurnishError, match=message):
        RoughnessRegressor(**parameters).fit(IMAGES, *arguments)


def test_scorer_rejects_a_column_vector_instead_of_broadcasting_it(regressor):
    with pytest.raises(BurnishError, match=r"y: expected shape \(2,\), but received \(2, 1\)"):
        score_estimates(regressor, IMAGES[:2], RA_UM[:2, None])
