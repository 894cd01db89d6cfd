"""simulator: one world behind a cell's simulated cameras, gantry and laser."""

import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.frames import FrameRendered, RenderFrame
from burnish.runtime.arrays import ArrayServer
from burnish.runtime.service import Service
from burnish.sim.scan_head import SimulatedScanHead
from burnish.sim.scenes import open_scene
from burnish.sim.world import World


class Simulator(Service):
    startup_sections = frozenset({"simulator"})

    def start(self) -> None:
        cell, settings = self.cell, self.cell.simulator
        self._exit_stack = ExitStack()
        self._rendered_ids: deque[str] = deque()
        self._array_server = ArrayServer(cell, self.name)
        self._exit_stack.callback(self._array_server.close)
        self.world = World(settings.seed, settings.rate)
        self.reload_settings()
        if cell.gantry or cell.laser:
            from burnish.sim.machine import SimulatedMachine

            machine = SimulatedMachine(self.world, cell.gantry, cell.laser, settings.backlash_mm)
            self.machine = self._exit_stack.enter_context(machine)

    def requires_restart(self, cell: Cell) -> bool:
        """Return whether a restart is needed. As on real devices, edited limits need none."""
        return super().requires_restart(cell) or _get_ports(cell) != _get_ports(self.cell)

    def reload_settings(self) -> None:
        head, current_head = self.cell.scan_head, self.world.scan_head
        if head != (current_head and current_head.settings):
            self.world.scan_head = SimulatedScanHead(head) if head else None
        self.views = {
            name: open_scene(self.world, self.cell, camera)
            for name, camera in self.cell.cameras.items()
            if camera.kind == "simulated"
        }

    def on_render(self, request: RenderFrame) -> Iterator[FrameRendered]:
        if request.camera not in self.views:
            raise BurnishError(f"{request.camera!r} is not a simulated camera")
        view, self.world.recipe = self.views[request.camera], request.recipe
        if request.reference:
            pixels, truth = view.render_reference(request.reference), dict[str, float]()
        else:
            pixels, truth = view.render_frame(request.part)
            scene = getattr(self.cell.cameras[request.camera], "scene", None)
            if request.dry_run and scene == "surface":
                # A gauge study's trials are dry runs, and need fresh sensor noise to differ.
                noise = np.random.default_rng(zlib.crc32(request.id.encode())).normal(
                    size=pixels.shape
                )
                pixels = np.clip(pixels + noise.round(), 0, np.iinfo(pixels.dtype).max).astype(
                    pixels.dtype
                )
        self._rendered_ids.append(request.id)
        if len(self._rendered_ids) > 8:
            self._array_server.remove_array(self._rendered_ids.popleft())
        array = self._array_server.put(request.id, pixels)
        yield FrameRendered(cause=request.id, array=array, truth=truth)

    def stop(self) -> None:
        self._exit_stack.close()


def _get_ports(cell: Cell) -> list[str | None]:
    return [device.port if device else None for device in (cell.gantry, cell.laser)]
