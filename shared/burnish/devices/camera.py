"""The camera interface, and the settings that all cameras share.

Every service loads the cell file, so a driver imports its vendor library only when it is opened.
"""

from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveFloat

from burnish.reasons import ReasonCode
from burnish.settings import ConfigModel, Name
from burnish.subject import CaptureRequest, Subject, Task

if TYPE_CHECKING:
    from burnish.files.images import Image


@dataclass(frozen=True)
class Picture:
    """A captured image, or the reason why a file could not be decoded.

    Attributes
    ----------
    pixels : array of shape (height, width) or (height, width, 3), or None
        Grey or BGR, `uint8` or `uint16`. None if the image is unreadable.
    unreadable : str, optional
        The error message if `pixels` is None. `reason_code` is its code.
    file : str, optional
        The name of the source file.
    key, content_key : str, optional
        Identifiers of an image that can be read again. A rename does not change `content_key`.
    truth : dict
        The ground truth of a simulated image.
    subject : Subject, optional
        The fields parsed from the file name.
    seen_at : datetime, optional
        The earliest time at which the image may have been taken.
    suspect : Subject, optional
        An earlier capture whose image may have been stale, so that its part must not pass.
    """

    pixels: Image | None
    unreadable: str | None = None
    file: str | None = None
    key: str | None = None
    truth: dict[str, float] = field(default_factory=dict)
    reason_code: ReasonCode = ReasonCode.UNREADABLE_FILE
    content_key: str | None = None
    subject: Subject | None = None
    seen_at: datetime | None = None
    suspect: Subject | None = None

    @property
    def done_keys(self) -> list[str]:
        return [key for key in (self.key, self.content_key) if key]


@dataclass(frozen=True)
class SkippedFiles:
    """Files that yield no image. `lost_count` are a gap, and `done_keys` are never read again."""

    lost_count: int = 0
    reason: str = ""
    subject: Subject = field(default_factory=Subject)
    done_keys: tuple[str, ...] = ()


class Camera(ABC):
    """A camera driver. A fault raises `BurnishError`; the caller then closes and reopens it."""

    live = True  # A live camera drops the frames that are not read in time.
    usage_note: str | None = None  # A restriction that `burnish check` reports.

    @abstractmethod
    def trigger(self, part: str | None) -> Picture:
        """Return an image exposed after this call, in an array that the driver never reuses."""

    def capture(self, command: CaptureRequest) -> Picture:
        """As `trigger`, for a driver that needs other fields of `command` than its part."""
        return self.trigger(command.part)

    def next(self) -> Picture | None:
        """Return the next image of a free run, or None if none is available yet."""
        return self.trigger(None)

    def read_preview(self) -> Picture | None:
        """As `next`, for an image that gets no verdict."""
        return self.next()

    def check(self) -> None:
        """Raise if the camera is disconnected. Called periodically between triggers."""
        return

    def close(self) -> None:
        """Release the device."""
        return


class BaseCameraSettings(ConfigModel):
    """`[cameras.NAME]`: the keys of every kind of camera."""

    task: Task = "surface"
    """What the images show, which selects the service that processes them."""
    recipe: Name | None = None
    """The recipe whose limits apply to a free run. Without limits, the verdict is `measure`."""
    rate_hz: PositiveFloat | None = Field(None, le=1000)
    """The frame rate of a free run, in Hz.

    Without it, the camera waits for triggers from a job or from `command/capture`. In a cell
    without a job-runner, a directory camera set to `watch` or `once` always runs freely.
    """
    exposures: Literal[1, 3, 5, 7, 9] = 1
    """The number of frames per trigger, which are combined by their per-pixel median.

    This removes transient glints from a stripe, and needs a stationary part.
    """


class DriverSection(BaseCameraSettings):
    """The settings of a real camera. A subclass adds a literal `kind` and the driver's keys."""

    @abstractmethod
    def open(self, done: Container[str] = ()) -> Camera:
        """Open the camera. `done` holds the keys of the images that already have results."""
