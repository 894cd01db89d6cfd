"""Pretrained CNN backbones, as ONNX graphs that output the channel means of chosen layers."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from burnish.errors import BurnishError
from burnish.texture.network import Network, compute_depth_features
from burnish.texture.pretrained import Weights, load_graph

RESNET18 = "timm/resnet18.a1_in1k"
RESNET18_STAGES = 3


def load_resnet18() -> tuple[str, bytes]:
    """Return the name and graph of ResNet-18's first stages. The first call downloads them."""
    filename = f"resnet18-a1-{RESNET18_STAGES}-stages.onnx"
    return "resnet18", load_graph(RESNET18, filename, partial(build_resnet, stages=RESNET18_STAGES))


def load_quantised_resnet18() -> tuple[str, bytes]:
    """As `load_resnet18`, in int8 on smaller views, at a quarter of the time. For `stages` only."""

    def build_graph(weights: Weights) -> bytes:
        from burnish.texture.quantisation import quantise_network

        # `stages` gives every input channel the same plane, so one channel suffices.
        grey_kernel = weights["conv1.weight"].sum(axis=1, keepdims=True)
        return quantise_network(
            build_resnet({**weights, "conv1.weight": grey_kernel}, RESNET18_STAGES)
        )

    graph = load_graph(
        RESNET18, f"resnet18-a1-{RESNET18_STAGES}-stages-int8-64px.onnx", build_graph
    )
    # Calibration rounds differently on another CPU, and models that share a name share a graph.
    return f"resnet18-int8-{hashlib.sha256(graph).hexdigest()[:6]}", graph


def from_file(specification: str) -> tuple[str, bytes]:
    """Return the name and graph for `FILE.onnx:LAYER,LAYER`. A layer names a node or its output."""
    stem, colon, layer_list = specification.partition(".onnx:")
    path = Path(f"{stem}.onnx" if colon else specification)
    try:
        model = onnx.load(path)
    except OSError as error:
        raise BurnishError(f"{path}: {error.strerror}") from error
    except Exception as error:  # Protobuf's and ONNX's errors share no base.
        raise BurnishError(f"{path}: not a valid ONNX file") from error
    nodes = model.graph.node
    tensors = {name: node.output[0] for node in nodes for name in (node.name, node.output[0])}
    layers = list(dict.fromkeys(layer.strip() for layer in layer_list.split(",") if layer.strip()))
    unknown = [layer for layer in layers if layer not in tensors]
    if unknown or not layers:
        convolutions = [node.name or node.output[0] for node in nodes if node.op_type == "Conv"]
        problem = (
            f'has no layer "{unknown[0]}"' if unknown else "needs layers: FILE.onnx:LAYER,LAYER"
        )
        raise BurnishError(
            f"{path} {problem}. Its convolutions are {', '.join(convolutions[:60])}."
        )
    graph = _build_pooled_graph(model, {layer: tensors[layer] for layer in layers})
    name = f"onnx-{hashlib.sha256(graph).hexdigest()[:8]}"
    try:
        compute_depth_features(np.zeros((64, 64), np.uint8), Network(name, graph))
    except Exception as error:  # Nor do onnxruntime's.
        reason = " ".join(str(error).split())[:200]
        raise BurnishError(
            f"{path}: cannot compute feature maps from a channels-first float image: {reason}"
        ) from error
    return name, graph


def build_resnet(weights: Weights, stages: int) -> bytes:
    """Return the graph of a basic-block ResNet from PyTorch `weights`, with batch norm folded."""
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []

    def add_node(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"t{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def add_convolution(source: str, conv: str, norm: str, stride: int = 1) -> str:
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{conv}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        constants.extend(map(numpy_helper.from_array, (kernel, bias), (conv, norm), strict=True))
        pads = [kernel.shape[-1] // 2] * 4
        return add_node("Conv", source, conv, norm, strides=[stride] * 2, pads=pads)

    activations = add_node("Relu", add_convolution("picture", "conv1", "bn1", 2))
    activations = add_node(
        "MaxPool", activations, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    )
    layers = {}
    for stage in range(1, stages + 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            stride = 2 if f"{block}.downsample.0.weight" in weights else 1
            branch = add_node(
                "Relu", add_convolution(activations, f"{block}.conv1", f"{block}.bn1", stride)
            )
            branch = add_convolution(branch, f"{block}.conv2", f"{block}.bn2")
            if stride == 2:
                activations = add_convolution(
                    activations, f"{block}.downsample.0", f"{block}.downsample.1", stride
                )
            activations = add_node("Relu", add_node("Add", branch, activations))
        layers[f"layer{stage}"] = activations
    image_input = helper.make_tensor_value_info(
        "picture", TensorProto.FLOAT, [1, weights["conv1.weight"].shape[1], "rows", "columns"]
    )
    graph = helper.make_graph(nodes, "resnet", [image_input], [], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return _build_pooled_graph(model, layers)


def _build_pooled_graph(model: onnx.ModelProto, layers: Mapping[str, str]) -> bytes:
    """Prune `model` to the tensors in `layers`, and output their global average pools."""
    graph = model.graph
    needed, nodes = set(layers.values()), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    outputs = {f"mean/{layer}": tensor for layer, tensor in layers.items()}
    pools = [helper.make_node("GlobalAveragePool", [outputs[name]], [name]) for name in outputs]
    pruned = helper.make_graph(
        [*reversed(nodes), *pools],
        "pooled",
        _filter_by_name(graph.input, needed),
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        _filter_by_name(graph.initializer, needed),
    )
    pooled = helper.make_model(
        pruned,
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
        functions=model.functions,
    )
    return bytes(pooled.SerializeToString())


def _filter_by_name(entries: Sequence[Any], names: set[str]) -> list[Any]:
    return [entry for entry in entries if entry.name in names]
