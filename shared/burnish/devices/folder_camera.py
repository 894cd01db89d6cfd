"""The settings of a camera that reads image files from a directory."""

from collections.abc import Container
from typing import TYPE_CHECKING, Literal, override

from pydantic import Field, PositiveFloat, field_validator

from burnish.devices.camera import DriverSection
from burnish.devices.name_pattern import NamePattern
from burnish.settings import CellPath

if TYPE_CHECKING:
    from burnish.devices.file_camera import FileCamera


class FolderSettings(DriverSection):
    """A directory of image files as a camera."""

    kind: Literal["folder"]
    """Selects the directory camera."""
    folder: CellPath
    """The directory, relative to the cell file."""
    play: Literal["watch", "once", "loop"] = "watch"
    """`watch` reads files as they arrive, `once` reads each file once, and `loop` repeats them.

    `loop` behaves as a live camera.
    """
    pattern: str | None = Field(None, max_length=200)
    """A file-name pattern, such as `{part}_{view}.png`.

    It has `{part}`, and optionally `{lot}`, `{recipe}`, `{view}` and the wildcard `*`.
    """
    exposures: Literal[1] = 1
    """Always 1, since each file is a separate input."""
    timeout_s: PositiveFloat = 5
    """The timeout for a triggered image, or for an incomplete file to change, in seconds."""
    bit_depth: int | None = Field(None, ge=8, le=16)
    """The number of low bits in use in 16-bit files that declare no depth; by default all 16."""

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            NamePattern(pattern)
        return pattern

    @override
    def open(self, done: Container[str] = ()) -> FileCamera:
        if self.play == "watch":
            from burnish.devices.watched_camera import WatchedCamera

            return WatchedCamera(self, done)
        from burnish.devices.playback_camera import PlaybackCamera

        return PlaybackCamera(self, done)
