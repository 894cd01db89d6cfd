"""A simulated spray booth: one pass of an air-spray gun with waterborne paint over a flat panel.

The functional forms are standard. The constants give about 60 µm and an Ra of 0.8 µm at mid-range.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from burnish.spray.inputs import PAPER_FACTORS
from burnish.spray.trials import Trials

Columns = dict[str, NDArray[np.float64]]

RANGES = {factor.name: (factor.low, factor.high) for factor in PAPER_FACTORS}
REPEAT_RELATIVE_STD = {
    "thickness_um": 0.015,
    "ra_um": 0.05,
}  # As a fraction of the value.


@dataclass
class Booth:
    """A seeded spray process. `clogging` is the fraction of paint flow lost to a dirty nozzle."""

    seed: int = 0
    clogging: float = 0.0
    _rng: np.random.Generator = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)

    def compute_truth(self, settings: Mapping[str, ArrayLike]) -> Columns:
        """Return the noise-free `thickness_um` and `ra_um` at the centre of the pass."""
        # All quantities are relative to the midpoints of the ranges.
        speed, height, fan, air, paint = (
            np.asarray(settings[name], float) / np.mean(bounds) for name, bounds in RANGES.items()
        )
        # Orifice flow, against the back pressure of the atomising air.
        flow = (1 - self.clogging) * np.sqrt((paint - 0.25 * air) / 0.75)
        # Droplet size falls with air velocity, and rises with the paint-to-air ratio.
        air_velocity = 0.8 * air + 0.2 * fan
        droplet_size = 0.55 / np.sqrt(air_velocity) + 0.45 * (flow / air_velocity) ** 1.5
        # Horn air widens the fan until it saturates. Excess air splits the pattern.
        width = height**0.85 * np.tanh(0.9 * fan / np.sqrt(air * flow)) / np.tanh(0.9)
        centre = 1 - 0.2 * _compute_sigmoid(fan / flow, 1.2, 0.1)
        # Small droplets are lost as overspray, and dry over a long distance.
        transfer_efficiency = 1 / (1 + 0.5 * height * np.sqrt(air_velocity) / droplet_size**2)
        wetness = np.exp(-0.3 * (height / droplet_size**2 - 1))
        film = 1.5 * flow * transfer_efficiency * centre / (speed * width)
        # Orchard's law: ripples level at a rate that grows with the cube of the wet film.
        orange_peel = 0.8 * droplet_size * np.exp(-0.35 * film**3 * wetness / droplet_size**2)
        dry_spray = 0.7 * _compute_sigmoid(1 / wetness, 1.15, 0.08)
        sagging = 0.8 * _compute_sigmoid(film * wetness, 1.6, 0.15)
        return {
            "thickness_um": 61 * film,
            "ra_um": np.sqrt(0.5**2 + orange_peel**2 + dry_spray**2 + sagging**2),
        }

    def simulate_readings(self, settings: Mapping[str, ArrayLike]) -> Columns:
        """Return gauge readings of newly sprayed panels, with log-normal noise."""
        return {
            name: true_value
            * self._rng.lognormal(0, REPEAT_RELATIVE_STD[name], np.shape(true_value))
            for name, true_value in self.compute_truth(settings).items()
        }

    def sample_settings(self, count: int) -> Columns:
        """Return a Latin hypercube of `count` settings, including the bounds."""
        return {
            name: self._rng.permutation(np.linspace(low, high, count)).round(4)
            for name, (low, high) in RANGES.items()
        }

    def trials(self, count: int = 180, repeats: int = 3) -> Trials:
        """Return a table of `count` settings, each sprayed and measured `repeats` times."""
        settings = {
            name: values.repeat(repeats) for name, values in self.sample_settings(count).items()
        }
        return Trials.from_columns(settings, self.simulate_readings(settings))


def _compute_sigmoid(
    value: NDArray[np.float64], threshold: float, width: float
) -> NDArray[np.float64]:
    return 0.5 + 0.5 * np.tanh((value - threshold) / (2 * width))
