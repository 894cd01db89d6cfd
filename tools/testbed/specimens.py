"""Simulated specimens for cells whose camera is a directory."""

from functools import partial

import numpy as np

from burnish.roughness.examples import Sources, measure
from burnish.roughness.methods import Method
from burnish.sim.surface import specimen


def measure_specimens(shape):
    """Return the measured examples of 40 training specimens, and 6 other specimens."""
    parts = [specimen(seed, shape) for seed in range(46)]
    training_parts, test_parts = parts[:40], parts[40:]
    sources = Sources(
        loaders=[partial(getattr, part, "image") for part in training_parts],
        ra_um=np.array([part.ra_um for part in training_parts]),
        specimens=np.arange(len(training_parts)),
        names=[str(number) for number in range(len(training_parts))],
        simulated=False,  # A directory camera counts as real, and refuses a simulated model.
    )
    return measure(sources, [Method()]), test_parts
