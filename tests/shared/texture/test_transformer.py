import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from burnish.errors import BurnishError
from burnish.texture import TextureTransformer
from burnish.texture.extractor import prepare
from tools.testbed.finishes import FINISHES, render_finish

IMAGES = np.array([render_finish(finish, seed) for finish in FINISHES for seed in range(4)])


def test_columns_equal_extractor_features_after_clone_and_pickle():
    transformer = clone(TextureTransformer(["multiscale", "pairs"]))
    with pytest.raises(NotFittedError):
        transformer.transform(IMAGES)
    transformer = pickle.loads(pickle.dumps(transformer.fit(IMAGES)))
    features, names = (
        prepare(["multiscale", "pairs"])(IMAGES[5]),
        transformer.get_feature_names_out(),
    )
    assert transformer.transform(IMAGES)[5].tolist() == [features[name] for name in names]
    assert {name.partition(".")[0] for name in names} == {"multiscale", "pairs"}


def test_pipeline_cross_validates_with_groups():
    pipeline = make_pipeline(TextureTransformer(["pairs"]), StandardScaler(), LogisticRegression())
    labels, groups = np.repeat(FINISHES, 4), np.tile(np.arange(4), 3)
    scores = cross_validate(pipeline, IMAGES, labels, groups=groups, cv=GroupKFold(4))
    assert scores["test_score"].mean() > 0.9


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (IMAGES[0], r"array of shape \(128, 160\)"),
        ("part.png", "one str"),
        ([], "empty"),
        ([IMAGES[0], "missing.png"], r"X\[1\]: missing.png"),
        ([IMAGES[0], IMAGES[0, :64, :64]], r"X\[1\]: 64x64 px is too small"),
    ],
)
def test_invalid_images_are_named(images, message):
    with pytest.raises(BurnishError, match=message):
        TextureTransformer(["multiscale"]).fit_transform(images)


def test_unknown_feature_group_is_named():
    with pytest.raises(BurnishError, match=r"feature_groups.*'gabor'"):
        TextureTransformer(["gabor"]).fit(IMAGES)


def test_fit_transform_accepts_an_iterator():
    images = list(IMAGES[:2])
    transformer = TextureTransformer(["tamura"])
    assert np.array_equal(transformer.fit_transform(iter(images)), transformer.transform(images))
