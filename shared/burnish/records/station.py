"""Calibrates or checks a cell's camera, records it, and updates the camera's state."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from burnish.calibration.measurement import CheckResult, calibrate_station, check_station
from burnish.calibration.record import StationCalibration
from burnish.calibration.store import store_calibration
from burnish.config.cell import Cell
from burnish.errors import BurnishError, get_reason
from burnish.files.images import Image
from burnish.messages.station import StationMeasured
from burnish.reasons import Reason, ReasonCode
from burnish.records.golden_gate import check_candidate
from burnish.records.golden_replay import read_active_candidate
from burnish.records.golden_set import read_golden_set
from burnish.runtime.arrays import hash_array
from burnish.storage.journal import JOURNAL_FILE, Journal
from burnish.subject import Reference

REFERENCE_LABELS: dict[Reference, str] = {
    "card": "grey card",
    "white": "white card",
    "target": "target",
}


def list_references(grid_pitch_mm: float | None) -> list[Reference]:
    """Return the references of a calibration, in the order of capture."""
    return ["card", "white", "target"] if grid_pitch_mm else ["card", "target"]


@dataclass(frozen=True)
class StationProcedure:
    """Calibration and checks of `camera`, attributed to the person `by`.

    `record` must return only once its result is in the journal. A state that allows passes is
    saved after its record, and a failed check before it.
    """

    cell: Cell
    camera: str
    by: str
    record: Callable[[StationMeasured], object]

    def calibrate_camera(
        self,
        card: Image,
        target: Image,
        taken_at: datetime | None = None,
        *,
        grid_pitch_mm: float | None = None,
        white: Image | None = None,
    ) -> StationCalibration:
        """Put a new calibration in force. A refusal is recorded and raised, and changes nothing.

        `taken_at` is the time of a `target` that comes from a file. `grid_pitch_mm` and `white`
        are as for `calibrate_station`.
        """
        self._validate_recency(target, taken_at)
        try:
            calibration = calibrate_station(
                card,
                target,
                camera=self.camera,
                by=self.by,
                simulated=self._is_simulated(),
                grid_pitch_mm=grid_pitch_mm,
                white=white,
                **self.cell.station.model_dump(exclude={"check_valid_h"}),
            )
            self._require_golden_approval(calibration)
        except BurnishError as error:
            self._record_result("calibrate", target, get_reason(error))
            raise
        values = calibration.get_values()
        self._record_result(
            "calibrate", target, None, station_calibration=calibration.id, values=values
        )
        self.cell.open_station(self.camera).save_calibration(calibration, self.by, taken_at)
        return calibration

    def check_camera(self, target: Image, taken_at: datetime | None = None) -> CheckResult:
        """Check `target` against the calibration in force. `taken_at` is as for calibration."""
        station = self.cell.open_station(self.camera)
        calibration = station.get_calibration()
        self._validate_recency(target, taken_at)
        result = check_station(calibration, target)
        if result.failure:
            station.save_check(calibration.id, self.by, result.failure.message, taken_at)
        self._record_result(
            "check",
            target,
            result.failure,
            station_calibration=calibration.id,
            station_check="failed" if result.failure else "valid",
            values=result.measured.get_values() if result.measured else {},
            changes={change.quantity: change.value for change in result.changes},
        )
        if not result.failure:
            station.save_check(calibration.id, self.by, None, taken_at)
        return result

    def _require_golden_approval(self, calibration: StationCalibration) -> None:
        if not read_golden_set(self.cell):
            return
        store_calibration(self.cell.state, calibration)  # The replay loads it by its id.
        active = read_active_candidate(self.cell)
        calibrations = {**active.calibrations, self.camera: calibration.id}
        replay = check_candidate(self.cell, replace(active, calibrations=calibrations))
        if replay and replay.failure:
            raise BurnishError(
                f"The calibration is refused, because {replay.failure}. The previous one stays in "
                "force.",
                ReasonCode.GOLDEN_SET_FAILED,
            )

    def _validate_recency(self, target: Image, taken_at: datetime | None) -> None:
        """An old file is no evidence of the present set-up, and must not clear a failed check."""
        if taken_at is None:
            return
        checked_at = self.cell.open_station(self.camera).get_status().checked_at
        if checked_at and taken_at < checked_at <= datetime.now(checked_at.tzinfo):
            cause = "is older than the camera's last check"
        elif self._is_image_used(hash_array(target)):
            cause = "was already used for a check or calibration"
        else:
            return
        raise BurnishError(f"The target image {cause}. Take a new one.", ReasonCode.STALE_COMMAND)

    def _is_image_used(self, target_hash: str) -> bool:
        if not (self.cell.state / JOURNAL_FILE).exists():
            return False
        with Journal(self.cell.state) as journal:
            return any(
                entry.fields.get("target_hash") == target_hash and not entry.fields.get("failure")
                for entry in journal.iter_entries(kind="station")
            )

    def _record_result(
        self, action: Any, target: Image, failure: Reason | None, **fields: Any
    ) -> None:
        outcome = f"failed: {failure.message}" if failure else "succeeded"
        noun = "check" if action == "check" else "calibration"
        self.record(
            StationMeasured(
                source=self.camera,
                action=action,
                by=self.by,
                summary=f"The {noun} of camera {self.camera} {outcome}",
                failure=failure.message if failure else None,
                reason_code=failure.code if failure else None,
                target_hash=hash_array(target),
                simulated=self._is_simulated(),
                **fields,
            )
        )

    def _is_simulated(self) -> bool:
        return self.cell.cameras[self.camera].kind == "simulated"
