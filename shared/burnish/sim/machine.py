"""The simulated gantry and laser, each served on the port that a cell file names."""

from contextlib import ExitStack
from typing import Self

from burnish.devices.settings import GantrySettings, LaserSettings
from burnish.sim.dialects import GRBL, Dialect, create_commissioned_settings
from burnish.sim.gantry import SimulatedGantry
from burnish.sim.laser import SimulatedLaser
from burnish.sim.ports import Cable
from burnish.sim.world import World


class SimulatedMachine:
    """Serves the devices until `close`. To access a device, hold its cable's `lock`.

    Parameters
    ----------
    world : World
        The state that the devices change.
    gantry : GantrySettings or None
    laser : LaserSettings or None
        The port and limits of each device. None omits the device.
    backlash_mm : float, default 0
        The motion lost on each reversal.
    dialect : Dialect, default GRBL
        The controller firmware to imitate.
    """

    def __init__(
        self,
        world: World,
        gantry: GantrySettings | None,
        laser: LaserSettings | None,
        backlash_mm: float = 0.0,
        dialect: Dialect = GRBL,
    ) -> None:
        self.world = world
        with ExitStack() as cables:
            if gantry:
                settings = create_commissioned_settings(gantry)
                self.gantry = SimulatedGantry(world, settings, backlash_mm, dialect)
                self.gantry.forced_origin = gantry.origin_mm
                self.gantry_cable = Cable(self.gantry, gantry.port)
                cables.callback(self.gantry_cable.close)
            if laser:
                self.laser = SimulatedLaser(world, laser)
                self.laser_cable = Cable(self.laser, laser.port)
                cables.callback(self.laser_cable.close)
            self.close = cables.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
