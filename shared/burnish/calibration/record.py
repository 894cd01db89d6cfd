"""The measured set-up of one camera, and the comparison of two set-ups."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from burnish.errors import BurnishError
from burnish.files.json_hash import hash_json
from burnish.reasons import ReasonCode

if TYPE_CHECKING:
    from burnish.files.images import Image

FORMAT_VERSION = 1
GREY_REFLECTANCE = 0.18
PAPER_REFLECTANCE = 0.85

Quantity = Literal[
    "mm_per_px", "gamma", "exposure", "white_balance", "flat_field", "blur_px", "sharpening",
    "outer_blur_px", "foreshortening", "noise",
]  # fmt: skip
Bgr = tuple[PositiveFloat, PositiveFloat, PositiveFloat]
Reflectance = Annotated[float, Field(gt=0, le=1)]

# The largest change of each quantity that still counts as the same set-up. All are relative,
# except `sharpening`, which is a fraction of the edge height.
TOLERANCES: dict[Quantity, float] = {
    "mm_per_px": 0.015,
    "gamma": 0.04,
    "exposure": 0.10,
    "white_balance": 0.04,
    "flat_field": 0.06,
    "blur_px": 0.15,
    "sharpening": 0.02,
    "outer_blur_px": 0.40,
    "foreshortening": 0.015,
    "noise": 0.40,
}
_OPTIONAL_QUANTITIES: tuple[Quantity, ...] = ("outer_blur_px", "foreshortening", "noise")
_FLAT_FIELD_COMPARISON_SIZE = (16, 12)


@dataclass(frozen=True)
class Change:
    """The signed change of one `quantity` between two set-ups, as a fraction."""

    quantity: Quantity
    value: float

    @property
    def limit(self) -> float:
        return TOLERANCES[self.quantity]

    @property
    def exceeds_limit(self) -> bool:
        return not abs(self.value) <= self.limit

    def __str__(self) -> str:
        return f"{self.quantity} changed by {self.value:+.1%} (limit {self.limit:.1%})"


class _Stored(BaseModel):
    # Unknown fields are kept, so that a file from a later release keeps its id.
    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, defer_build=True)


class TargetBaseline(_Stored):
    """The target at calibration, with which a check compares the same print or grid.

    `paper_bgr` is the paper's level at the image centre, from 0 to 1. `log_contrast` is the
    logarithm of the paper's level over the ink's. `shading` holds the coefficients of x, y, x²,
    xy and y² in the logarithm of the paper's gain over `flat_field`, for x and y from -1 to 1.
    `shading_residual` is the largest deviation of that logarithm from the fit. Only a bought
    grid has a `dot_size`, the width of its dots in pitches. Its brighter material counts as paper.
    """

    pitch_mm: PositiveFloat
    print_scale: PositiveFloat = 1.0
    paper_bgr: Bgr
    log_contrast: PositiveFloat
    shading: tuple[float, float, float, float, float]
    shading_residual: NonNegativeFloat = 0.0
    dot_size: PositiveFloat | None = None


class StationCalibration(_Stored):
    """One camera's set-up, measured on a grey card and a printed target.

    `size_px` is width and height. `gamma` is the exponent from reflectance to pixel value.
    `grey_bgr` is the card's level at the image centre, from 0 to 1; its three values are equal
    if `colour` is false. `flat_field` is a coarse grid of linear gain, 1 at the centre. `blur_px`
    is the standard deviation of the Gaussian with the same 25% to 75% edge rise. `sharpening` is
    the overshoot at an edge, as a fraction of the edge height. `outer_blur_px` is the blur of the
    outermost squares. `foreshortening` is the scale across the axis of any tilt, over the scale
    along it. `noise` is the relative linear noise on the paper, including the paper's texture.

    `id` omits fields that have their default. A new field needs a default, and none may change.
    """

    format_version: int = 1
    camera: str
    measured_at: AwareDatetime
    measured_by: str | None = None
    simulated: bool = False
    size_px: tuple[PositiveInt, PositiveInt]
    colour: bool = True
    mm_per_px: PositiveFloat
    gamma: PositiveFloat
    grey_bgr: Bgr
    grey_reflectance: Reflectance = 0.18
    flat_field: tuple[tuple[PositiveFloat, ...], ...] = ((1.0,),)
    blur_px: PositiveFloat
    sharpening: NonNegativeFloat = 0.0
    outer_blur_px: PositiveFloat | None = None
    foreshortening: PositiveFloat | None = None
    noise: PositiveFloat | None = None
    target: TargetBaseline | None = None

    @model_validator(mode="after")
    def _validate_flat_field(self) -> Self:
        if len({len(row) for row in self.flat_field}) != 1 or not self.flat_field[0]:
            raise ValueError("flat_field needs one or more rows of equal, non-zero length")
        return self

    @property
    def id(self) -> str:
        """The content hash by which results and models name this calibration."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return hash_json(fields)

    @property
    def exposure(self) -> float:
        """The linear green level of a perfect white at the image centre. 1 is full scale."""
        return float(self.grey_bgr[1] ** (1 / self.gamma) / self.grey_reflectance)

    @property
    def white_balance(self) -> tuple[float, float]:
        """The linear blue and red response to grey, each relative to green."""
        blue, green, red = (level ** (1 / self.gamma) for level in self.grey_bgr)
        return blue / green, red / green

    @property
    def vignetting(self) -> float:
        """The mean fraction of light lost in the four corner cells of `flat_field`."""
        rows = self.flat_field
        return 1 - (rows[0][0] + rows[0][-1] + rows[-1][0] + rows[-1][-1]) / 4

    def get_values(self) -> dict[str, float]:
        """Return the scalar quantities by name, as commands and records show them."""
        names = "mm_per_px", "gamma", "exposure", "vignetting", "blur_px", "sharpening"
        values = {
            name: float(value)
            for name in (*names, *_OPTIONAL_QUANTITIES)
            if (value := getattr(self, name)) is not None
        }
        blue, red = self.white_balance
        return values | ({"blue_gain": blue, "red_gain": red} if self.colour else {})

    def compute_changes(self, other: StationCalibration) -> list[Change]:
        """Return the change of every quantity from this set-up to `other`.

        For `white_balance` and `flat_field` it is that of the channel or cell that changed most.
        """
        size = _FLAT_FIELD_COMPARISON_SIZE
        gain = (other.interpolate_gain(size) / self.interpolate_gain(size) - 1).ravel()
        balance = np.divide(other.white_balance, self.white_balance) - 1
        return [
            Change("mm_per_px", other.mm_per_px / self.mm_per_px - 1),
            Change("gamma", other.gamma / self.gamma - 1),
            Change("exposure", other.exposure / self.exposure - 1),
            Change("white_balance", float(balance[np.abs(balance).argmax()])),
            Change("flat_field", float(gain[np.abs(gain).argmax()])),
            Change("blur_px", other.blur_px / self.blur_px - 1),
            Change("sharpening", other.sharpening - self.sharpening),
            *(
                Change(name, getattr(other, name) / getattr(self, name) - 1)
                for name in _OPTIONAL_QUANTITIES
                if getattr(self, name) and getattr(other, name)
            ),
        ]

    def find_differences(self, other: StationCalibration) -> list[str]:
        """Describe each quantity of `other` that is outside its tolerance. Empty if none is."""
        formats = self.describe_format(), other.describe_format()
        changed = ["the image changed from {} to {}".format(*formats)] * (formats[0] != formats[1])
        return changed + [
            str(change) for change in self.compute_changes(other) if change.exceeds_limit
        ]

    def describe_format(self) -> str:
        """Return the image size and type, such as `640x480 grey`."""
        return f"{self.size_px[0]}x{self.size_px[1]} {'colour' if self.colour else 'grey'}"

    def interpolate_gain(self, size_px: tuple[int, int]) -> NDArray[np.float32]:
        """Return the flat field as a (height, width) array, for `size_px` of (width, height)."""
        import cv2

        return np.asarray(cv2.resize(np.array(self.flat_field, np.float32), size_px), np.float32)

    def to_reflectance(
        self, image: Image, region: tuple[int, int, int, int] | None = None
    ) -> NDArray[np.float32]:
        """Undo the tone curve, exposure, light colour and flat field. The grey card becomes 0.18.

        Parameters
        ----------
        image : uint8 or uint16 array of shape (height, width) or (height, width, 3)
            A whole frame at any resolution, grey or in BGR order. The result has its shape.
        region : (x, y, width, height), optional
            If `image` is a crop, its position in the calibrated frame, in pixels.
        """
        if image.dtype not in (np.uint8, np.uint16):
            raise BurnishError(
                f"image must be uint8 or uint16, not {image.dtype}", ReasonCode.BIT_DEPTH
            )
        if region:
            x, y, width, height = region
            gain = self.interpolate_gain(self.size_px)[y : y + height, x : x + width]
        else:
            gain = self.interpolate_gain((image.shape[1], image.shape[0]))
        grey = np.array(self.grey_bgr, np.float32) * np.iinfo(image.dtype).max
        grey, gain = (grey, gain[..., None]) if image.ndim == 3 else (grey[1], gain)
        linear = (image.astype(np.float32) / grey) ** np.float32(1 / self.gamma)
        return np.asarray(linear * (self.grey_reflectance / gain), np.float32)
