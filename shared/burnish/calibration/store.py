"""Calibration files, on their own or by id under a cell's state directory."""

import json
import re
from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError

from burnish.calibration.record import FORMAT_VERSION, StationCalibration
from burnish.errors import BurnishError, format_validation_error, refuse_newer_format
from burnish.files.atomic import write_atomically
from burnish.files.paths import wrap_read_errors
from burnish.reasons import ReasonCode

STATION_DIRECTORY = "station"


def read_calibration(path: Path | str) -> StationCalibration:
    """Read a file that `burnish station calibrate` wrote. Any error raises `BurnishError`."""
    with wrap_read_errors(path):
        content = Path(path).read_bytes()
    try:
        fields = json.loads(content)
        if isinstance(fields, dict) and isinstance(version := fields.get("format_version"), int):
            refuse_newer_format(Path(path), "calibration", version, FORMAT_VERSION)
        return StationCalibration.model_validate(fields)
    except (ValueError, RecursionError) as error:
        cause = (
            format_validation_error(error) if isinstance(error, ValidationError) else "invalid JSON"
        )
        raise BurnishError(
            f"{path}: not a station calibration file: {cause}", ReasonCode.UNREADABLE_FILE
        ) from error


def write_calibration(calibration: StationCalibration, path: Path | str) -> None:
    """Write `calibration` to `path` as JSON, atomically."""
    with write_atomically(Path(path)) as file:
        file.write(calibration.model_dump_json().encode() + b"\n")


def get_calibration_path(state_directory: Path, calibration_id: str) -> Path:
    """Return the path of the cell's calibration with this id. The file need not exist."""
    if not re.fullmatch("[0-9a-f]{16}", calibration_id):
        raise BurnishError(
            f"{calibration_id!r:.60} is not a station calibration id", ReasonCode.NOT_CALIBRATED
        )
    return state_directory / STATION_DIRECTORY / "calibrations" / f"{calibration_id}.json"


def store_calibration(state_directory: Path, calibration: StationCalibration) -> None:
    """Add `calibration` to the cell's state directory, without activating it."""
    path = get_calibration_path(state_directory, calibration.id)
    with wrap_read_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    write_calibration(calibration, path)


def read_stored_calibration(state_directory: Path, calibration_id: str) -> StationCalibration:
    """Read the cell's calibration with this id, and verify its content against the id."""
    path = get_calibration_path(state_directory, calibration_id)
    remedy = "Restore it from a backup, or calibrate the camera again."
    try:
        calibration = read_calibration(path)
    except BurnishError as error:
        raise BurnishError(f"{error}. {remedy}", ReasonCode.NOT_CALIBRATED) from error
    if calibration.id != calibration_id:
        raise BurnishError(f"{path}: its content was modified. {remedy}", ReasonCode.NOT_CALIBRATED)
    return calibration


@lru_cache(maxsize=64)
def load_calibration(state_directory: Path, calibration_id: str) -> StationCalibration:
    """Return the calibration that a frame's `station_calibration` names. Cached.

    Raises `BurnishError` with `NOT_CALIBRATED` if its file is missing, damaged or modified.
    """
    return read_stored_calibration(state_directory, calibration_id)
