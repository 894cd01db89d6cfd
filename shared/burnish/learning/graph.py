"""Runs and verifies ONNX graphs."""

from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from burnish.errors import BurnishError

OPSETS = {"": 18, "ai.onnx.ml": 3}


class Graph:
    """An onnxruntime session with one input. Single-threaded, since callers parallelise."""

    def __init__(self, serialised: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            serialised, options, providers=["CPUExecutionProvider"]
        )
        self.input = self._session.get_inputs()[0]
        self.output_names = [output.name for output in self._session.get_outputs()]

    def __call__(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Return the graph's outputs for the input `values`."""
        outputs: list[NDArray[Any]] = self._session.run(None, {self.input.name: values})
        return outputs


def verify_graph(
    graph: bytes, rows: NDArray[Any], expected: NDArray[Any], tolerance: float = 1e-3
) -> bytes:
    """Return `graph` if its last output on `rows` matches `expected`, or raise `BurnishError`.

    `tolerance` is a fraction of the largest magnitude in `expected`.
    """
    max_error = np.abs(Graph(graph)(rows)[-1].reshape(expected.shape) - expected).max()
    if not max_error <= tolerance * np.abs(expected).max() + 1e-9:
        raise BurnishError(
            f"the ONNX graph differs from the trained model by {max_error:.3g} (tolerance: "
            f"{tolerance:g} of the largest output), so it was not saved. Train with another "
            "method."
        )
    return graph
