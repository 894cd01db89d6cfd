"""Least-squares fitting of ellipses and circles.

A conic is `(x0, z0, u, v, k)`: the points where `(1+u) X² + 2v XZ + (1-u) Z² = k`, with `X` and `Z`
measured from the centre. It is a circle where `u = v = 0` and an ellipse while `u² + v² < 1`.
Unlike axes and an angle, this parameterisation is not singular at the circle, and the equation is
linear in its coefficients, so their errors stay Gaussian on short arcs.
"""

import math

import numpy as np

from burnish.dtypes import Floats, Mask
from burnish.profile.kernel import inline_kernel, kernel
from burnish.profile.normal_equations import EMPTY_GRAM, Row, add_row, solve_normal_equations

Conic = tuple[float, float, float, float, float]
# A change in the coefficients of 1, X, Z, X² - Z² and 2XZ in a conic's equation.
Step = tuple[float, float, float, float, float]

# The parameter count of each shape. A circle's are the first three of an ellipse's.
CIRCLE, ELLIPSE = 3, 5


@inline_kernel
def is_ellipse(conic: Conic) -> bool:
    return conic[2] ** 2 + conic[3] ** 2 < 1 and 0 < conic[4] < math.inf


@inline_kernel
def compute_diameters(conic: Conic) -> tuple[float, float]:
    """Return the major and minor diameters."""
    stretch = math.sqrt(conic[2] ** 2 + conic[3] ** 2)
    return 2 * math.sqrt(conic[4] / (1 - stretch)), 2 * math.sqrt(conic[4] / (1 + stretch))


@inline_kernel
def compute_half_width(conic: Conic) -> float:
    """Return the distance in x from the centre to each silhouette."""
    _, _, u, v, k = conic
    return math.sqrt(k * (1 - u) / (1 - u * u - v * v))


@kernel
def project_points(x: Floats, z: Floats, conic: Conic) -> Floats:
    """Return shape (3, n_points): the signed distance outside the ellipse, and the unit normal.

    The distance is exact for a circle, and otherwise has an error of order distance³/radius².
    """
    return _project_from_feet(x, z, x, z, conic)


@inline_kernel
def _project_from_feet(
    x: Floats, z: Floats, near_x: Floats, near_z: Floats, conic: Conic
) -> Floats:
    """As `project_points`, along the normals at the estimated feet (`near_x`, `near_z`)."""
    x0, z0, u, v, k = conic
    offsets = np.empty((3, len(x)))
    for i in range(len(x)):
        dx, dz = near_x[i] - x0, near_z[i] - z0
        nx, nz = (1 + u) * dx + v * dz, v * dx + (1 - u) * dz
        dx, dz = x[i] - x0, z[i] - z0
        slope_x, slope_z = (1 + u) * dx + v * dz, v * dx + (1 - u) * dz
        # The normal is normalised last, so that one division serves both results.
        squared_norm = nx * nx + nz * nz + 1e-100
        excess = slope_x * dx + slope_z * dz - k
        rate = slope_x * nx + slope_z * nz
        curvature = squared_norm + u * (nx * nx - nz * nz) + 2 * v * nx * nz
        divisor = rate + math.sqrt(max(rate * rate - excess * curvature, 1e-24 * k * squared_norm))
        scale = 1 / (divisor * math.sqrt(squared_norm))
        offsets[0, i] = excess * squared_norm * scale
        offsets[1, i], offsets[2, i] = nx * divisor * scale, nz * divisor * scale
    return offsets


@inline_kernel
def _build_row(dx: float, dz: float, value: float) -> Row:
    """Return the equation's terms at (`dx`, `dz`), in the order of `Step`, followed by `value`."""
    return 1.0, dx, dz, dx * dx - dz * dz, 2 * dx * dz, value


@inline_kernel
def linearise_distance(
    x: float, z: float, conic: Conic, distance: float, normal_x: float, normal_z: float
) -> tuple[Row, float]:
    """Return the equation's terms and value at a point's foot, and its squared gradient there.

    Divided by the gradient, they are the Jacobian of the point's distance, and that distance.
    """
    x0, z0, u, v, _ = conic
    dx, dz = x - x0 - distance * normal_x, z - z0 - distance * normal_z
    slope_x, slope_z = (1 + u) * dx + v * dz, v * dx + (1 - u) * dz
    squared_gradient = 4 * (slope_x * slope_x + slope_z * slope_z + 1e-24)
    return _build_row(dx, dz, distance * math.sqrt(squared_gradient)), squared_gradient


@kernel
def compute_geometric_step(
    x: Floats, z: Floats, mask: Mask, conic: Conic, offsets: Floats, parameter_count: int
) -> tuple[Step, float]:
    """Return the Gauss-Newton step for the points in `mask`, and the norm of their movement.

    `offsets` is the result of `project_points`.
    """
    gram, weights = EMPTY_GRAM, mask.view(np.uint8)
    for i in range(len(x)):
        row, squared_gradient = linearise_distance(
            x[i], z[i], conic, offsets[0, i], offsets[1, i], offsets[2, i]
        )
        gram = add_row(gram, row, weights[i] / squared_gradient)
    step, _ = solve_normal_equations(gram, parameter_count)
    reduction = 0.0
    for a in range(ELLIPSE):
        reduction -= step[a] * gram[a][5]
    return step, math.sqrt(abs(reduction))


@inline_kernel
def update_conic(conic: Conic, delta: Step) -> Conic:
    """Return the conic whose equation has `delta` added."""
    u, v = conic[2] + delta[3], conic[3] + delta[4]
    scale = -0.5 / (1 - u * u - v * v)
    dx = scale * ((1 - u) * delta[1] - v * delta[2])
    dz = scale * ((1 + u) * delta[2] - v * delta[1])
    k = conic[4] - delta[0] - (delta[1] * dx + delta[2] * dz) / 2
    return conic[0] + dx, conic[1] + dz, u, v, k


@inline_kernel
def build_design_row(dx: float, dz: float) -> Row:
    """Return the row of a point relative to the origin of an algebraic fit."""
    return _build_row(dx, dz, dx * dx + dz * dz)


@kernel
def fit_algebraic(x: Floats, z: Floats, parameter_count: int) -> tuple[Conic, float]:
    """Return the paper's algebraic least-squares fit, constrained by A + C = 1, and its SSE.

    The conic is not necessarily an ellipse.
    """
    origin_x, origin_z, gram = x[len(x) // 2], z[len(x) // 2], EMPTY_GRAM
    for i in range(len(x)):
        gram = add_row(gram, build_design_row(x[i] - origin_x, z[i] - origin_z), 1.0)
    step, square_sum = solve_normal_equations(gram, parameter_count)
    return update_conic((origin_x, origin_z, 0.0, 0.0, 0.0), step), square_sum / 4


def fit_geometric(x: Floats, z: Floats, parameter_count: int) -> Conic:
    """Minimise the squared orthogonal distances of all points by Gauss-Newton iteration."""
    offsets, mask = np.zeros((3, len(x))), np.ones(len(x), bool)
    conic, _ = fit_algebraic(x, z, parameter_count)
    if not is_ellipse(conic):
        conic, _ = fit_algebraic(x, z, CIRCLE)
    for _ in range(500):
        for _ in range(8):
            offsets = _project_from_feet(
                x, z, x - offsets[0] * offsets[1], z - offsets[0] * offsets[2], conic
            )
        step, movement = compute_geometric_step(x, z, mask, conic, offsets, parameter_count)
        if not 1e-13 * math.sqrt(len(x) * abs(conic[4])) < movement < math.inf:
            break
        # Far from the optimum a full step can give a hyperbola, so it is damped.
        if not is_ellipse(update_conic(conic, step)):
            step = step[0] / 4, step[1] / 4, step[2] / 4, step[3] / 4, step[4] / 4
        conic = update_conic(conic, step)
    return conic
