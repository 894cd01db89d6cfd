import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from burnish.errors import BurnishError
from burnish.learning.graph import Graph
from burnish.texture import backbones, pretrained, quantisation
from burnish.texture.extractor import prepare
from tools.testbed.finishes import FINISHES, render_finish, write_finishes
from tools.testbed.skipping import skip_unless_ci


@pytest.fixture(scope="module")
def weights():
    try:
        return load_file(pretrained.download_weights(backbones.RESNET18))
    except pretrained.HubUnreachableError as error:
        skip_unless_ci(str(error))


def run_reference_resnet(weights, planes):
    def get_windows(values, size, stride):
        padded = np.pad(values, [(0, 0), *[(size // 2, size // 2)] * 2])
        return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]

    def apply_layer(values, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        out = np.tensordot(
            kernel, get_windows(values, kernel.shape[-1], stride), ([1, 2, 3], [0, 3, 4])
        )
        gain, bias, mean, variance = (
            weights[f"{norm}.{name}"][:, None, None]
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        return (out - mean) / np.sqrt(variance + 1e-5) * gain + bias

    activations = get_windows(apply_layer(planes, "conv1", "bn1", 2).clip(0), 3, 2).max(axis=(3, 4))
    for stage, block in np.ndindex(3, 2):
        prefix, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
        branch = apply_layer(activations, f"{prefix}.conv1", f"{prefix}.bn1", stride).clip(0)
        if stride == 2:
            activations = apply_layer(
                activations, f"{prefix}.downsample.0", f"{prefix}.downsample.1", 2
            )
        activations = (activations + apply_layer(branch, f"{prefix}.conv2", f"{prefix}.bn2")).clip(
            0
        )
        if block:
            yield activations.mean(axis=(1, 2))


@pytest.mark.accuracy
def test_resnet_graph_matches_reference(weights):
    planes = np.random.default_rng(0).standard_normal((3, 64, 80), "f4")
    outputs = Graph(backbones.build_resnet(weights, 3))(planes[None])
    for actual, expected in zip(outputs, run_reference_resnet(weights, planes), strict=True):
        assert actual.ravel() == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.accuracy
def test_graph_is_cached(weights, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first = backbones.load_resnet18()
    monkeypatch.delattr(pretrained, "download_weights")
    assert backbones.load_resnet18() == first


@pytest.mark.accuracy
def test_stages_ignore_exposure(weights):
    extractor, grey = prepare(["stages"]), render_finish("turned", 0, (288, 288)) // 2
    dim, bright = (np.array(list(extractor(grey * gain).values())) for gain in (1, 2))
    assert len(dim) == 2 * (64 + 128 + 256)
    assert np.linalg.norm(dim - bright) < 0.03 * np.linalg.norm(dim)


@pytest.mark.accuracy
def test_int8_features_follow_the_float_ones(weights, monkeypatch):
    monkeypatch.setattr("burnish.texture.network._VIEW_PX", quantisation.VIEW_PX)
    images = [render_finish(finish, 0, (288, 288)) for finish in FINISHES]
    expected, actual = (
        np.array([list(extractor(image).values()) for image in images])
        for extractor in (prepare(["stages"]), prepare(["stages"], quantised=True))
    )
    errors = np.linalg.norm(actual - expected, axis=1)
    assert (errors < 0.1 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.accuracy
def test_int8_graph_cannot_saturate_without_vnni(weights):
    _, graph = backbones.load_quantised_resnet18()
    constants = map(numpy_helper.to_array, onnx.load_from_string(graph).graph.initializer)
    kernels = [values for values in constants if values.dtype == np.int8 and values.ndim == 4]
    assert len(kernels) == 15
    assert 2 * 255 * max(np.abs(kernel.astype(int)).max() for kernel in kernels) < 2**15


@pytest.mark.accuracy
def test_recipe_names_the_variant_and_depth_stays_float(weights):
    assert prepare(["stages"], quantised=True).recipe.network.startswith("resnet18-int8-")
    assert prepare(["stages"]).recipe.network == "resnet18"
    assert prepare(["stages", "depth"], quantised=True).recipe.network == "resnet18"


def write_network(path, shape=(1, 3, 32, 48), kind=TensorProto.FLOAT):
    """Two convolutions that each sum their input's channels, and a head that is not wanted."""
    kernels = {"w1": np.ones((4, shape[1], 1, 1), "f4"), "w2": np.ones((2, 4, 1, 1), "f4")}
    nodes = [
        helper.make_node("Conv", ["data", "w1"], ["first_out"], name="features.0"),
        helper.make_node("Conv", ["first_out", "w2"], ["second_out"]),
        helper.make_node("Flatten", ["second_out"], ["head"]),
    ]
    graph = helper.make_graph(
        nodes,
        "own",
        [helper.make_tensor_value_info("data", kind, shape)],
        [helper.make_tensor_value_info("head", kind, None)],
        [numpy_helper.from_array(kernel, name) for name, kernel in kernels.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    return path


@pytest.mark.parametrize("shape", [(1, 3, 32, 48), ("n", 1, "h", "w")])
def test_custom_network_outputs_named_layers(tmp_path, shape):
    path = write_network(tmp_path / "own net.onnx", shape)
    extractor = prepare(["depth", "stages"], f"{path}:features.0, second_out")
    features, name = extractor(np.full((64, 64), 255, np.uint8)), extractor.recipe.network
    white = sum([0.515 / 0.229, 0.544 / 0.224, 0.594 / 0.225][: shape[1]])
    assert len(features) == 3 * (4 + 2)
    assert features[f"depth.{name}.features.0.3"] == pytest.approx(white, rel=1e-3)
    assert features[f"depth.{name}.second_out.1"] == pytest.approx(4 * white, rel=1e-3)


@pytest.mark.accuracy
def test_finish_model_embeds_custom_network(burnish, tmp_path):
    path, model = write_network(tmp_path / "own.onnx"), tmp_path / "model"
    table = write_finishes(tmp_path, 3)
    trained = burnish("finish", "train", table, "--out", model, "--network", f"{path}:features.0")
    path.unlink()
    result = burnish("finish", "predict", model, tmp_path / "turned-0.png", "--json")
    assert (trained.status, result.rows[0]["label"]) == (0, "turned")


@pytest.mark.parametrize(
    ("specification", "message"),
    [
        ("own.onnx", "needs layers.*features.0, second_out"),
        ("own.onnx:conv9", 'no layer "conv9"'),
        ("gone.onnx:a", "gone.onnx: No such file"),
        ("text.onnx:a", "not a valid ONNX file"),
        ("bytes.onnx:second_out", "cannot compute feature maps"),
        ("own.onnx:head", "cannot compute feature maps"),
    ],
)
def test_invalid_network_gives_one_line_error(tmp_path, specification, message):
    write_network(tmp_path / "own.onnx")
    write_network(tmp_path / "bytes.onnx", kind=TensorProto.UINT8)
    (tmp_path / "text.onnx").write_text("not a network")
    with pytest.raises(BurnishError, match=message) as caught:
        prepare(["depth"], f"{tmp_path}/{specification}")
    assert "\n" not in str(caught.value)


@pytest.mark.integration
@pytest.mark.parametrize("hub", ["refuses", "is silent"])
def test_training_continues_when_hub(tmp_path, hub):
    program = (
        "import sys; from burnish.texture import pretrained; pretrained.HUB_TIMEOUT_S = 0.5;"
        "from burnish_services.cli import main; sys.exit(main())"
    )
    arguments = ["finish", "train", write_finishes(tmp_path, 2), "--out", tmp_path / "model"]
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if hub == "is silent":
            server.listen()
        caches = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"], str(tmp_path))
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.getsockname()[1]}", "no_proxy": "*"}
        process = subprocess.run(
            [sys.executable, "-c", program, *arguments],
            env=os.environ | caches | settings,
            capture_output=True,
            text=True,
        )
    assert process.returncode == 0
    assert "cannot be downloaded" in process.stderr
    assert "Chose multi-scale texture" in process.stderr


@pytest.mark.integration
def test_download_accepts_very_long_mirror_timeout(tmp_path):
    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            for header in ("ETag", "a"), ("X-Repo-Commit", "0" * 40), ("Content-Length", "7"):
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"weights")

    program = (
        "from burnish.texture.pretrained import download_weights;"
        "print(open(download_weights('timm/resnet18.a1_in1k')).read())"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_ETAG_TIMEOUT": str(10**9),
            "HF_HUB_DOWNLOAD_TIMEOUT": str(10**9),
            "no_proxy": "*",
        } | dict.fromkeys(["HF_HOME", "HF_HUB_CACHE"], str(tmp_path))
        process = subprocess.run(
            [sys.executable, "-c", program], env=os.environ | settings, capture_output=True
        )
        server.shutdown()
    assert process.stdout.strip() == b"weights", process.stderr.decode()
