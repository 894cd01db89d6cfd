"""Synthetic images of three finishes, for tests and benchmarks that need no real data."""

from itertools import product

import cv2
import numpy as np

from burnish.parallel import map_in_threads

FINISHES = ("blasted", "ground", "turned")


def render_finish(finish, seed, shape=(128, 160)):
    """Return a grey image of `finish`. `seed` varies the grain, pitch and brightness."""
    random = np.random.default_rng([seed, FINISHES.index(finish)])
    grain = random.uniform(0.9, 1.2)
    along = 1 if finish == "blasted" else 10
    relief = cv2.GaussianBlur(random.standard_normal(shape, "f4"), (0, 0), grain, sigmaY=along)
    relief /= relief.std()
    if finish == "turned":
        grooves = np.sin(np.arange(shape[1]) * 2 * np.pi / random.uniform(11, 15))
        relief = 0.4 * relief + 1.3 * grooves
    light = random.uniform(110, 130) * (1 + 0.15 * relief) + 2 * random.standard_normal(shape, "f4")
    return light.clip(0, 255).astype(np.uint8)


def write_finishes(directory, specimen_count, finishes=FINISHES, shape=(128, 160), suffix="png"):
    """Write one image per specimen of each finish, and return the path of their label table."""

    def write_image(specimen):
        finish, seed = specimen
        name = f"{finish}-{seed}"
        cv2.imwrite(str(directory / f"{name}.{suffix}"), render_finish(finish, seed, shape))
        return f"{name}.{suffix},{finish},{name}"

    lines = [
        "image,label,specimen",
        *map_in_threads(write_image, list(product(finishes, range(specimen_count)))),
    ]
    table = directory / "labels.csv"
    table.write_text("\n".join(lines) + "\n")
    return table
