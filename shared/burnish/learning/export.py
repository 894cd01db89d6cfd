"""Converts a fitted scikit-learn model to ONNX, and verifies the conversion."""

from typing import Any

from numpy.typing import NDArray
from skl2onnx import to_onnx
from sklearn.base import is_classifier

from burnish.learning.graph import OPSETS, verify_graph


def export(model: Any, rows: NDArray[Any], tolerance: float = 1e-3) -> bytes:
    """Return the serialised ONNX graph of a fitted estimator or pipeline.

    A regressor's graph outputs `[values]`, with one column per target. A classifier's outputs
    `[labels, probabilities]`, with one column for each of `model.classes_`.

    Parameters
    ----------
    model : fitted scikit-learn estimator
    rows : array of shape (n_samples, n_features)
        Inputs on which the graph must match `model`. The graph takes their dtype. Use float32 for
        SVMs and trees, which onnxruntime runs in single precision.
    tolerance : float, default 1e-3
        The maximum error, as a fraction of the largest output. More raises `BurnishError`.
    """
    has_classes = is_classifier(model)
    options = {"zipmap": False} if has_classes else None
    graph = to_onnx(model, rows[:1], name="model", options=options, target_opset=OPSETS)
    expected = model.predict_proba(rows) if has_classes else model.predict(rows)
    return verify_graph(graph.SerializeToString(), rows, expected, tolerance)
