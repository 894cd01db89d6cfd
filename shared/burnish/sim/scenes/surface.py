"""A laser-cleaned part under the inspection camera."""

import zlib
from itertools import count

from burnish.config.camera import SimulatedSettings
from burnish.config.cell import Cell
from burnish.files.images import Image
from burnish.sim.surface import specimen
from burnish.sim.world import World


class SurfaceScene:
    """The part id seeds the surface. Each frame without a part shows a new surface."""

    def __init__(self, world: World, cell: Cell, camera: SimulatedSettings) -> None:
        self._seed, self._unnamed_counter = world.seed, count()
        self._shape = camera.size_px[1], camera.size_px[0]

    def render_frame(self, part: str | None, zoom: float = 1) -> tuple[Image, dict[str, float]]:
        name = f"{self._seed}/{part or next(self._unnamed_counter)}"
        sample = specimen(zlib.crc32(name.encode()), self._shape, zoom=zoom)
        return sample.image, {"ra_um": sample.ra_um}
