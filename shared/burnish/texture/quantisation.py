"""Converts a convolutional backbone to int8, with activation ranges from synthetic textures."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from burnish.dtypes import Floats32
from burnish.texture.network import standardise_levels

VIEW_PX = 64  # Ra is as accurate as at 96 px, in under half the time.


class _CalibrationTextures(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, input_name: str) -> None:
        self._feeds = ({input_name: view[None, None]} for view in _generate_textures())

    def get_next(self) -> dict[str, Floats32] | None:
        return next(self._feeds, None)


def quantise_network(graph: bytes) -> bytes:
    """Return the int8 version of a graph from `backbones`, for standardised grey views.

    Its input is fixed at `VIEW_PX`, so a model file carries the size that it was trained with.
    """
    model = onnx.load_from_string(graph)
    for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.dim_value = VIEW_PX
    for output in model.graph.output:  # The quantiser requires shapes.
        output.CopyFrom(
            onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, [1, None, 1, 1])
        )
    # Batch norm is folded already. Without this mark the quantiser logs advice to do so.
    onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
    with tempfile.TemporaryDirectory() as directory:
        quantize_static(
            model,
            path := Path(directory) / "int8.onnx",
            _CalibrationTextures(model.graph.input[0].name),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            per_channel=True,
            # AVX2 without VNNI adds two uint8 x int8 products in a saturating int16. Weights within
            # ±64 keep that sum to 32640, so every CPU accumulates the same integers.
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
        )
        return path.read_bytes()


def _generate_textures() -> Iterator[Floats32]:
    """Yield noise of several grain sizes, with and without a lay, and with glints or pits."""
    rng = np.random.default_rng(0)
    for down_px, across_px, skew in itertools.product((0.3, 1, 8), (0.3, 1, 8), (-0.6, 0.1, 0.6)):
        noise = rng.standard_normal((VIEW_PX, VIEW_PX), np.float32)
        grain = np.asarray(cv2.GaussianBlur(noise, (0, 0), across_px, sigmaY=down_px), np.float32)
        yield standardise_levels((np.exp(skew * standardise_levels(grain)) / skew).astype("f4"))
