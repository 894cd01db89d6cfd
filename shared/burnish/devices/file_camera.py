"""The base class of the directory cameras: reads image files and parses their names."""

import os
import threading
from collections.abc import Callable, Container
from dataclasses import replace
from typing import override

from burnish.devices.camera import Camera, Picture, SkippedFiles
from burnish.devices.file_triggers import Trigger
from burnish.devices.file_versions import FileVersion
from burnish.devices.folder_camera import FolderSettings
from burnish.devices.name_pattern import NamePattern, ParsedName, RecipeViews
from burnish.errors import BurnishError, to_single_line
from burnish.files.images import MAX_BYTES, decode_image
from burnish.files.paths import wrap_read_errors
from burnish.reasons import ReasonCode
from burnish.subject import CaptureRequest, Subject


class FileCamera(Camera):
    """A camera that reads files. After each call, drain `collect_skipped` and `collect_refused`.

    The caller may replace `get_recipes`, which returns the recipes and views that a file name may
    contain, and `on_trigger_started`, which is called before a trigger waits. Setting `cancelled`
    aborts that wait.
    """

    def __init__(self, settings: FolderSettings, processed_keys: Container[str]) -> None:
        self.settings, self.processed_keys = settings, processed_keys
        self.pattern = NamePattern(settings.pattern) if settings.pattern else None
        self.get_recipes: Callable[[], RecipeViews | None] = lambda: None
        self.on_trigger_started: Callable[[], None] = lambda: None
        self.cancelled = threading.Event()
        self.skipped: list[SkippedFiles] = []
        self.refused: list[Picture] = []

    @override
    def trigger(self, part: str | None) -> Picture:
        return self.capture(CaptureRequest(part=part))

    def wait_for_files(self, interval_s: float) -> None:
        if self.cancelled.wait(interval_s):
            raise BurnishError("the camera was closed during the trigger", ReasonCode.CAMERA_FAULT)

    def poll_directory(self) -> None:
        """Track the directory without reading. Called instead of `next` under backpressure."""
        return

    def collect_skipped(self) -> list[SkippedFiles]:
        skipped, self.skipped = self.skipped, []
        return skipped

    def collect_refused(self) -> list[Picture]:
        """Return the files that arrived without a trigger, and whose names are refused."""
        refused, self.refused = self.refused, []
        return refused

    def read_file(self, name: str) -> tuple[Picture, bytes, os.stat_result | None]:
        """Return the file's image without its `key`, its content, and its status if readable."""
        path, content, status, content_key = self.settings.folder / name, b"", None, None
        try:
            with wrap_read_errors(path), path.open("rb") as file:
                status = os.fstat(file.fileno())
                if status.st_size > MAX_BYTES:
                    message = f"{path}: the file exceeds the limit of {MAX_BYTES // 10**6} MB"
                    raise BurnishError(message, ReasonCode.IMAGE_SIZE)
                content = file.read(status.st_size)
            if not self.live:
                version = FileVersion(status.st_ino, status.st_size, status.st_mtime_ns)
                content_key = version.compute_content_key(content)
            image = Picture(decode_image(content, str(path), self.settings.bit_depth, copy=False))
        except BurnishError as error:
            image = Picture(None, str(error), reason_code=error.code)
        return replace(image, file=name, content_key=content_key), content, status

    def parse_name(self, name: str, recipe: str | None) -> ParsedName:
        """Parse `name` with the pattern. `recipe` is the trigger's recipe, if any."""
        if not self.pattern:
            return ParsedName(Subject())
        return self.pattern.parse_name(name, self.get_recipes(), recipe or self.settings.recipe)

    def get_free_run_subject(self, name: str) -> Subject:
        """Return the subject of a file in a free run. Without a pattern, the part is `name`."""
        if self.pattern:
            return self.parse_name(name, None).subject
        return Subject(part=to_single_line(name)[-200:])

    def is_trigger_match(self, name: str, command: CaptureRequest) -> bool:
        """Return whether `name` may be the image for `command`. Any name matches a reference."""
        if command.reference:
            return True
        filename_subject, refusal = self.parse_name(name, command.recipe)
        return not refusal and Trigger(get_trigger_subject(command), 0).is_compatible(
            filename_subject
        )

    def apply_name(self, image: Picture, command: CaptureRequest | None = None) -> Picture:
        """Return `image` with the subject from its file name, or refused if the name is invalid."""
        name = image.file or ""
        if command:
            return replace(image, subject=self.parse_name(name, command.recipe).subject)
        image = replace(image, subject=self.get_free_run_subject(name))
        if refusal := self.parse_name(name, None).refusal:
            return replace(image, pixels=None, unreadable=refusal.message, reason_code=refusal.code)
        return image


def get_trigger_subject(command: CaptureRequest) -> Subject:
    """Return the subject of `command`. A reference has none, so its extra images affect no part."""
    if command.reference:
        return Subject()
    return Subject(**command.model_dump(include={"part", "lot", "view", "job", "recipe"}))
