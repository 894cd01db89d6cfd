"""The checks on an image's pixels that precede feature extraction: size, bit depth and rust."""

from collections.abc import Callable
from dataclasses import dataclass

from burnish.files.images import Image, check_bit_depth
from burnish.reasons import Reason, ReasonCode
from burnish.roughness.colour import measure_chromaticity
from burnish.rust.grading import RustResult, grade_rust
from burnish.texture.extractor import MIN_SIDE_PX

Grader = Callable[[Image], RustResult]


@dataclass(frozen=True)
class ImageCheck:
    """The reason to refuse an image, or else its chromaticity if rust cannot be excluded."""

    refusal: Reason | None = None
    suspect_colour: list[float] | None = None


def check_image(
    image: Image, grade: Grader = grade_rust, *, rust_coloured: bool = False
) -> ImageCheck:
    """Check the size, bit depth and rust grade of a grey or BGR `image`.

    Ra is valid at grades A and B. For a `rust_coloured` material, C and D set `suspect_colour`.
    """
    height, width = image.shape[:2]
    if min(height, width) < MIN_SIDE_PX:
        message = (
            f"The image size is {width}x{height}, and the minimum side is {MIN_SIDE_PX} px. "
            "Use the size that the model was trained on."
        )
        return ImageCheck(Reason(ReasonCode.IMAGE_SIZE, message))
    if refusal := check_bit_depth(image):
        return ImageCheck(refusal)
    if image.ndim == 2:
        return ImageCheck()
    rust = grade(image)
    if rust.grade in ("A", "B") or rust.reason_code == ReasonCode.GREYSCALE_IMAGE:
        return ImageCheck()
    if rust.refused or rust_coloured:
        return ImageCheck(suspect_colour=measure_chromaticity(image))
    message = (
        f"The surface is too rusty: grade {rust.grade}, with {rust.fraction:.0%} covered. "
        "Clean it to grade A or B first."
    )
    return ImageCheck(Reason(ReasonCode.TOO_RUSTY, message))
