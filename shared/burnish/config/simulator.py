"""The `[simulator]` section of the cell file."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from burnish.settings import ConfigModel


class SimulatorSettings(ConfigModel):
    """`[simulator]`: the world behind the simulated cameras, gantry and laser."""

    seed: NonNegativeInt = 0
    """The seed of the simulated parts and the sensor noise."""
    rate: PositiveFloat = 1
    """The speed of simulated time, as a multiple of real time.

    Raise `gantry.status_hz` to about ten times this value, up to 200.
    """
    backlash_mm: NonNegativeFloat = 0
    """The motion that an axis loses on each reversal, in mm."""
