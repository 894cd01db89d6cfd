import cv2
import numpy as np

from burnish.rust.features import classify_tokens, compute_colour_features, compute_pixel_features


def test_heads_read_bilinear_projections_then_colours():
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 256, (43, 50, 3), np.uint8)  # The last strip is partial.
    tokens, features = rng.standard_normal((4, 6, 5), "f4"), compute_pixel_features(levels)
    heads = [lambda rows, column=column: [rows[:, [column]]] for column in (0, 1, 2, -1)]
    actual = classify_tokens(lambda rows: [rows[:, 3:]], heads, tokens, levels, features)
    upsampled = cv2.resize(tokens[..., 3:], (50, 43)).reshape(-1, 2)
    expected = np.hstack([upsampled, compute_colour_features(levels, features)[:, [0, -1]]])
    np.testing.assert_allclose(actual, expected.T, atol=1e-5)
