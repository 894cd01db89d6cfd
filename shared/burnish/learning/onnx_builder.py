"""Builds ONNX graphs for models that skl2onnx cannot convert."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from burnish.dtypes import Floats
from burnish.learning.graph import OPSETS, verify_graph


class GraphBuilder:
    """`graph.Add(a, b)` appends that operator and returns the name of its output.

    Array operands become constants. The input `rows` is float32, and the graph computes in `dtype`.
    The default suits kernel models, which sum large terms of opposite sign.
    """

    def __init__(self, dtype: type[np.floating] = np.float64) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.rows: str = self.Cast("rows", to=self._element_type)

    def __getattr__(self, operator: str) -> Any:
        def add_node(*operands: str | ArrayLike, **attributes: Any) -> str:
            names = [
                operand if isinstance(operand, str) else self._add_constant(operand)
                for operand in operands
            ]
            result = f"node{len(self._nodes)}"
            self._nodes.append(onnx.helper.make_node(operator, names, [result], **attributes))
            return result

        return add_node

    def build_graph(
        self, result: str, rows: NDArray[Any], expected: Floats, tolerance: float = 1e-3
    ) -> bytes:
        """Return the serialised graph of `result`, verified to output `expected` on `rows`."""
        make_value_info = onnx.helper.make_tensor_value_info
        graph = onnx.helper.make_graph(
            self._nodes,
            "model",
            [make_value_info("rows", onnx.TensorProto.FLOAT, [None, rows.shape[1]])],
            [make_value_info(result, self._element_type, [None, None])],
            self._constants,
        )
        opsets = [onnx.helper.make_opsetid("", OPSETS[""])]
        model = onnx.helper.make_model_gen_version(graph, opset_imports=opsets)
        return verify_graph(model.SerializeToString(), rows.astype(np.float32), expected, tolerance)

    def _add_constant(self, values: ArrayLike) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(np.asarray(values), name))
        return name
