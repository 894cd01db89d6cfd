"""The intensity model of a window, and its Jacobian.

    intensity = plane + (beam + ghost) * transmission + step * (1 - transmission)

A lobe is `exp(gain) * profile(u, v)`, where (u, v) is the stretched offset from its centre. The
profile is the super-Gaussian `exp(-2 (u² + v²)^order)`, or a reference's template. `transmission`
is a logistic straight edge.
"""

import math

import numpy as np

from burnish.dtypes import Floats, Floats32
from burnish.jit import compile_jit

# The start index of each parameter group, then the indices within a lobe and within the edge.
PLANE, BEAM, GHOST, EDGE, PARAMETER_COUNT = 0, 3, 10, 17, 21
GAIN, X, Y, LOG_NARROWNESS, STRETCH, SHEAR, LOG_ORDER = range(7)
NORMAL, OFFSET, LOG_BLUR, STEP = range(4)
# The rows of `layers`. The Jacobian has one row per parameter, from `JACOBIAN` onwards.
TOTAL, BEAM_LIGHT, GHOST_LIGHT, TRANSMISSION, JACOBIAN = range(5)

ABSENT = -99.0  # As the log gain of a ghost or the log blur of an edge, disables it.
TEMPLATE_HALF_SIZE = 3.0  # In radii


@compile_jit(fastmath=True)
def _add_lobe(
    lobe: Floats, points: Floats32, template: Floats32, intensity: Floats32, jacobian: Floats32
) -> None:
    """`template` holds a profile and its two derivatives over |u|, |v| < TEMPLATE_HALF_SIZE."""
    gain, narrowness = math.exp(lobe[GAIN]), math.exp(lobe[LOG_NARROWNESS])
    order = math.exp(lobe[LOG_ORDER])
    xx, yy = narrowness * (1 + lobe[STRETCH]), narrowness * (1 - lobe[STRETCH])
    xy = narrowness * lobe[SHEAR]
    cutoff = 5.0 ** (1 / order)
    last = len(template) - 1
    zoom = last / (2 * TEMPLATE_HALF_SIZE)
    for index in range(points.shape[1]):
        x, y = points[0, index] - lobe[X], points[1, index] - lobe[Y]
        u, v = xx * x + xy * y, xy * x + yy * y
        square = u * u + v * v + 1e-9
        value = by_u = by_v = by_order = 0.0
        if last > 0:
            column, row = (u + TEMPLATE_HALF_SIZE) * zoom, (v + TEMPLATE_HALF_SIZE) * zoom
            if 0 <= column < last and 0 <= row < last:
                left, top = int(column), int(row)
                for down in range(2):
                    for right in range(2):
                        weight = (
                            gain * (1 - abs(row - top - down)) * (1 - abs(column - left - right))
                        )
                        value += weight * template[top + down, left + right, 0]
                        by_u += weight * template[top + down, left + right, 1]
                        by_v += weight * template[top + down, left + right, 2]
        elif square < cutoff:
            log_power = order * math.log(np.float32(square))
            power = math.exp(np.float32(log_power))
            value = gain * math.exp(np.float32(-2 * power))
            radial_gradient = -4 * order * power * value / square
            by_u, by_v, by_order = (
                radial_gradient * u,
                radial_gradient * v,
                -2 * power * log_power * value,
            )
        intensity[index] = jacobian[GAIN, index] = value
        jacobian[X, index] = -(by_u * xx + by_v * xy)
        jacobian[Y, index] = -(by_u * xy + by_v * yy)
        jacobian[LOG_NARROWNESS, index] = by_u * u + by_v * v
        jacobian[STRETCH, index] = narrowness * (by_u * x - by_v * y)
        jacobian[SHEAR, index] = narrowness * (by_u * y + by_v * x)
        jacobian[LOG_ORDER, index] = by_order


@compile_jit(fastmath=True)
def render_model(
    parameters: Floats, points: Floats32, template: Floats32, pitch: float, layers: Floats32
) -> None:
    """Fill `layers` at `points`, of shape (2, n_bins): the centres of bins `pitch` wide."""
    total, beam, ghost, transmission = (
        layers[TOTAL],
        layers[BEAM_LIGHT],
        layers[GHOST_LIGHT],
        layers[TRANSMISSION],
    )
    jacobian, x, y = layers[JACOBIAN:], points[0], points[1]
    _add_lobe(parameters[BEAM:GHOST], points, template, beam, jacobian[BEAM:GHOST])
    has_ghost = parameters[GHOST + GAIN] > ABSENT
    if has_ghost:
        _add_lobe(parameters[GHOST:EDGE], points, template[:0], ghost, jacobian[GHOST:EDGE])
    level, gradient_x, gradient_y = (
        np.float32(parameters[0]),
        np.float32(parameters[1]),
        np.float32(parameters[2]),
    )
    for index in range(len(x)):
        jacobian[0, index], jacobian[1, index], jacobian[2, index] = 1, x[index], y[index]
    for index in range(len(x)):
        transmission[index] = 1
        ghost[index] = ghost[index] if has_ghost else 0
    for index in range(len(x)):
        total[index] = (
            level + gradient_x * x[index] + gradient_y * y[index] + beam[index] + ghost[index]
        )
    edge = parameters[EDGE:]
    if edge[LOG_BLUR] <= ABSENT:
        return
    cos, sin = math.cos(edge[NORMAL]), math.sin(edge[NORMAL])
    edge_blur = math.exp(edge[LOG_BLUR])
    blur = math.hypot(edge_blur, 0.17 * pitch)
    for index in range(len(x)):
        depth = (x[index] * cos + y[index] * sin - edge[OFFSET]) / blur
        fraction = 1 / (1 + math.exp(np.float32(depth))) if abs(depth) < 10 else 1.0 * (depth < 0)
        blocked = beam[index] + ghost[index] - edge[STEP]
        total[index] -= blocked * (1 - fraction)
        transmission[index] = fraction
        by_offset = blocked * fraction * (1 - fraction) / blur
        jacobian[EDGE + NORMAL, index] = by_offset * (x[index] * sin - y[index] * cos)
        jacobian[EDGE + OFFSET, index] = by_offset
        jacobian[EDGE + LOG_BLUR, index] = by_offset * depth * edge_blur**2 / blur
        jacobian[EDGE + STEP, index] = 1 - fraction
    for parameter in range(BEAM, EDGE if has_ghost else GHOST):
        slope = jacobian[parameter]
        for index in range(len(x)):
            slope[index] *= transmission[index]
