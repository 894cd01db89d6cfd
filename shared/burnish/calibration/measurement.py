"""Calibrates a camera from images of the references, and checks it against a calibration.

The printer is not characterised, so the target has no grey tones. The absolute tone response
comes from the card and the bare paper. A check follows it by the same print's contrast.
A bought grid's reflectances are unknown too, so with one a white card replaces the paper.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates

from burnish.calibration.edges import Floats, compute_half_width_px, measure_edges
from burnish.calibration.record import (
    GREY_REFLECTANCE,
    PAPER_REFLECTANCE,
    TOLERANCES,
    Change,
    StationCalibration,
    TargetBaseline,
)
from burnish.calibration.references import (
    TARGET_PARTIAL,
    TargetReading,
    get_green,
    read_card,
    read_target,
)
from burnish.errors import BurnishError, get_reason
from burnish.files.images import Image
from burnish.reasons import Reason, ReasonCode

_GAMMA_RANGE = (0.25, 2.0)
_INK_REFLECTANCE_RANGE = (0.002, 0.2)  # A contrast curve makes the ink appear much darker.
# Limits on the logarithm of a ratio of linear levels.
_MAX_SHADING_RESIDUAL = 0.15
_MAX_SHADING_MISMATCH = 0.25
_OUTER_DOT_COUNT = 4
_MAX_DOT_SIZE_CHANGE_PX = 3
_NOISE_FLOOR = 0.0025  # Below one 8-bit count, the ratio of two noise levels is unstable.


@dataclass(frozen=True)
class CheckResult:
    """`failure` is None if the check passed. `measured` is None if the target was not read."""

    failure: Reason | None
    measured: StationCalibration | None = None
    changes: tuple[Change, ...] = ()


def calibrate_station(
    card: Image,
    target: Image,
    *,
    camera: str = "camera",
    by: str | None = None,
    grey_reflectance: float = GREY_REFLECTANCE,
    paper_reflectance: float = PAPER_REFLECTANCE,
    print_scale: float = 1.0,
    simulated: bool = False,
    grid_pitch_mm: float | None = None,
    white: Image | None = None,
) -> StationCalibration:
    """Measure a camera's set-up. Raises `BurnishError` with the cause if an image is unusable.

    Parameters
    ----------
    card, target : uint8 or uint16 arrays of shape (height, width) or (height, width, 3)
        The grey card and the printed target, each filling the frame, grey or in BGR order. Both
        need the exposure and the light that are used for parts.
    camera, by : str
        The names of the camera and of the person, for the record.
    grey_reflectance, paper_reflectance : float
        Of the card and of the target's bare paper, from 0 to 1. `gamma` follows from their ratio.
    print_scale : float
        The measured length of the target's ruler over its nominal length.
    simulated : bool
        Whether the images come from the simulator.
    grid_pitch_mm : float, optional
        If `target` shows a bought grid of dots or lines, its pitch. `print_scale` is then unused.
    white : array like `card`, optional
        A plain white card of `paper_reflectance`. A grid needs it, and a print takes none.
    """
    if grid_pitch_mm is not None and not 0 < grid_pitch_mm < np.inf:
        raise BurnishError(f"grid_pitch_mm must be positive and finite, not {grid_pitch_mm}")
    if (grid_pitch_mm is None) != (white is None):
        raise BurnishError("grid_pitch_mm and white must be given together")
    cells, reading = read_card(card), read_target(target, grid_pitch_mm)
    _validate_same_shape(card, target, "target")
    grey_bgr = _get_central_levels(cells)
    log_gain = np.log(cells[..., 1] / grey_bgr[1])
    paper_bgr, shading, residual = _fit_paper(reading, log_gain)
    white_bgr, white_shading = paper_bgr, _create_grid_terms(log_gain.shape, 2)[..., 1:] @ shading
    if white is not None:
        white_cells = read_card(white, "white card")
        _validate_same_shape(card, white, "white card")
        white_bgr, print_scale = _get_central_levels(white_cells), 1.0
        white_shading = np.log(white_cells[..., 1] / white_bgr[1]) - log_gain
    gamma = float(np.log(white_bgr[1] / grey_bgr[1]) / np.log(paper_reflectance / grey_reflectance))
    _validate_tone(gamma, None if grid_pitch_mm else reading.log_contrast, paper_reflectance)
    _validate_card_shading(log_gain / gamma)
    if residual / gamma > _MAX_SHADING_RESIDUAL:
        raise BurnishError(TARGET_PARTIAL, ReasonCode.REFERENCE_NOT_FOUND)
    _validate_same_light(np.log(white_bgr / grey_bgr) / gamma, white_shading / gamma)
    optics = _measure_optics(target, reading, gamma)
    limit_px = compute_half_width_px(reading.lattice, reading.shape) / 4
    if (blur_px := optics["blur_px"]) > limit_px:
        remedy = "Focus on it, or use a coarser grid." if grid_pitch_mm else "Focus on it."
        raise BurnishError(
            f"The target is blurred by {blur_px:.1f} px (limit {limit_px:.1f} px). {remedy}",
            ReasonCode.BLURRED,
        )
    pitch_mm = reading.pitch_mm * print_scale
    return StationCalibration(
        camera=camera,
        measured_at=datetime.now(UTC),
        measured_by=by,
        simulated=simulated,
        size_px=reading.lattice.size_px,
        colour=target.ndim == 3,
        mm_per_px=pitch_mm / reading.lattice.compute_pitch_px()[0],
        gamma=gamma,
        grey_bgr=grey_bgr.tolist(),
        grey_reflectance=grey_reflectance,
        flat_field=np.exp(log_gain / gamma).round(4).clip(1e-4).tolist(),
        **optics,
        target=TargetBaseline(
            pitch_mm=reading.pitch_mm,
            print_scale=print_scale,
            paper_bgr=paper_bgr.tolist(),
            log_contrast=reading.log_contrast,
            shading=(shading / gamma).tolist(),
            shading_residual=residual / gamma,
            dot_size=2 * reading.shape.half_size if grid_pitch_mm else None,
        ),
    )


def check_station(calibration: StationCalibration, target: Image) -> CheckResult:
    """Compare an image of the target with `calibration`. An unusable image fails the check.

    `target` is a grey or BGR array of uint8 or uint16, and shows the calibrated print or grid.
    """
    try:
        measured = _measure_setup(calibration, target)
    except BurnishError as error:
        return CheckResult(get_reason(error))
    failure = None
    if differences := calibration.find_differences(measured):
        message = f"{'; '.join(differences)}. Restore the set-up, or calibrate again."
        failure = Reason(ReasonCode.STATION_CHECK_FAILED, message)
    return CheckResult(failure, measured, tuple(calibration.compute_changes(measured)))


def _measure_setup(calibration: StationCalibration, target: Image) -> StationCalibration:
    """Return the set-up now, from the target's change since `calibration`."""
    if not (baseline := calibration.target):
        raise BurnishError(
            "The calibration has no measurement of a target. Calibrate again.",
            ReasonCode.NOT_CALIBRATED,
        )
    reading = read_target(target, baseline.pitch_mm if baseline.dot_size else None)
    if reading.pitch_mm != baseline.pitch_mm:
        raise BurnishError(
            f"The target's pitch is {reading.pitch_mm:g} mm, but the calibration used "
            f"{baseline.pitch_mm:g} mm. Use the same print.",
            ReasonCode.REFERENCE_NOT_FOUND,
        )
    _validate_dot_size(reading, baseline)
    exponent = reading.log_contrast / baseline.log_contrast
    gamma = calibration.gamma * exponent
    log_gain = np.log(calibration.flat_field)
    paper_bgr, shading, residual = _fit_paper(reading, gamma * log_gain)
    if residual / gamma > _MAX_SHADING_RESIDUAL:
        raise BurnishError(TARGET_PARTIAL, ReasonCode.REFERENCE_NOT_FOUND)
    if residual / gamma > baseline.shading_residual + TOLERANCES["flat_field"]:
        raise BurnishError(
            f"Part of the target differs from its surroundings by {residual / gamma:.0%}, and did "
            f"by {baseline.shading_residual:.0%} at calibration. Remove any shadow, and any dirt "
            "on the lens or the target.",
            ReasonCode.STATION_CHECK_FAILED,
        )
    log_gain += _create_grid_terms(log_gain.shape, 2)[..., 1:] @ (
        shading / gamma - baseline.shading
    )
    grey_bgr = paper_bgr * np.divide(calibration.grey_bgr, baseline.paper_bgr) ** exponent
    pitch_mm = baseline.pitch_mm * baseline.print_scale
    return StationCalibration(
        **calibration.model_dump(include={"camera", "simulated", "grey_reflectance"}),
        measured_at=datetime.now(UTC),
        size_px=reading.lattice.size_px,
        colour=target.ndim == 3,
        mm_per_px=pitch_mm / reading.lattice.compute_pitch_px()[0],
        gamma=gamma,
        grey_bgr=grey_bgr.tolist(),
        flat_field=np.exp(log_gain).tolist(),
        **_measure_optics(target, reading, gamma),
    )


def _measure_optics(target: Image, reading: TargetReading, gamma: float) -> dict[str, Any]:
    """Return the fields of a `StationCalibration` that describe focus, tilt and noise."""
    green, lattice, dots, shape = get_green(target), reading.lattice, reading.dots, reading.shape
    blur_px, sharpening = measure_edges(green, lattice, dots, shape, gamma)
    along_px, across_px = lattice.compute_pitch_px()
    return {
        "blur_px": blur_px,
        "sharpening": sharpening,
        "outer_blur_px": measure_edges(green, lattice, dots[-_OUTER_DOT_COUNT:], shape, gamma)[0],
        "foreshortening": across_px / along_px,
        "noise": float(np.hypot(reading.paper_noise, _NOISE_FLOOR) / gamma),
    }


def _get_central_levels(cells: Floats) -> Floats:
    rows, columns = (side // 2 for side in cells.shape[:2])
    return np.asarray(cells[rows - 1 : rows + 1, columns - 1 : columns + 1].mean((0, 1)))


def _fit_paper(reading: TargetReading, log_gain: Floats) -> tuple[Floats, Floats, float]:
    """Fit a quadratic to the paper's log level, less the grid `log_gain`.

    Returns the BGR level at the image centre, green's other five coefficients, and its largest
    residual.
    """
    fractions = (reading.paper_px + 0.5) / reading.lattice.size_px
    indices = (fractions[:, ::-1] * log_gain.shape - 0.5).T
    gain = map_coordinates(log_gain, indices, order=1, mode="nearest")
    values = np.log(reading.paper_bgr) - gain[:, None]
    x, y = (2 * fractions - 1).T
    terms = _create_terms(x, y, 2)
    coefficients = np.linalg.lstsq(terms, values)[0]
    residual = np.abs(values - terms @ coefficients)[:, 1].max()
    return np.exp(coefficients[0]), coefficients[1:, 1], float(residual)


def _create_terms(x: Floats, y: Floats, degree: int) -> Floats:
    """Return the monomials 1, x, y, x², xy, y² and so on, along a new last axis."""
    powers = [(total - power, power) for total in range(degree + 1) for power in range(total + 1)]
    return np.stack([x**x_power * y**y_power for x_power, y_power in powers], -1)


def _create_grid_terms(shape: tuple[int, ...], degree: int) -> Floats:
    y, x = ((2 * np.arange(count) + 1) / count - 1 for count in shape)
    grid_x, grid_y = np.meshgrid(x, y)
    return _create_terms(grid_x, grid_y, degree)


def _validate_dot_size(reading: TargetReading, baseline: TargetBaseline) -> None:
    """Another grid under another objective can have the same pitch in pixels."""
    dot_size, pitch_px = 2 * reading.shape.half_size, reading.lattice.compute_pitch_px()[0]
    if baseline.dot_size and abs(dot_size - baseline.dot_size) * pitch_px > _MAX_DOT_SIZE_CHANGE_PX:
        raise BurnishError(
            f"The grid's dots or cells span {dot_size:.0%} of its pitch, and spanned "
            f"{baseline.dot_size:.0%} at calibration. Use the same grid, objective and focus.",
            ReasonCode.REFERENCE_NOT_FOUND,
        )


def _validate_same_shape(card: Image, image: Image, name: str) -> None:
    if card.shape != image.shape:
        raise BurnishError(
            f"The card image has shape {card.shape}, and the {name} image {image.shape}. "
            "Take both with the same camera settings.",
            ReasonCode.IMAGE_SIZE,
        )


def _validate_tone(gamma: float, log_contrast: float | None, paper_reflectance: float) -> None:
    """Automatic exposure, or another surface as the card, gives an implausible gamma or ink."""
    if _GAMMA_RANGE[0] <= gamma <= _GAMMA_RANGE[1]:
        if log_contrast is None:
            return
        ink_reflectance = paper_reflectance * np.exp(-log_contrast / gamma)
        if _INK_REFLECTANCE_RANGE[0] <= ink_reflectance <= _INK_REFLECTANCE_RANGE[1]:
            return
    raise BurnishError(
        f"The levels of the references fit no tone curve (gamma {gamma:.2f}). Switch off "
        "automatic exposure and gain, and check the references' order and reflectances.",
        ReasonCode.CALIBRATION_MISMATCH,
    )


def _validate_card_shading(log_gain: Floats) -> None:
    terms = _create_grid_terms(log_gain.shape, 4).reshape(log_gain.size, -1)
    residuals = log_gain.ravel() - terms @ np.linalg.lstsq(terms, log_gain.ravel())[0]
    if np.abs(residuals).max() > _MAX_SHADING_RESIDUAL:
        raise BurnishError(
            "The card does not fill the image, or part of it is covered, shaded or glossy.",
            ReasonCode.REFERENCE_NOT_FOUND,
        )


def _validate_same_light(log_ratio_bgr: Floats, log_shading: Floats) -> None:
    if max(np.abs(log_shading).max(), np.ptp(log_ratio_bgr)) > _MAX_SHADING_MISMATCH:
        raise BurnishError(
            "The grey card and the white paper or card differ in colour or shading. Use neutral "
            "ones under the same light, and switch off automatic white balance.",
            ReasonCode.CALIBRATION_MISMATCH,
        )
