"""Reads pixel levels from images of the two references, or refuses them with the cause."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from burnish.calibration.edges import Floats, compute_half_width_px
from burnish.calibration.grid import MIN_DOT_COUNT, locate_grid
from burnish.calibration.lattice import (
    MIN_MARKER_COUNT,
    Lattice,
    Points,
    detect_markers,
    fit_lattice,
)
from burnish.calibration.pattern import PRINTED_SQUARE, DotShape
from burnish.errors import BurnishError
from burnish.files.images import Image, check_bit_depth
from burnish.reasons import ReasonCode

FLAT_FIELD_SIZE = (32, 24)
MIN_SIDE_PX = 120
TARGET_PARTIAL = (
    "The target does not fill the image, or part of it is covered, shaded or glossy. "
    "Lay it flat and clean across the whole field of view."
)
_MICROSCOPE_NOTE = (
    "A field of view under 2.5 mm needs a bought grid. Give its pitch with --grid-pitch-mm, or "
    "a recipe's grid_pitch_mm."
)

_MIN_PITCH_PX = 30
_MIN_EDGE_HALF_WIDTH_PX = 4
_MAX_TILT_DEG = 25
_MAX_LATTICE_ERROR = 0.03  # RMS, in pitches.
_MAX_CLIPPED_FRACTION = 0.1
_MAX_CARD_TEXTURE = 0.04  # Standard deviation over the local mean.
_MAX_CONTRAST_DEVIATION = 0.35
_MIN_LEVEL = 0.03
_MIN_INK_COUNTS = 2
_GAPS = np.array([(0.5, 0), (0, 0.5), (-0.5, 0), (0, -0.5)])


@dataclass(frozen=True)
class TargetReading:
    """`paper_bgr` (n, 3) holds the paper's levels, from 0 to 1, at the pixels `paper_px` (n, 2).

    On a grid, paper is the brighter material and ink the darker one.
    `dots` holds the lattice points of the wholly visible solid dots, the most central
    first. `log_contrast` is the logarithm of the paper's green level over the ink's.
    `paper_noise` is the standard deviation of green within a patch of paper, over its mean.
    """

    pitch_mm: float
    lattice: Lattice
    dots: Points
    shape: DotShape
    paper_px: Points
    paper_bgr: Floats
    log_contrast: float
    paper_noise: float


def get_green(image: Image) -> Image:
    """Return the green channel of a BGR image, or a grey image as it is."""
    return image if image.ndim == 2 else image[..., 1]


def read_card(image: Image, name: str = "card") -> Floats:
    """Return a plain card's mean BGR levels, from 0 to 1, on a grid of shape (24, 32, 3)."""
    _validate_image(image, name)
    if detect_markers(image):
        raise _create_error(f"The {name} image shows the target. Are the two images swapped?")
    _validate_exposure(image, name)
    if _compute_texture(image) > _MAX_CARD_TEXTURE:
        raise _create_error(
            f"The {name} image is not uniform. Fill the field of view with a clean, matt card. "
            "Under a microscope, defocus until its grain disappears."
        )
    cells = cv2.resize(image.astype(np.float32), FLAT_FIELD_SIZE, interpolation=cv2.INTER_AREA)
    levels = np.atleast_3d(cells).astype(np.float64) / np.iinfo(image.dtype).max
    if levels.min() < _MIN_LEVEL / 4:
        raise BurnishError(
            f"The {name} image is black in one region or colour channel. Light the whole field "
            "of view with white light.",
            ReasonCode.UNDEREXPOSED,
        )
    return np.broadcast_to(levels, (*levels.shape[:2], 3))


def read_target(image: Image, grid_pitch_mm: float | None = None) -> TargetReading:
    """Locate the printed target, or a grid of `grid_pitch_mm`, and sample its paper and ink."""
    _validate_image(image, "target")
    _validate_exposure(image, "target")
    pitch_mm, lattice, shape = (
        _locate_grid(image, grid_pitch_mm) if grid_pitch_mm else _locate_print(image)
    )
    pitch_px = lattice.compute_pitch_px()[1]
    gap_radius = int(0.3 * shape.half_gap * pitch_px)
    dot_radius = int(0.4 * shape.half_size * pitch_px)
    cells = lattice.list_cells()
    gaps = (cells[:, None] + [(0.5, 0), (0, 0.5), (0.5, 0.5)]).reshape(-1, 2)
    gap_px = lattice.to_pixels(gaps[lattice.is_visible(gaps, gap_radius + 1)])
    solid = cells if grid_pitch_mm else cells[cells.sum(1) % 2 == 1]
    solid = solid[lattice.is_visible(solid, dot_radius + 1)]
    solid_px = lattice.to_pixels(solid)
    windows = [(gap_px, gap_radius), (solid_px, dot_radius)]
    (paper_px, paper_radius), (ink_px, ink_radius) = windows[:: -1 if shape.is_bright else 1]
    paper = _sample_windows(image, paper_px, paper_radius)
    ink = _sample_windows(get_green(image), ink_px, ink_radius)[..., 0]

    full_scale = np.iinfo(image.dtype).max
    if (paper >= 0.995 * full_scale).mean(1).max() > _MAX_CLIPPED_FRACTION:
        raise _create_overexposure_error("target")
    if np.median(ink.mean(1)) < _MIN_INK_COUNTS or (ink == 0).mean() > _MAX_CLIPPED_FRACTION:
        raise BurnishError(
            "The target's ink is clipped at black. Raise the exposure or the camera's black level.",
            ReasonCode.UNDEREXPOSED,
        )
    paper_bgr = np.broadcast_to(np.maximum(paper.mean(1), 0.5), (len(paper), 3))
    nearest = KDTree(paper_px).query(ink_px, len(_GAPS))[1]
    contrasts = np.log(paper_bgr[nearest, 1].mean(1) / np.maximum(ink.mean(1), 0.5))
    log_contrast = float(np.median(contrasts))
    margin_px = shape.half_size * pitch_px / 2
    is_fully_visible = lattice.is_visible(solid[:, None] + _GAPS, margin_px).all(1)
    if (
        not is_fully_visible.any()
        or np.abs(contrasts - log_contrast).max() >= _MAX_CONTRAST_DEVIATION * log_contrast
    ):
        raise _create_error(TARGET_PARTIAL)
    order = np.linalg.norm(
        solid_px[is_fully_visible] - np.divide(lattice.size_px, 2), axis=1
    ).argsort()
    noise = np.median(paper.std(1)[:, paper.shape[2] // 2] / paper_bgr[:, 1])
    levels = paper_bgr / full_scale
    return TargetReading(
        pitch_mm,
        lattice,
        solid[is_fully_visible][order],
        shape,
        paper_px,
        levels,
        log_contrast,
        float(noise),
    )


def _locate_print(image: Image) -> tuple[float, Lattice, DotShape]:
    if not (markers := detect_markers(image)):
        _validate_not_uniform(image)
        raise _create_error(
            "No target was found in the image. Place the target in view and in focus. "
            "`burnish station target` draws the size for the field of view. " + _MICROSCOPE_NOTE
        )
    if (count := len(markers.corners)) < MIN_MARKER_COUNT:
        raise _create_error(
            f"Only {count} of the target's markers were found, and {MIN_MARKER_COUNT} are needed. "
            "Fill the image with the target, focus it, or print it for a smaller field of view. "
            + _MICROSCOPE_NOTE
        )
    lattice, error = fit_lattice(markers, (image.shape[1], image.shape[0]))
    if not error <= _MAX_LATTICE_ERROR:
        raise _create_error("The target's markers are not on one flat lattice. Lay it flat.")
    _validate_lattice(lattice, "Print it for a larger field of view.")
    return markers.pitch_mm, lattice, PRINTED_SQUARE


def _locate_grid(image: Image, pitch_mm: float) -> tuple[float, Lattice, DotShape]:
    _validate_not_uniform(image)
    if not (grid := locate_grid(image)) or not grid[1] <= _MAX_LATTICE_ERROR:
        raise _create_error(
            "No grid was found in the image. Fill it with a square grid of dots or lines, in "
            f"focus, with at least {MIN_DOT_COUNT} whole dots or cells in view."
        )
    lattice, _, shape = grid
    _validate_lattice(lattice, "Use a coarser grid.")
    if (width_px := compute_half_width_px(lattice, shape)) < _MIN_EDGE_HALF_WIDTH_PX:
        raise _create_error(
            f"The grid's dots or lines leave {width_px:.1f} px beside an edge, and "
            f"{_MIN_EDGE_HALF_WIDTH_PX} px are needed. Use a coarser grid, or wider lines."
        )
    return pitch_mm, lattice, shape


def _validate_not_uniform(image: Image) -> None:
    if _compute_texture(image) <= _MAX_CARD_TEXTURE:
        raise _create_error("The target image is uniform. Does it show the grey card?")


def _validate_lattice(lattice: Lattice, pitch_remedy: str) -> None:
    along_px, across_px = lattice.compute_pitch_px()
    if (tilt_deg := np.degrees(np.arccos(across_px / along_px))) > _MAX_TILT_DEG:
        raise _create_error(
            f"The target is tilted by {tilt_deg:.0f}° (limit {_MAX_TILT_DEG}°). "
            "Place it square to the camera."
        )
    if across_px < _MIN_PITCH_PX:
        raise _create_error(
            f"The target's pitch is {across_px:.0f} px, and {_MIN_PITCH_PX} px are needed. "
            + pitch_remedy
        )


def _sample_windows(image: Image, centres_px: Points, radius: int) -> Image:
    """Return the pixels of a square around each centre: (centre, pixel, channel)."""
    windows = [
        image[y - radius : y + radius + 1, x - radius : x + radius + 1]
        for x, y in np.rint(centres_px).astype(int)
    ]
    return np.array(windows).reshape(len(windows), (2 * radius + 1) ** 2, -1)


def _compute_texture(image: Image) -> float:
    """Return the band-pass contrast, at a fixed resolution so that sensor noise averages out."""
    green = get_green(image).astype(np.float32)
    small = cv2.resize(green, (160, 120), interpolation=cv2.INTER_AREA)
    background = cv2.GaussianBlur(small, (0, 0), 4)
    return float(np.std(cv2.GaussianBlur(small, (0, 0), 0.6) / (background + 1e-3)))


def _validate_image(image: Image, name: str) -> None:
    is_array = isinstance(image, np.ndarray)
    if not (is_array and image.dtype in (np.uint8, np.uint16) and image.shape[2:] in ((), (3,))):
        received = f"{image.dtype} of shape {image.shape}" if is_array else type(image).__name__
        raise BurnishError(f"{name} must be a grey or BGR array of uint8 or uint16, not {received}")
    if image.ndim < 2 or min(image.shape[:2]) < MIN_SIDE_PX:
        raise BurnishError(
            f"The {name} image has shape {image.shape}, and each side needs {MIN_SIDE_PX} px.",
            ReasonCode.IMAGE_SIZE,
        )


def _validate_exposure(image: Image, name: str) -> None:
    if reason := check_bit_depth(image):
        raise BurnishError(reason.message, reason.code)
    sample = np.atleast_3d(image[::4, ::4]) / np.iinfo(image.dtype).max
    if (sample >= 0.995).mean((0, 1)).max() > 2 * _MAX_CLIPPED_FRACTION:
        raise _create_overexposure_error(name)
    if (level := np.percentile(sample, 90)) < _MIN_LEVEL:
        raise BurnishError(
            f"The {name} image is at {level:.1%} of full scale. Switch on the light, or raise "
            "the exposure.",
            ReasonCode.UNDEREXPOSED,
        )


def _create_overexposure_error(name: str) -> BurnishError:
    return BurnishError(
        f"The {name} image is clipped at white. Lower the exposure, and keep that exposure for "
        "both references and for parts.",
        ReasonCode.OVEREXPOSED,
    )


def _create_error(message: str) -> BurnishError:
    return BurnishError(message, ReasonCode.REFERENCE_NOT_FOUND)
