"""Capture commands, and the frames that cameras publish."""

from burnish.messages.base import ArrayRef, Command, Reply, Work
from burnish.subject import CaptureRequest, Reference, Region, Task, Text


class Capture(CaptureRequest, Command):
    """Captures one image, exposed after this command, for `task` or the camera's default task.

    `region` is x, y, width and height in pixels. With `reference`, the image shows that station
    reference: it is not an input, and the reply is on `reply/reference`.
    """

    topic = "command/capture"

    camera: Text
    task: Task | None = None
    region: Region | None = None


class ResynchronizeCamera(Command):
    """Declares that a watched directory will receive no more images for earlier triggers."""

    topic = "command/reset/camera"

    camera: Text
    by: Text


class Captured(Reply):
    """The exposure is complete, so the part may move."""

    topic = "reply/capture"

    input_id: str


class ReferenceCaptured(Reply):
    """An image of a station reference, served until the camera captures the next one."""

    topic = "reply/reference"

    array: ArrayRef


class Frame(Work):
    """An image served by camera-capture. `source` is the camera's name."""

    topic = "frame"

    array: ArrayRef
    file: str | None = None
    region: Region | None = None


class SurfaceFrame(Frame):
    """An image of a surface, for roughness estimation and finish classification."""

    topic = "frame/surface"


class SpotFrame(Frame):
    """An image of the laser spot."""

    topic = "frame/spot"


class StripeFrame(Frame):
    """An image of a laser line, for triangulation."""

    topic = "frame/stripe"


class JobFrame(Frame):
    """An image that the running job processes itself."""

    topic = "frame/job"


FRAME_TYPE_BY_TASK: dict[Task, type[Frame]] = {
    "surface": SurfaceFrame,
    "spot": SpotFrame,
    "stripe": StripeFrame,
    "job": JobFrame,
}


class RenderFrame(Command):
    """Requests the current view of a simulated camera from the simulator."""

    topic = "simulator/render"

    camera: Text
    part: Text | None = None
    recipe: Text | None = None
    dry_run: bool | None = None
    reference: Reference | None = None


class FrameRendered(Reply):
    """A simulated image, with its ground truth."""

    topic = "reply/render"

    array: ArrayRef
    truth: dict[str, float]
