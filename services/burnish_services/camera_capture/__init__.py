"""camera-capture: captures images, and retains each until its result is recorded."""

from collections.abc import Iterator

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.frames import Capture, ResynchronizeCamera
from burnish.messages.records import Recorded
from burnish.reasons import ReasonCode
from burnish.runtime.arrays import ArrayServer
from burnish.runtime.service import Service, urgent
from burnish.settings import Recipe
from burnish_services.camera_capture.camera_worker import CameraWorker


class CameraCapture(Service):
    startup_sections = frozenset({"cameras", "station"})

    @classmethod
    def run_checks(cls, cell: Cell) -> Iterator[str]:
        if not cell.cameras:
            raise BurnishError(f"the cell file of {cell.name} needs a [cameras.NAME] section")
        for name, settings in cell.cameras.items():
            if settings.kind == "simulated":
                yield f"camera {name} is simulated"
                continue
            camera = settings.open()
            try:
                image = camera.read_preview()
            finally:
                camera.close()
            pixels = image.pixels if image else None
            size = "no image yet" if pixels is None else f"{pixels.shape[1]}x{pixels.shape[0]}"
            mode = "free-running" if settings.rate_hz else "triggered"
            yield f"camera {name}: {', '.join(filter(None, (size, mode, camera.usage_note)))}"

    def start(self) -> None:
        self._workers: dict[str, CameraWorker] = {}
        self._array_server = ArrayServer(self.cell, self.name, public=True)
        for name in self.cell.cameras:
            self._workers[name] = CameraWorker(self, name, self._array_server)

    def on_capture(self, command: Capture) -> None:
        worker = self._get_worker(command.camera)
        if command.recipe:
            self.cell.get_recipe(command.recipe, Recipe)
        worker.enqueue_command(command)

    def on_resynchronize(self, command: ResynchronizeCamera) -> None:
        self._get_worker(command.camera).enqueue_command(command)

    def _get_worker(self, camera: str) -> CameraWorker:
        if camera not in self._workers:
            message = f"Unknown camera {camera!r}. Cameras: {', '.join(self._workers)}"
            raise BurnishError(message, ReasonCode.INVALID_INPUT)
        return self._workers[camera]

    @urgent
    def on_recorded(self, recorded: Recorded) -> None:
        for worker in self._workers.values():
            worker.confirm_inputs(recorded.ids)

    def run_periodic(self) -> None:
        workers = self._workers.values()
        for worker in workers:
            worker.start_thread()
            worker.inputs.poll_outboxes()
            worker.calibration.mark_time()
        self.problem = "; ".join(worker.fault for worker in workers if worker.fault) or None
        held_count = sum(len(worker.inputs) for worker in workers)
        self.gauges = {
            "held_frames": held_count,
            "held_mb": self._array_server.get_size_bytes() / 1e6,
        }
        self.gauges["overdue_images"] = sum(worker.overdue_count for worker in workers)
        self.tick_s = 0.25 if held_count else 1  # Only retained frames need resending.

    def stop(self) -> None:
        for worker in self._workers.values():
            worker.stop_thread()
        for worker in self._workers.values():
            worker.inputs.close()
