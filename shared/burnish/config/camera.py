"""The `[cameras.NAME]` sections. The settings of a real camera are defined with its driver."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from burnish.devices.basler_camera import BaslerSettings
from burnish.devices.camera import BaseCameraSettings
from burnish.devices.folder_camera import FolderSettings
from burnish.devices.opencv_camera import OpenCvSettings
from burnish.files.json_hash import hash_json
from burnish.settings import ConfigModel

# These do not affect the image. A real station does not declare its `disturbance` either.
_NON_IMAGING_KEYS = {
    *("task", "recipe", "rate_hz", "timeout_s", "latency_s", "folder", "play", "pattern"),
    "disturbance",
}


class Disturbance(ConfigModel):
    """A simulated camera's deviation from its nominal set-up. The defaults change nothing."""

    zoom: float = Field(1, ge=0.5, le=2)
    """The magnification, relative to the nominal one."""
    blur_px: float = Field(0, ge=0, le=50)
    """The standard deviation of an additional Gaussian blur, in pixels."""
    vignetting: float = Field(0, ge=0, lt=1)
    """The additional fraction of light lost in the corners."""
    exposure: NonNegativeFloat = 1
    """The linear gain of all channels."""
    light_bgr: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (1, 1, 1)
    """The linear gains of the blue, green and red channels."""
    gamma: PositiveFloat = 1
    """The exponent applied to pixel values."""
    sharpening: NonNegativeFloat = 0
    """The amount of an unsharp mask."""


class SimulatedSettings(BaseCameraSettings):
    """A camera in the simulated world. It needs the `simulator` service."""

    kind: Literal["simulated"]
    """Selects the simulated camera."""
    scene: Literal["surface", "plate", "spot", "stripe"] = "surface"
    """What is rendered: cleaned steel, a rusty plate, the guide beam or a laser line on a tube."""
    size_px: tuple[PositiveInt, PositiveInt] = (640, 480)
    """The image width and height, in pixels."""
    mm_per_px: PositiveFloat | None = None
    """The image scale in mm per pixel. The default depends on the scene."""
    rotation_deg: float = 0
    """For the `spot` and `plate` scenes, the rotation from the gantry's axes, in degrees."""
    mirrored: bool = False
    """For the `spot` and `plate` scenes, whether the image is mirrored."""
    disturbance: Disturbance = Field(default_factory=Disturbance)
    """The deviation from the nominal set-up."""


CameraSettings = Annotated[
    FolderSettings | OpenCvSettings | BaslerSettings | SimulatedSettings,
    Field(discriminator="kind"),
]


def hash_camera_settings(settings: BaseCameraSettings) -> str:
    """Return a hash of the settings that affect the image. Those at their default are omitted."""
    fields = settings.model_dump(mode="json", exclude=_NON_IMAGING_KEYS, exclude_defaults=True)
    return hash_json(fields)
