"""The thread of one camera: triggers, free run, faults and reconnection."""

import queue
import threading
import time
from contextlib import suppress
from typing import Any

from burnish.devices.camera import Camera, Picture
from burnish.devices.file_camera import FileCamera
from burnish.devices.name_pattern import RecipeViews
from burnish.devices.watched_camera import WatchedCamera
from burnish.errors import BurnishError, format_error, get_reason, to_single_line
from burnish.inspection.settings import InspectionRecipe
from burnish.messages.base import Command, Reply, get_utc_now
from burnish.messages.frames import (
    Capture,
    Captured,
    ResynchronizeCamera,
)
from burnish.reasons import ReasonCode
from burnish.runtime.arrays import ArrayServer
from burnish.runtime.input_stream import InputStream
from burnish.runtime.service import Service
from burnish.storage.processed_keys import ProcessedKeys
from burnish.subject import Subject
from burnish_services.camera_capture.exposures import combine_exposures
from burnish_services.camera_capture.file_state import FileState
from burnish_services.camera_capture.image_publisher import ImagePublisher
from burnish_services.camera_capture.simulated_camera import SimulatedCamera

RECONNECT_INTERVAL_S = 1.0
POLL_INTERVAL_S = 0.1
MAX_PHASE_S = 0.5
_SUSPECT_REASON = "the camera may have frozen before this part's image"


class CameraWorker:
    def __init__(self, service: Service, name: str, array_server: ArrayServer) -> None:
        self.inputs = InputStream(service.cell, name, service.client.send, array_server)
        self.calibration = service.cell.open_station(name)
        self.fault: str | None = None
        self.overdue_count = 0
        self._service, self._name = service, name
        self._settings = service.cell.cameras[name]
        self._camera: Camera | None = None
        self._commands: queue.Queue[Capture | ResynchronizeCamera | None] = queue.Queue()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run_loop, name=f"camera {name}", daemon=True)
        self._processed_keys = ProcessedKeys(service.cell.state / "inputs" / f"{name}.done")
        self._file_state = FileState(service.cell.state / "inputs" / f"{name}.watch")
        self._publisher = ImagePublisher(
            service, name, array_server, self.inputs, self.calibration, self._processed_keys
        )

    def start_thread(self) -> None:
        """Start the thread, once. The service must already be subscribed to receipts."""
        if self._thread.ident is None:
            self._thread.start()

    def enqueue_command(self, command: Capture | ResynchronizeCamera) -> None:
        if self._commands.qsize() >= 100:
            raise BurnishError(
                f"camera {self._name} is triggered faster than it can expose", ReasonCode.BUSY
            )
        self._commands.put(command)

    def confirm_inputs(self, recorded_ids: list[str]) -> None:
        if keys := self._publisher.confirm_inputs(recorded_ids):
            self._file_state.remove_unconfirmed(keys)

    def stop_thread(self) -> None:
        """Stop capturing, and wait briefly for the results of the retained images."""
        self._is_stopping = True
        self._commands.put(None)
        if isinstance(camera := self._camera, FileCamera):
            camera.cancelled.set()
        if self._thread.ident:
            self._thread.join(2)
        self.inputs.has_capacity(timeout_s=2, max_count=1)

    def _run_loop(self) -> None:
        due_at = time.monotonic() + self._get_phase_s()
        while not self._is_stopping:
            try:
                command = self._commands.get(timeout=max(0, due_at - time.monotonic()))
            except queue.Empty:
                due_at = max(due_at + self._poll_camera(), time.monotonic() - 0.1)
            else:
                if isinstance(command, Capture):
                    self._service.send(self._handle_capture(command))
                elif command:
                    self._service.send(self._handle_resynchronize(command))
            if isinstance(self._camera, WatchedCamera):
                self.overdue_count = self._camera.count_blocking_images()
        self._close_camera()

    def _get_phase_s(self) -> float:
        """Stagger the cameras' free runs, so that their frames do not queue behind each other."""
        names, rate_hz = list(self._service.cell.cameras), self._settings.rate_hz
        return (
            min(1 / rate_hz, MAX_PHASE_S) * names.index(self._name) / len(names) if rate_hz else 0
        )

    def _poll_camera(self) -> float:
        """Check the camera or read a free run's next image. Return the delay to the next poll."""
        rate_hz = self._settings.rate_hz
        try:
            camera = self._ensure_open()
            if rate_hz is None:
                camera.check()
                self._record_skipped(camera)
                self.fault = None
                return (
                    POLL_INTERVAL_S if isinstance(camera, WatchedCamera) else RECONNECT_INTERVAL_S
                )
            if not camera.live:
                max_in_flight = 2 * self._service.cell.arrays.in_flight
                if not self.inputs.has_capacity(POLL_INTERVAL_S, max_count=max_in_flight):
                    if isinstance(camera, FileCamera):
                        camera.poll_directory()
                        self._record_skipped(camera)
                    return 0
            elif not self.inputs.has_capacity():
                self.inputs.drop_input()
                return 1 / rate_hz
            image = camera.next()
            self._record_skipped(camera)  # First, so that the part never passes without its gap.
            if image:
                self._publish_untriggered(image)
            self.fault = None
        except Exception as error:
            self._record_fault(error)
            return RECONNECT_INTERVAL_S
        return 1 / rate_hz if image else POLL_INTERVAL_S

    def _handle_resynchronize(self, command: ResynchronizeCamera) -> Reply:
        try:
            self._check_deadline(command)
            camera = self._ensure_open()
            if not isinstance(camera, WatchedCamera):
                message = f"camera {self._name} does not watch a directory"
                raise BurnishError(message, ReasonCode.INVALID_INPUT)
            count = camera.reset_trigger_state()
        except Exception as error:
            return Reply(cause=command.id, **get_reason(error).to_fields())
        self._save_file_state()
        self._service.log.warning(
            "%s: %r cancelled %d outstanding images", self._name, command.by, count
        )
        return command.create_reply()

    def _check_deadline(self, command: Command) -> None:
        if command.deadline < get_utc_now():
            message = f"camera {self._name} was busy past the command's deadline"
            raise BurnishError(message, ReasonCode.STALE_COMMAND)

    def _validate_trigger(self, command: Capture) -> None:
        """Raise if `command` cannot be served. Its image must then match no later trigger."""
        try:
            self._check_deadline(command)
            if not self.inputs.has_capacity(timeout_s=1):
                raise BurnishError(
                    "too many images await their results. Check that the services are running.",
                    ReasonCode.BUSY,
                )
        except BurnishError:
            if isinstance(self._camera, WatchedCamera):
                self._camera.add_missed_trigger(command)
                self._save_file_state()
            raise

    def _handle_capture(self, command: Capture) -> Reply:
        try:
            self._validate_trigger(command)
            image = self._capture_image(command)
            if image.suspect:
                self._publisher.report_lost(_SUSPECT_REASON, 1, image.suspect)
            if command.reference:
                return self._publisher.store_reference(command, image)
            subject = command.model_dump(include=set(Subject.model_fields), exclude_none=True)
            input_id = self._publish_triggered(image, command, subject)
        except Exception as error:
            return Reply(cause=command.id, **get_reason(error).to_fields())
        return Captured(cause=command.id, input_id=input_id)

    def _capture_image(self, command: Capture) -> Picture:
        try:
            camera = self._ensure_open()
            if command.reference and isinstance(camera, SimulatedCamera):
                image = camera.capture_reference(command.reference)
            else:
                image = camera.capture(command)
            if self._settings.exposures > 1 and not command.reference:
                additional_images = [
                    camera.capture(command) for _ in range(self._settings.exposures - 1)
                ]
                image = combine_exposures([image, *additional_images])
        except Exception as error:
            if get_reason(error).code == ReasonCode.UNIDENTIFIED_PART:
                raise
            self._record_fault(error)
            raise BurnishError(format_error(error), ReasonCode.CAMERA_FAULT) from error
        finally:
            self._record_skipped(self._camera)
            self._save_file_state()
        self.fault = None
        return image

    def _record_skipped(self, camera: Camera | None) -> None:
        if not isinstance(camera, FileCamera):
            return
        skipped = camera.collect_skipped()
        for files in skipped:
            if files.lost_count:
                self._publisher.report_lost(files.reason, files.lost_count, files.subject)
            if files.done_keys:
                self._processed_keys.add_keys(files.done_keys)
        if skipped:
            self._save_file_state()
        for image in camera.collect_refused():
            self._publish_untriggered(image)

    def _save_file_state(self) -> None:
        if isinstance(self._camera, WatchedCamera):
            self._file_state.save_camera(self._camera)

    def _publish_untriggered(self, image: Picture) -> None:
        if isinstance(self._camera, WatchedCamera):
            self._file_state.add_unconfirmed(image)
            self._save_file_state()
        # A file is read again after a restart, and must then have the same id.
        fields: dict[str, Any] = {"durable_id": image.key and f"{self._name}-{image.key}"}
        if image.file and not image.subject:
            fields["part"] = to_single_line(image.file)[-200:]
        self._publisher.publish_image(image, self._settings.task, None, fields)

    def _publish_triggered(self, image: Picture, command: Capture, subject: dict[str, Any]) -> str:
        task = command.task or self._settings.task
        if not isinstance(self._camera, WatchedCamera):
            return self._publisher.publish_image(image, task, command.region, subject)
        try:
            return self._publisher.publish_image(image, task, command.region, subject)
        except BurnishError as error:
            self._publisher.report_lost(format_error(error), 1, command)
            raise
        finally:  # The input ledger tracks it now, so a restart must not count it again.
            self._processed_keys.add_keys(image.done_keys)

    def _ensure_open(self) -> Camera:
        if self._camera is None:
            self._camera = (
                SimulatedCamera(self._service, self._name)
                if self._settings.kind == "simulated"
                else self._settings.open(self._processed_keys)
            )
            if isinstance(self._camera, FileCamera):
                self._camera.get_recipes = self._get_recipe_views
                self._camera.on_trigger_started = self._save_file_state
            if isinstance(self._camera, WatchedCamera):
                for subject in self._file_state.restore_camera(self._camera, self._processed_keys):
                    self._publisher.report_lost(
                        "an image file was removed before its result", 1, subject
                    )
                self._save_file_state()
        return self._camera

    def _get_recipe_views(self) -> RecipeViews:
        """Return this camera's views by recipe. Recipes can be edited while it is open."""
        return {
            name: [
                view_name
                for view_name, view in recipe.views.items()
                if (view.camera or recipe.camera) == self._name
            ]
            if isinstance(recipe, InspectionRecipe)
            else []
            for name, recipe in self._service.cell.recipes.items()
            if recipe.list_cameras() and recipe.kind != "station"
        }

    def _record_fault(self, error: Exception) -> None:
        self.fault = to_single_line(f"{self._name}: {format_error(error)}")
        # Closing a watched directory would discard its unread files and outstanding triggers.
        if not isinstance(self._camera, WatchedCamera):
            self._close_camera()

    def _close_camera(self) -> None:
        camera, self._camera = self._camera, None
        if camera:
            with suppress(Exception):  # Closing a disconnected camera can fail.
                camera.close()
                self._record_skipped(camera)
