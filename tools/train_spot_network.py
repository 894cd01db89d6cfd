"""Trains the network that finds a spot's region, on generated frames, and writes region.onnx.

    python tools/train_spot_network.py

It is seeded, needs only Burnish's own dependencies, and takes about a minute on one core.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper
from tqdm import trange

from burnish.sim.beam import compute_edge_transmission
from burnish.sim.spots import example, render_glint
from burnish.spot import network

SEED = 20_000_000  # Far from the seeds of the tests and benchmarks.
FRAMES, STEPS, BATCH = 12_000, 8000, 24
SIDE_PX, THUMBNAIL_PX = 128, 64
# In, out, stride
LAYERS = [(1, 8, 2), (8, 16, 2), (16, 24, 2), (24, 24, 1), (24, 24, 1), (24, 4, 1)]


def generate_scene(seed, random):
    """Return a frame and each spot's intensity. Reflections, glows and ghosts are distractors."""
    shape = (SIDE_PX, SIDE_PX)
    sample = example("empty", seed, shape, radii_px=(2, 38))
    spots, intensity = [], np.zeros(shape, np.float32)
    count = random.choice([0, 1, 2], p=[0.25, 0.68, 0.07])
    for _ in range(count):
        x, y = random.uniform(0, SIDE_PX, 2)
        beam = replace(sample.beam, x_px=x, y_px=y, aberration=random.choice([0, 0.1]))
        if random.random() < 0.2:
            beam = replace(beam, peak=random.uniform(1, 5))
        spot = beam.render_irradiance(shape, random)
        direction = random.uniform(0, 2 * np.pi)
        step = beam.minor_radius_px * np.array([np.cos(direction), np.sin(direction)])
        variant = random.random()
        if variant < 0.2:
            spot *= compute_edge_transmission(
                shape, (x, y) + step * random.uniform(0, 0.7), direction, 0.5
            )
        elif variant < 0.3:  # Two lobes
            spot *= (
                2 * compute_edge_transmission(shape, (x, y), direction, beam.minor_radius_px / 3)
                - 1
            ) ** 2
        elif variant < 0.5:
            x, y = (x, y) + step * random.uniform(2.5, 8)
            dim = min(beam.peak, 1) * random.uniform(0.05, 0.4)
            intensity += replace(beam, x_px=x, y_px=y, peak=dim).render_irradiance(shape, random)
        spots.append(spot)
    if random.random() < (0.15 if count else 0.6):
        intensity += render_glint(shape, random) * (0.3 if count else 1)
    if random.random() < 0.3:
        blur = random.uniform(8, 50)
        glow = compute_edge_transmission(
            shape, random.uniform(0, SIDE_PX, 2), random.uniform(0, 7), blur
        )
        intensity += glow * random.uniform(0, 0.2)
    noise_scale = random.uniform(0.1, 1)  # Large frames lose their noise in the thumbnail.
    sensor = replace(sample.sensor, read_noise=sample.sensor.read_noise * noise_scale)
    return sensor.capture_image(intensity + sum(spots), random), spots


def build_targets(spots):
    """Return for each block: presence (1, 0, or -1 to ignore), x and y offset, and log radius."""
    blocks = THUMBNAIL_PX // network.STRIDE
    block_px = SIDE_PX / blocks
    targets = np.zeros((blocks, blocks, 4), np.float32)
    rows, columns = np.mgrid[:blocks, :blocks] + 0.5
    for spot in spots:
        moments = cv2.moments(np.minimum(spot, 1))
        x, y = ((moments[name] / moments["m00"] + 0.5) / block_px for name in ("m10", "m01"))
        radius = np.sqrt(2 * (moments["mu20"] + moments["mu02"]) / moments["m00"]) / block_px
        distance = np.maximum(np.abs(x - columns), np.abs(y - rows))
        output = np.where(distance <= 0.6, 1, -1), x - columns, y - rows, 0 * rows + np.log(radius)
        targets[distance < 1] = np.stack(output, axis=-1)[distance < 1]
    return targets


def run_forward(weights, values):
    """3x3 convolutions, as matrix products, with ReLU between. Channels come last."""
    activations = []
    for depth, (kernel, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        step = LAYERS[depth][2]
        values = np.maximum(values, 0) if depth else values
        padded = np.pad(values, [(0, 0), (1, 1), (1, 1), (0, 0)])
        windows = sliding_window_view(padded, (3, 3), (1, 2))[:, ::step, ::step]
        patches = windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, len(kernel))
        activations.append((padded, patches))
        values = (patches @ kernel + bias).reshape(*windows.shape[:3], -1)
    return values, activations


def run_backward(weights, activations, gradient):
    gradients = []
    for depth, (padded, patches) in reversed(list(enumerate(activations))):
        flat, step = gradient.reshape(len(patches), -1), LAYERS[depth][2]
        gradients[:0] = patches.T @ flat, flat.sum(0)
        if depth:
            input_gradient, side = np.zeros_like(padded), padded.shape[1] - 2
            for tap, kernel in enumerate(np.split(weights[2 * depth], 9)):
                row, column = divmod(tap, 3)
                tap_gradient = (flat @ kernel.T).reshape(*gradient.shape[:3], -1)
                input_gradient[:, row : row + side : step, column : column + side : step] += (
                    tap_gradient
                )
            gradient = (input_gradient * (padded > 0))[:, 1:-1, 1:-1]
    return gradients


def compute_loss_gradient(output, targets):
    """Cross-entropy on presence, and Huber loss on position and size near a spot."""
    presence = targets[..., :1]
    probability = 0.5 + 0.5 * np.tanh(output[..., :1] / 2)
    presence_gradient = (probability - presence) * (presence >= 0) * (1 + 2 * presence)
    box_gradient = np.clip(10 * (output[..., 1:] - targets[..., 1:]), -1, 1) * (presence != 0)
    return np.concatenate([presence_gradient, box_gradient], axis=-1) / BATCH


def augment_batch(frames, targets, random):
    if random.random() < 0.5:
        frames, targets = frames[:, ::-1], targets[:, ::-1] * np.float32([1, 1, -1, 1])
    if random.random() < 0.5:
        frames, targets = frames[:, :, ::-1], targets[:, :, ::-1] * np.float32([1, -1, 1, 1])
    if random.random() < 0.5:
        frames, targets = frames.swapaxes(1, 2), targets.swapaxes(1, 2)[..., [0, 2, 1, 3]]
    return frames, targets


def train_network(frames, targets, random):
    """Train with Adam, a linear warm-up and a cosine learning-rate schedule."""
    weights = []
    for inputs, outputs, _ in LAYERS:
        kernel = random.normal(0, np.sqrt(2 / (9 * inputs)), (9 * inputs, outputs))
        weights += kernel.astype(np.float32), np.zeros(outputs, np.float32)
    weights[-1][0] = -3
    means, squares = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
    for step in trange(STEPS, desc="Training", mininterval=10):
        indices = random.integers(len(frames), size=BATCH)
        batch, batch_targets = augment_batch(frames[indices], targets[indices], random)
        output, activations = run_forward(weights, batch)
        gradients = run_backward(weights, activations, compute_loss_gradient(output, batch_targets))
        rate = float(0.002 * min(1, (step + 1) / 200) * (1 + np.cos(np.pi * step / STEPS)))
        for weight, gradient, mean, square in zip(weights, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            weight -= rate * mean / (np.sqrt(square) + 1e-8)
    return weights


def as_onnx(weights):
    nodes, constants, name = [], [], "thumbnail"
    for depth, (inputs, outputs, step) in enumerate(LAYERS):
        kernel = weights[2 * depth].reshape(3, 3, inputs, outputs).transpose(3, 2, 0, 1)
        names = f"kernel{depth}", f"bias{depth}"
        constants += map(
            numpy_helper.from_array, (kernel, weights[2 * depth + 1]), names, strict=True
        )
        if depth:
            nodes.append(helper.make_node("Relu", [name], [name := f"relu{depth}"]))
        sources, name = [name, *names], f"convolution{depth}"
        nodes.append(helper.make_node("Conv", sources, [name], pads=[1] * 4, strides=[step] * 2))
    source = helper.make_tensor_value_info("thumbnail", TensorProto.FLOAT, [1, 1, "y", "x"])
    output = helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4, "rows", "columns"])
    graph = helper.make_graph(nodes, "spot-region", [source], [output], constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


def main():
    random = np.random.default_rng(SEED)
    frames, targets = [], []
    for number in trange(FRAMES, desc="Drawing", mininterval=10):
        frame, spots = generate_scene(SEED + number, random)
        frames.append(network.create_thumbnail(cv2.medianBlur(frame, 3), THUMBNAIL_PX)[..., None])
        targets.append(build_targets(spots))
    weights = train_network(np.array(frames), np.array(targets), random)
    Path(network.__file__).with_name("region.onnx").write_bytes(as_onnx(weights))


if __name__ == "__main__":
    main()
