import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from burnish.spot import model, solver
from burnish.spot.fitting import NO_TEMPLATE
from burnish.spot.frame import Frame, bin_pixels

POINTS = np.ascontiguousarray(np.mgrid[-2:2:15j, -2:2:15j].reshape(2, -1), np.float32)
seeded = settings(derandomize=True, deadline=None, max_examples=25)
parameter_sets = arrays(float, model.PARAMETER_COUNT, elements=st.floats(-0.4, 0.4))


def compute_reference_model(parameters):
    x, y = POINTS.astype(float)

    def compute_lobe(gain, centre_x, centre_y, narrowness, stretch, shear, order):
        u = (1 + stretch) * (x - centre_x) + shear * (y - centre_y)
        v = shear * (x - centre_x) + (1 - stretch) * (y - centre_y)
        return np.exp(gain - 2 * (np.exp(2 * narrowness) * (u * u + v * v)) ** np.exp(order))

    plane, beam, ghost, (normal, offset, blur, step) = np.split(parameters, [3, 10, 17])
    depth = (x * np.cos(normal) + y * np.sin(normal) - offset) / np.exp(blur)
    transmission = 1 / (1 + np.exp(depth))
    lit = compute_lobe(*beam) + compute_lobe(*ghost)
    return plane[0] + plane[1] * x + plane[2] * y + lit * transmission + step * (1 - transmission)


@seeded
@given(parameter_sets)
def test_model_and_jacobian_match_formula(parameters):
    layers = np.empty((model.JACOBIAN + model.PARAMETER_COUNT, POINTS.shape[1]), np.float32)
    model.render_model(parameters, POINTS, NO_TEMPLATE, 0.0, layers)
    assert layers[model.TOTAL] == pytest.approx(compute_reference_model(parameters), abs=1e-3)
    for delta, slope in zip(
        np.eye(model.PARAMETER_COUNT) * 1e-5, layers[model.JACOBIAN :], strict=True
    ):
        expected = (
            compute_reference_model(parameters + delta)
            - compute_reference_model(parameters - delta)
        ) / 2e-5
        np.testing.assert_allclose(slope, expected, rtol=0, atol=0.01, equal_nan=False)


@seeded
@given(arrays(float, (6, 9), elements=st.floats(-1, 1)))
def test_elimination_matches_lapack(columns):
    matrix, right = columns @ columns.T + np.eye(6), columns[:, 0].copy()
    assert solver.solve_damped(matrix, 0.0, right) == pytest.approx(np.linalg.solve(matrix, right))


@seeded
@given(st.sampled_from([np.uint8, np.uint16]), st.integers(0, 1000), st.integers(1, 7))
def test_binning_and_overview_match_numpy(depth, seed, size):
    pixels = np.random.default_rng(seed).integers(np.iinfo(depth).max, size=(420, 420), dtype=depth)
    expected = pixels.reshape(420 // size, size, -1, size).mean(axis=(1, 3))
    np.testing.assert_allclose(bin_pixels(pixels, size), expected, rtol=1e-5)
    trimmed_means = np.sort(pixels.reshape(105, 4, 105, 4), axis=1)[:, 1:3].mean(axis=(1, 3))
    np.testing.assert_allclose(Frame(pixels).compute_overview()[0], trimmed_means, rtol=1e-5)
