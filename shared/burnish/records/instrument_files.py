"""Validates the instrument files behind gauge readings, and keeps them in the state directory."""

import hashlib
import re
from pathlib import Path

from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.files.paths import wrap_read_errors
from burnish.messages.audit import GaugeRead
from burnish.parts.measurements import Estimate, Fields
from burnish.reasons import ReasonCode
from burnish.storage.journal import Journal
from burnish.storage.queries import read_latest
from burnish.topography.measurand import DEFAULT_CUTOFF_MM, FileReading

DIRECTORY_NAME = "instrument_files"
_MAX_PREDICTION_RATIO = 10


def validate_gauge_file(
    state_directory: Path,
    source: Path,
    reading: FileReading,
    part: str,
    estimate: Estimate | None,
    *,
    is_cutoff_stated: bool,
) -> None:
    """Raise `BurnishError` if `reading` may understate the roughness of `part`, or is another's."""
    if not is_cutoff_stated and (reading.measurand.cutoff_mm or 0) < DEFAULT_CUTOFF_MM:
        raise BurnishError(
            f"{source} is {reading.measurand.format_text()}, which can read lower than at the "
            f"default cut-off of {DEFAULT_CUTOFF_MM} mm. If the limits refer to this setting, "
            "state it with the recipe's cutoff_mm, --cutoff-mm or --no-filter.",
            ReasonCode.MEASURAND_MISMATCH,
        )
    if estimate and reading.value * _MAX_PREDICTION_RATIO < estimate.low:
        raise BurnishError(
            f"{source} gives {reading.value:.3g} µm, under 1/{_MAX_PREDICTION_RATIO} of the "
            f"predicted {estimate.value:.3g} µm. Check its units, and that it is this part's "
            "profile. If it is correct, enter the value as a number.",
            ReasonCode.IMPLAUSIBLE_SCALE,
        )
    if any((state_directory / DIRECTORY_NAME).glob(f"{reading.sha256}*")):
        with Journal(state_directory) as journal:
            for earlier in read_latest(journal, GaugeRead):
                if reading.sha256 in list_file_hashes(earlier) and (
                    str(earlier.part).casefold() != part.casefold()
                ):
                    raise BurnishError(
                        f"{source} is already a reading of {earlier.part!r}. Enter the file of "
                        f"{part!r}, or withdraw that reading first."
                    )


def list_file_hashes(reading: GaugeRead) -> list[str]:
    return [file["sha256"] for file in reading.detail.get("files", [])]


def store_instrument_file(state_directory: Path, source: Path, reading: FileReading) -> Fields:
    """Copy `source` under its hash, and return `reading` with the copy's relative `path`."""
    with wrap_read_errors(source):
        content = source.read_bytes()
    if hashlib.sha256(content).hexdigest() != reading.sha256:
        raise BurnishError(f"{source} changed while it was read. Enter it again.")
    suffix = source.suffix.lower() if re.fullmatch(r"\.[A-Za-z0-9]{1,8}", source.suffix) else ""
    relative_path = f"{DIRECTORY_NAME}/{reading.sha256}{suffix}"
    (state_directory / DIRECTORY_NAME).mkdir(exist_ok=True)
    with write_atomically(state_directory / relative_path) as file:
        file.write(content)
    return {**reading.model_dump(exclude_none=True), "path": relative_path}
