"""Trains a roughness model on cleaned plates, with the residual rust that grades A and B allow."""

from functools import partial
from pathlib import Path

import numpy as np

from burnish.calibration.record import StationCalibration
from burnish.cleaning.loop import Tile
from burnish.cleaning.parameters import PassParameters
from burnish.cleaning.tiles import Rectangle
from burnish.files.images import Image
from burnish.roughness.examples import Sources, measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.training import train
from burnish.sim.bench import TILE_MM, PlateBench
from burnish.sim.plate import Plate

_FIRST_SEED = 2_000_000


def train_on_plates(
    path: Path, count: int = 60, *, calibration: StationCalibration | None = None
) -> None:
    """Train on `count` simulated tiles. `calibration` is stored in the card."""
    ra_um, seeds = np.geomspace(1.2, 5, count), range(_FIRST_SEED, _FIRST_SEED + count)
    loaders = [
        partial(_render_cleaned_tile, *arguments) for arguments in zip(seeds, ra_um, strict=True)
    ]
    names = [f"simulated plate {seed}" for seed in seeds]
    method = Method(features=FAST_FEATURES)
    train(
        measure(Sources(loaders, ra_um, names, names, simulated=True), [method]),
        path,
        method,
        calibration=calibration,
    )


def _render_cleaned_tile(seed: int, ra_um: float) -> Image:
    rng = np.random.default_rng(seed)
    plate, tile = Plate(seed, (0, 0), TILE_MM), Tile(1, Rectangle(0, 0, *TILE_MM))
    low_dose = PassParameters(4.5, 20, 100, 200, rng.uniform(0.5, 0.8))
    residual_fraction = rng.uniform(0.002, 0.045)
    while (truth := plate.compute_truth(tile.area)) and truth.rust_fraction > residual_fraction:
        PlateBench(plate).sweep_tile(tile, low_dose)
    plate.ra_um[:] = ra_um
    return plate.photograph(tile.area.centre_mm, TILE_MM)
