import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from burnish.errors import BurnishError
from burnish.learning.export import export
from burnish.learning.graph import Graph, verify_graph

ROWS, TEST_ROWS = np.random.default_rng(0).normal(size=(2, 60, 4)).astype(np.float32)
VALUES = ROWS[:, 0] + ROWS[:, 1] ** 2


@pytest.mark.parametrize("estimator", [Ridge(), SVR(), RandomForestRegressor(5, random_state=0)])
def test_regressor_graph_matches_on_test_rows(estimator):
    model = make_pipeline(StandardScaler(), PCA(3), estimator).fit(ROWS, VALUES)
    (values,) = Graph(export(model, ROWS))(TEST_ROWS)
    assert values[:, 0] == pytest.approx(model.predict(TEST_ROWS), abs=1e-4)


@pytest.mark.parametrize("edges", [[1], [0, 1]])
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), RandomForestClassifier(5, random_state=0)]
)
def test_classifier_graph_outputs_probabilities(estimator, edges):
    model = make_pipeline(StandardScaler(), estimator).fit(ROWS, np.digitize(VALUES, edges))
    labels, probabilities = Graph(export(model, ROWS))(TEST_ROWS)
    assert labels.tolist() == model.predict(TEST_ROWS).tolist()
    assert probabilities == pytest.approx(model.predict_proba(TEST_ROWS), abs=1e-4)


def test_mismatched_graph_is_rejected():
    model = Ridge().fit(ROWS, VALUES)
    with pytest.raises(BurnishError, match="differs from the trained model"):
        verify_graph(export(model, ROWS), ROWS, model.predict(ROWS) + 0.1)
