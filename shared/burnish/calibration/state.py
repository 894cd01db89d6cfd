"""Each camera's active calibration and last check, as files under the state directory."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict

from burnish.calibration.record import StationCalibration
from burnish.calibration.store import STATION_DIRECTORY, read_stored_calibration, store_calibration
from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.files.signature import FileSignature, read_signature
from burnish.reasons import Reason, ReasonCode

# A smaller backward step of the clock is normal time synchronisation.
_CLOCK_TOLERANCE_S = 60
_CLOCK_MARK_INTERVAL_S = 60
_CHECK_REMEDY = "Run `burnish station check`."
_CALIBRATE_REMEDY = "Run `burnish station calibrate`."
_UNSAVED_FAILURE = f"A check failed, and could not be saved. Is the disk full? {_CHECK_REMEDY}"


class CameraState(BaseModel):
    """The content of `station/cameras/NAME.json`. `failure` is None if the last check passed.

    `camera_settings` is a hash of the camera's settings at that check, and `monotonic_s` the
    reading of the system's monotonic clock.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    format_version: Literal[1] = 1
    calibration: str
    checked_at: AwareDatetime
    monotonic_s: float
    checked_by: str
    camera_settings: str
    failure: str | None

    def compute_age_s(self) -> float:
        """Return the time since the check, by whichever clock shows more."""
        monotonic_s = time.monotonic()
        # The monotonic clock restarts at boot, so either value is a lower bound on the age.
        minimum_s = monotonic_s - self.monotonic_s * (monotonic_s >= self.monotonic_s)
        return max(time.time() - self.checked_at.timestamp(), minimum_s)


@dataclass(frozen=True)
class StationStatus:
    """A camera's state now. `check` is None if it was never calibrated.

    `reason` says why `check` is not `valid`. `expires_at` is set while it is.
    """

    check: Literal["valid", "expired", "failed"] | None
    reason: Reason | None = None
    calibration_id: str | None = None
    checked_at: datetime | None = None
    checked_by: str | None = None
    expires_at: datetime | None = None

    def to_fields(self) -> dict[str, str | None]:
        """Return the status as JSON values, with times in ISO 8601."""
        times = {"checked_at": self.checked_at, "expires_at": self.expires_at}
        return {
            "check": self.check,
            "calibration": self.calibration_id,
            "checked_by": self.checked_by,
            **{
                name: timestamp.isoformat(timespec="seconds") if timestamp else None
                for name, timestamp in times.items()
            },
            "reason": self.reason.message if self.reason else None,
            "reason_code": self.reason.code if self.reason else None,
        }


_NOT_CALIBRATED = StationStatus(
    None, Reason(ReasonCode.NOT_CALIBRATED, f"The camera has no calibration. {_CALIBRATE_REMEDY}")
)


class CameraStation:
    """Reads and writes one camera's state. Files are parsed only when the state file changes.

    `camera_settings` is the hash of the camera's current settings, and `check_valid_s` the
    lifetime of a check. `Cell.open_station` supplies both. A camera that is not `simulated`
    ignores a simulated calibration, such as that of `burnish init`.
    """

    def __init__(
        self,
        state_directory: Path,
        camera: str,
        camera_settings: str,
        check_valid_s: float,
        *,
        simulated: bool = False,
    ) -> None:
        self._state_directory = state_directory
        self._path = state_directory / STATION_DIRECTORY / "cameras" / f"{camera}.json"
        # Its modification time is the latest wall-clock time seen since the check.
        self._clock_path = self._path.with_suffix(".clock")
        # The state file has this name while a failed check is not yet written.
        self._revoked_path = self._path.with_suffix(".revoked")
        self._camera_settings, self._check_valid_s = camera_settings, check_valid_s
        self._simulated = simulated
        self._signature: tuple[Path, FileSignature] | None = None
        self._loaded: tuple[CameraState, StationCalibration] | None = None
        self._latest_time_s = self._marked_time_s = 0.0

    def get_status(self, size_px: tuple[int, int] | None = None) -> StationStatus:
        """Return the status, for a frame of `size_px` (width, height) if given. Never raises."""
        try:
            loaded = self._load_state()
        except BurnishError as error:
            return StationStatus("failed", Reason(ReasonCode.STATION_CHECK_FAILED, str(error)))
        if loaded is None:
            return _NOT_CALIBRATED
        state, calibration = loaded
        identity = state.calibration, state.checked_at, state.checked_by
        if failure := _find_failure(state, calibration, size_px):
            reason = Reason(ReasonCode.STATION_CHECK_FAILED, failure)
            return StationStatus("failed", reason, *identity)
        remaining_s = self._check_valid_s - state.compute_age_s()
        if cause := self._find_expiry(state, remaining_s):
            reason = Reason(ReasonCode.STATION_CHECK_EXPIRED, f"{cause} {_CHECK_REMEDY}")
            return StationStatus("expired", reason, *identity)
        expires_at = datetime.now(UTC) + timedelta(seconds=remaining_s)
        return StationStatus("valid", None, *identity, expires_at)

    def get_calibration(self) -> StationCalibration:
        """Return the active calibration. Raises `BurnishError` if there is none."""
        if loaded := self._load_state():
            return loaded[1]
        raise BurnishError(
            f"camera {self._path.stem} has no calibration. {_CALIBRATE_REMEDY}",
            ReasonCode.NOT_CALIBRATED,
        )

    def save_calibration(
        self, calibration: StationCalibration, by: str, taken_at: datetime | None = None
    ) -> None:
        """Activate `calibration`. Its measurement counts as a passed check."""
        store_calibration(self._state_directory, calibration)
        self.save_check(calibration.id, by, None, taken_at)

    def save_check(
        self, calibration_id: str, by: str, failure: str | None, taken_at: datetime | None = None
    ) -> None:
        """Store a check against `calibration_id`. `failure` is its cause, or None if it passed.

        The check's age counts from `taken_at`, the time of its image, which defaults to now.
        """
        now = datetime.now(UTC)
        checked_at = min(taken_at or now, now)
        state = CameraState(
            calibration=calibration_id,
            checked_at=checked_at,
            monotonic_s=time.monotonic() - (now - checked_at).total_seconds(),
            checked_by=by,
            camera_settings=self._camera_settings,
            failure=failure,
        )
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if failure is not None:
            with suppress(FileNotFoundError):  # Unlike a write, a rename succeeds on a full disk.
                self._path.replace(self._revoked_path)
        with write_atomically(self._path) as file:
            file.write(state.model_dump_json().encode() + b"\n")
            self._clock_path.unlink(missing_ok=True)
        self._revoked_path.unlink(missing_ok=True)

    def mark_time(self) -> None:
        """Persist the time once a minute, so that a restart cannot hide a backward clock step."""
        if self._loaded and self._latest_time_s > self._marked_time_s + _CLOCK_MARK_INTERVAL_S:
            self._marked_time_s = self._latest_time_s
            with suppress(OSError):
                self._clock_path.touch()
                os.utime(self._clock_path, (self._latest_time_s, self._latest_time_s))

    def _find_expiry(self, state: CameraState, remaining_s: float) -> str | None:
        now_s = time.time()
        self._latest_time_s = max(self._latest_time_s, now_s)
        if remaining_s <= 0:
            return f"The last check is more than {self._check_valid_s / 3600:g} h old."
        if now_s < self._latest_time_s - _CLOCK_TOLERANCE_S:
            return "The clock was set back after the last check."
        if state.camera_settings != self._camera_settings:
            return "The camera's settings changed after the last check."
        return None

    def _load_state(self) -> tuple[CameraState, StationCalibration] | None:
        # A concurrent `save_check` can complete between the first two attempts.
        for path in self._path, self._revoked_path, self._path:
            try:
                self._refresh_state(path)
            except FileNotFoundError:
                continue
            except (OSError, ValueError) as error:
                raise BurnishError(
                    f"{path}: the station state is damaged or unreadable. {_CALIBRATE_REMEDY}",
                    ReasonCode.UNREADABLE_FILE,
                ) from error
            return self._loaded
        self._loaded = self._signature = None
        return None

    def _refresh_state(self, path: Path) -> None:
        signature = read_signature(path)
        if signature and (path, signature) == self._signature:
            return
        state = CameraState.model_validate_json(path.read_bytes())
        if path == self._revoked_path:
            state = state.model_copy(update={"failure": _UNSAVED_FAILURE})
        calibration = read_stored_calibration(self._state_directory, state.calibration)
        self._latest_time_s = self._marked_time_s = state.checked_at.timestamp()
        with suppress(FileNotFoundError):
            self._latest_time_s = max(self._latest_time_s, self._clock_path.stat().st_mtime)
        applies = self._simulated or not calibration.simulated
        self._loaded = (state, calibration) if applies else None
        self._signature = path, signature


def _find_failure(
    state: CameraState, calibration: StationCalibration, size_px: tuple[int, int] | None
) -> str | None:
    if state.failure is not None:
        return state.failure or "The last check failed."
    if size_px and size_px != calibration.size_px:
        return (
            f"The image is {size_px[0]}x{size_px[1]}, but the camera was calibrated at "
            f"{calibration.describe_format()}. {_CALIBRATE_REMEDY}"
        )
    return None
