"""Trains a roughness model on simulated steel, for cells with a simulated camera."""

from functools import partial
from pathlib import Path

import numpy as np

from burnish.calibration.record import StationCalibration
from burnish.files.images import Image
from burnish.roughness.examples import Sources, measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.training import train
from burnish.sim.surface import RA_RANGE_UM, Shape, specimen

_FIRST_SEED = 1_000_000  # Far from the seeds of the parts that a simulated cell inspects.


def simulated_sources(count: int, shape: Shape = (480, 640), seed: int = _FIRST_SEED) -> Sources:
    """Return `count` specimens, log-spaced over the Ra range, in images of `shape` (h, w)."""
    ra_um, seeds = np.geomspace(*RA_RANGE_UM, count), range(seed, seed + count)
    loaders = [
        partial(_render_specimen, specimen_seed, shape, ra)
        for specimen_seed, ra in zip(seeds, ra_um, strict=True)
    ]
    names = [f"simulated specimen {specimen_seed}" for specimen_seed in seeds]
    return Sources(loaders, ra_um, names, names, simulated=True)


def train_simulated(
    path: Path,
    count: int = 60,
    shape: Shape | None = None,
    *,
    calibration: StationCalibration | None = None,
) -> Path:
    """Train without a backbone, and save to `path`. `calibration` is stored in the card.

    `shape` defaults to the height and width of the calibration's images, or to (480, 640).
    """
    shape = shape or (calibration.size_px[::-1] if calibration else (480, 640))
    method = Method(features=FAST_FEATURES)
    train(measure(simulated_sources(count, shape), [method]), path, method, calibration=calibration)
    return path


def _render_specimen(seed: int, shape: Shape, ra_um: float) -> Image:
    return specimen(seed, shape, ra_um).image
