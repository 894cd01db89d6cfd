import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import erf, softmax

from burnish.errors import BurnishError
from burnish.texture import dinov2, pretrained
from burnish.texture.extractor import prepare
from tools.testbed.finishes import render_finish
from tools.testbed.skipping import skip_unless_ci


@pytest.fixture(scope="module")
def weights():
    try:
        return load_file(pretrained.download_weights(dinov2.REPOSITORY))
    except pretrained.HubUnreachableError as error:
        skip_unless_ci(str(error))


def build_bicubic_matrix(source_count, target_count):
    """Keys' kernel with a = -0.75, half-pixel centres and replicated borders, as in PyTorch."""
    matrix = np.zeros((target_count, source_count))
    for row in range(target_count):
        centre = (row + 0.5) * source_count / target_count - 0.5
        for index in np.arange(-1, 3) + int(np.floor(centre)):
            distance = abs(index - centre)
            coefficients = [1.25, -2.25, 0, 1] if distance <= 1 else [-0.75, 3.75, -6, 3]
            matrix[row, np.clip(index, 0, source_count - 1)] += np.polyval(coefficients, distance)
    return matrix


def compute_reference_tokens(weights, rgb):
    """Yield the normalised tokens of each block, computed in float64."""

    def apply_linear(values, layer):
        return values @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]

    def apply_norm(values, layer):
        centred = values - values.mean(axis=1, keepdims=True)
        scaled = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-6)
        return scaled * weights[f"{layer}.weight"] + weights[f"{layer}.bias"]

    row_count, column_count = rgb.shape[0] // 14, rgb.shape[1] // 14
    pixels = (rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    projection = "embeddings.patch_embeddings.projection"
    patches = weights[f"{projection}.bias"] + np.einsum(
        "ryqxc,ocyx->rqo",
        pixels.reshape(row_count, 14, column_count, 14, 3),
        weights[f"{projection}.weight"],
    )
    positions = weights["embeddings.position_embeddings"][0]
    patches += np.einsum(
        "ry,qx,yxo->rqo",
        build_bicubic_matrix(37, row_count),
        build_bicubic_matrix(37, column_count),
        positions[1:].reshape(37, 37, 384),
        optimize=True,
    )
    tokens = np.vstack([weights["embeddings.cls_token"][0] + positions[0], *patches])
    for index in range(12):
        layer = f"encoder.layer.{index}"
        normalised = apply_norm(tokens, f"{layer}.norm1")
        projections = (
            np.hsplit(apply_linear(normalised, f"{layer}.attention.attention.{name}"), 6)
            for name in ("query", "key", "value")
        )
        heads = [
            softmax(query @ key.T / 8, axis=1) @ value
            for query, key, value in zip(*projections, strict=True)
        ]
        attended = apply_linear(np.hstack(heads), f"{layer}.attention.output.dense")
        tokens = tokens + attended * weights[f"{layer}.layer_scale1.lambda1"]
        hidden = apply_linear(apply_norm(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1")
        hidden = apply_linear(hidden * (1 + erf(hidden / 2**0.5)) / 2, f"{layer}.mlp.fc2")
        tokens = tokens + hidden * weights[f"{layer}.layer_scale2.lambda1"]
        yield apply_norm(tokens, "layernorm")


@pytest.mark.accuracy
def test_graph_matches_numpy_forward_pass(weights, monkeypatch):
    monkeypatch.setattr(dinov2, "load_graph", lambda _repository, _filename, build: build(weights))
    rgb = np.random.default_rng(0).integers(0, 256, (56, 84, 3), np.uint8)
    network = dinov2.Dinov2(dinov2.load_dinov2_graph(56, 84, [12, 6]))
    actual = network.compute_tokens(rgb[..., ::-1])
    reference = list(compute_reference_tokens(weights, rgb))
    assert list(actual) == [6, 12]
    for block, tokens in actual.items():
        assert tokens.patch_tokens.shape == (4, 6, 384)
        expected = reference[block - 1]
        error = np.vstack([tokens.class_token, *tokens.patch_tokens]) - expected
        assert np.linalg.norm(error) < 0.003 * np.linalg.norm(expected)


@pytest.mark.accuracy
def test_graph_is_truncated_and_grey_input_equals_bgr(weights):
    graph = dinov2.load_dinov2_graph(28, 28, [1])
    grey = np.random.default_rng(0).integers(0, 256, (70, 90), np.uint8)
    from_grey, from_bgr = map(dinov2.Dinov2(graph).compute_tokens, (grey, np.dstack([grey] * 3)))
    assert len(graph) < 5e6
    assert from_grey[1].patch_tokens == pytest.approx(from_bgr[1].patch_tokens)


@pytest.mark.parametrize(
    ("height_px", "blocks", "message"),
    [(225, [6], "multiples of 14, got 225"), (224, [13], r"got \[13\]"), (224, [], "blocks")],
)
def test_invalid_arguments_are_named(height_px, blocks, message):
    with pytest.raises(BurnishError, match=message):
        dinov2.load_dinov2_graph(height_px, 224, blocks)


@pytest.mark.accuracy
def test_features_are_invariant_to_exposure(weights):
    extractor, grey = prepare(["dinov2"]), render_finish("turned", 0, (224, 300)) // 2
    dim, bright = (list(extractor(grey * gain).values()) for gain in (1, 2))
    assert len(dim) == 2 * 384
    assert bright == pytest.approx(dim, abs=0.01)


def test_only_the_unreachable_networks_group_is_omitted(monkeypatch):
    def raise_unreachable(*_arguments):
        raise pretrained.HubUnreachableError("no hub")

    monkeypatch.setattr(dinov2, "load_graph", raise_unreachable)
    notes = []
    assert prepare(["dinov2", "tamura"], note=notes.append).recipe.groups == ("tamura",)
    assert len(notes) == 1
    for groups, note in [(["dinov2"], notes.append), (["dinov2", "tamura"], None)]:
        with pytest.raises(pretrained.HubUnreachableError):
            prepare(groups, note=note)
