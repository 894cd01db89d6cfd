import math

import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from burnish.texture import haralick
from tools.testbed.finishes import render_finish


def compute_reference_statistics(p):
    """The 21 formulas as they are printed, with their marginal distributions."""
    g = len(p)
    cells = [(i + 1, j + 1, p[i, j]) for i, j in np.ndindex(p.shape) if p[i, j]]
    px, py = p.sum(axis=1), p.sum(axis=0)
    mx, my = sum(i * v for i, _, v in cells), sum(j * v for _, j, v in cells)
    vx, vy = (
        sum((i - mx) ** 2 * v for i, _, v in cells),
        sum((j - my) ** 2 * v for _, j, v in cells),
    )
    plus = {k: sum(v for i, j, v in cells if i + j == k) for k in range(2, 2 * g + 1)}
    minus = {k: sum(v for i, j, v in cells if abs(i - j) == k) for k in range(g)}
    plus_mean, minus_mean = (sum(k * v for k, v in d.items()) for d in (plus, minus))

    def compute_entropy(probabilities):
        return -sum(v * math.log(v) for v in probabilities if v)

    hxy = compute_entropy(p.ravel())
    hxy1 = -sum(v * math.log(px[i - 1] * py[j - 1]) for i, j, v in cells)
    hxy2 = compute_entropy(np.outer(px, py).ravel())
    return [
        sum(i * j * v for i, j, v in cells),
        sum(k**2 * v for k, v in minus.items()),
        (sum(i * j * v for i, j, v in cells) - mx * my) / math.sqrt(vx * vy),
        sum((i + j - mx - my) ** 4 * v for i, j, v in cells),
        sum((i + j - mx - my) ** 3 * v for i, j, v in cells),
        minus_mean,
        sum(v**2 for *_, v in cells),
        hxy,
        sum(v / (1 + k) for k, v in minus.items()),
        sum(v / (1 + k**2) for k, v in minus.items()),
        p.max(),
        vx,
        plus_mean,
        sum((k - plus_mean) ** 2 * v for k, v in plus.items()),
        compute_entropy(plus.values()),
        sum((k - minus_mean) ** 2 * v for k, v in minus.items()),
        compute_entropy(minus.values()),
        (hxy - hxy1) / max(compute_entropy(px), compute_entropy(py)),
        math.sqrt(1 - math.exp(-2 * (hxy2 - hxy))),
        sum(v / (1 + k / g) for k, v in minus.items()),
        sum(v / (1 + k**2 / g**2) for k, v in minus.items()),
    ]


@pytest.mark.parametrize("tile", [0, 6, 15])
def test_tile_statistics_match_references(tile):
    grey = render_finish("turned", 0, (400, 500))
    top, left = 125 * (tile // 4), 125 * (tile % 4)
    levels = haralick.preprocess_image(grey)[top : top + 125, left : left + 125] // 8
    matrix = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 32, symmetric=True)
    matrix = matrix.sum(axis=-1, keepdims=True)
    actual = {
        name.split(".")[1]: value
        for name, value in haralick.compute_haralick(grey).items()
        if name.endswith(f".{tile}")
    }
    assert list(actual.values()) == pytest.approx(
        compute_reference_statistics(matrix.squeeze() / matrix.sum())
    )
    same = {name: name for name in ("contrast", "dissimilarity", "correlation", "variance")}
    for name, skimage_name in (
        same | {"energy": "ASM", "inverse_difference_moment": "homogeneity"}
    ).items():
        assert actual[name] == pytest.approx(graycoprops(matrix, skimage_name).item())


def test_preprocessing_gives_an_equalised_square():
    square = haralick.preprocess_image(render_finish("ground", 0, (576, 768)))
    assert square.shape == (500, 500)
    assert np.percentile(square, [10, 50, 90]) == pytest.approx([25, 128, 230], abs=6)
