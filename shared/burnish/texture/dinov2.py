"""DINOv2-small (Oquab et al., 2023), a vision transformer, as an ONNX graph.

Training calls `load_dinov2_graph` and stores its bytes in the model file. Prediction passes the
stored bytes to `Dinov2`, which needs neither the hub nor the cache.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from burnish.dtypes import Floats32
from burnish.errors import BurnishError
from burnish.learning.graph import Graph
from burnish.texture.network import normalize_imagenet
from burnish.texture.pretrained import Weights, load_graph

REPOSITORY = "facebook/dinov2-small"
BLOCK_COUNT = 12
PATCH_PX = 14
CHANNEL_COUNT = 384
_HEAD_COUNT = 6
_HEAD_SIZE = CHANNEL_COUNT // _HEAD_COUNT


@dataclass(frozen=True)
class Tokens:
    """The output of one block, after the network's final layer normalisation.

    `class_token` has shape (384,), and `patch_tokens` (height_px / 14, width_px / 14, 384).
    """

    class_token: Floats32
    patch_tokens: Floats32


class Dinov2:
    """Runs a graph from `load_dinov2_graph` on the calling thread. Thread-safe."""

    def __init__(self, graph: bytes) -> None:
        self._graph = Graph(graph)
        self.height_px: int = self._graph.input.shape[2]
        self.width_px: int = self._graph.input.shape[3]
        self.blocks = [int(name.removeprefix("block")) for name in self._graph.output_names]

    def compute_tokens(self, image: NDArray[Any]) -> dict[int, Tokens]:
        """Return the tokens of each of the graph's blocks, by block number.

        Parameters
        ----------
        image : uint8 or float32 array of shape (height, width) or (height, width, 3)
            Grey or BGR levels from 0 to 255. It is resized to the graph's input size, whatever
            its aspect ratio.
        """
        is_reduced = image.shape[0] >= self.height_px and image.shape[1] >= self.width_px
        interpolation = cv2.INTER_AREA if is_reduced else cv2.INTER_LINEAR
        resized = cv2.resize(image, (self.width_px, self.height_px), interpolation=interpolation)
        planes = resized if resized.ndim == 2 else resized.transpose(2, 0, 1)[::-1]
        outputs = self._graph(normalize_imagenet(planes.astype(np.float32))[None])
        grid_shape = (self.height_px // PATCH_PX, self.width_px // PATCH_PX, CHANNEL_COUNT)
        return {
            block: Tokens(tokens[0], tokens[1:].reshape(grid_shape))
            for block, tokens in zip(self.blocks, outputs, strict=True)
        }


def load_dinov2_graph(height_px: int, width_px: int, blocks: Iterable[int]) -> bytes:
    """Return a serialised graph for `Dinov2`. Only the first call needs the hub.

    Parameters
    ----------
    height_px, width_px : int
        The input size, in multiples of 14.
    blocks : iterable of int
        The blocks to output, from 1 to 12. The graph ends at the last one, and takes 3.6 MB for
        each block up to it.

    Raises
    ------
    burnish.texture.pretrained.HubUnreachableError
        If the weights are not cached and cannot be downloaded.
    """
    numbers = sorted(set(blocks))
    if not numbers or numbers[0] < 1 or numbers[-1] > BLOCK_COUNT:
        raise BurnishError(f"blocks must be numbers from 1 to {BLOCK_COUNT}, got {numbers}")
    if any(side < PATCH_PX or side % PATCH_PX for side in (height_px, width_px)):
        raise BurnishError(
            f"height_px and width_px must be positive multiples of {PATCH_PX}, "
            f"got {height_px} and {width_px}"
        )
    filename = f"dinov2-small-{height_px}x{width_px}-blocks-{'-'.join(map(str, numbers))}.onnx"
    return load_graph(
        REPOSITORY, filename, lambda weights: _build_graph(weights, height_px, width_px, numbers)
    )


def _interpolate_positions(weights: Weights, row_count: int, column_count: int) -> Floats32:
    """Return the position embeddings of the patches, resampled from the pretrained square grid."""
    embeddings = weights["embeddings.position_embeddings"][0, 1:]
    side = round(len(embeddings) ** 0.5)
    planes = [
        cv2.resize(plane, (column_count, row_count), interpolation=cv2.INTER_CUBIC)
        for plane in np.ascontiguousarray(embeddings.T).reshape(-1, side, side)
    ]
    return np.array(planes, np.float32).reshape(CHANNEL_COUNT, -1).T


def _build_graph(weights: Weights, height_px: int, width_px: int, blocks: Sequence[int]) -> bytes:
    from onnx import NodeProto, TensorProto, helper, numpy_helper  # Only training needs `onnx`.

    nodes: list[NodeProto] = []
    initializers: list[TensorProto] = []
    outputs = []

    def add_node(operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def add_constant(values: Any, dtype: type = np.float32) -> str:
        name = f"c{len(initializers)}"
        initializers.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add_matrix(values: NDArray[Any]) -> str:
        # float16 halves the file. onnxruntime folds the cast at load and computes in float32.
        return add_node("Cast", add_constant(values, np.float16), to=TensorProto.FLOAT)

    def add_reshape(source: str, *shape: int) -> str:
        return add_node("Reshape", source, add_constant(shape, np.int64))

    def add_linear(source: str, layer: str) -> str:
        matrix, bias = weights[f"{layer}.weight"], weights[f"{layer}.bias"]
        return add_node("Gemm", source, add_matrix(matrix), add_constant(bias), transB=1)

    def add_layer_norm(source: str, layer: str) -> str:
        gain, bias = (add_constant(weights[f"{layer}.{name}"]) for name in ("weight", "bias"))
        return add_node("LayerNormalization", source, gain, bias, epsilon=1e-6)

    def add_residual(source: str, branch: str, layer: str) -> str:
        scaled = add_node("Mul", branch, add_constant(weights[f"{layer}.lambda1"]))
        return add_node("Add", source, scaled)

    def add_attention(source: str, layer: str) -> str:
        def add_heads(name: str, axes: list[int], scale: float = 1) -> str:
            projected = add_linear(source, f"{layer}.attention.{name}")
            scaled = add_node("Mul", projected, add_constant(scale))
            return add_node(
                "Transpose", add_reshape(scaled, -1, _HEAD_COUNT, _HEAD_SIZE), perm=axes
            )

        queries = add_heads("query", [1, 0, 2], _HEAD_SIZE**-0.5)
        scores = add_node("MatMul", queries, add_heads("key", [1, 2, 0]))
        heads = add_node("MatMul", add_node("Softmax", scores), add_heads("value", [1, 0, 2]))
        merged = add_reshape(add_node("Transpose", heads, perm=[1, 0, 2]), -1, CHANNEL_COUNT)
        return add_linear(merged, f"{layer}.output.dense")

    projection = "embeddings.patch_embeddings.projection"
    kernel, bias = weights[f"{projection}.weight"], weights[f"{projection}.bias"]
    patches = add_node(
        "Conv", "image", add_constant(kernel), add_constant(bias), strides=[PATCH_PX] * 2
    )
    patches = add_node("Transpose", add_reshape(patches, CHANNEL_COUNT, -1))
    positions = _interpolate_positions(weights, height_px // PATCH_PX, width_px // PATCH_PX)
    patches = add_node("Add", patches, add_constant(positions))
    class_token = weights["embeddings.cls_token"] + weights["embeddings.position_embeddings"][:, :1]
    tokens = add_node("Concat", add_constant(class_token[0]), patches, axis=0)
    for block in range(1, blocks[-1] + 1):
        layer = f"encoder.layer.{block - 1}"
        attended = add_attention(add_layer_norm(tokens, f"{layer}.norm1"), f"{layer}.attention")
        tokens = add_residual(tokens, attended, f"{layer}.layer_scale1")
        hidden = add_linear(add_layer_norm(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1")
        hidden = add_linear(add_node("Gelu", hidden), f"{layer}.mlp.fc2")
        tokens = add_residual(tokens, hidden, f"{layer}.layer_scale2")
        if block in blocks:
            name = f"block{block}"
            nodes.append(
                helper.make_node("Identity", [add_layer_norm(tokens, "layernorm")], [name])
            )
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, height_px, width_px])
    graph = helper.make_graph(nodes, "dinov2", [image], outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return bytes(model.SerializeToString())
