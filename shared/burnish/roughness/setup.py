"""Whether the camera's set-up is verified to be the one that a model was trained under."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from burnish.calibration.record import StationCalibration
from burnish.calibration.store import load_calibration
from burnish.errors import BurnishError
from burnish.reasons import Reason, ReasonCode
from burnish.texture.setup_augmentation import CORNER_GAIN, GAMMA_RANGE, ZOOM_RANGE

# Sharpening narrows the edge spread and adds overshoot. The softened training view widens it.
_BLUR_RANGE = (0.5, 1.5)
_OVERSHOOT_RANGE = (0.9, 1.4)


@dataclass(frozen=True)
class Setup:
    """The `calibration` in force for an image, and whether its station check was valid."""

    calibration: StationCalibration | None = None
    check_valid: bool = False

    @classmethod
    def from_state(
        cls, state_directory: Path, calibration_id: str | None, check: str | None
    ) -> Self:
        """Build from a frame's `station_calibration` and `station_check`.

        A calibration that cannot be loaded leaves the set-up unknown.
        """
        if calibration_id:
            with suppress(BurnishError):
                return cls(load_calibration(state_directory, calibration_id), check == "valid")
        return cls()

    def is_verified(self, trained: StationCalibration | None) -> bool:
        """Return whether a valid check shows the set-up to equal the `trained` one."""
        if not (self.check_valid and self.calibration and trained):
            return False
        return self.calibration == trained or not trained.find_differences(self.calibration)

    def find_mismatch(self, trained: StationCalibration | None) -> Reason | None:
        """Return a refusal if the set-up differs from `trained` by more than intervals cover."""
        current = self.calibration
        if not (current and trained) or current == trained:
            return None
        ratios = {change.quantity: 1 + change.value for change in trained.compute_changes(current)}
        covered = {
            "magnification": (1 / ratios["mm_per_px"], ZOOM_RANGE),
            "gamma": (ratios["gamma"], GAMMA_RANGE),
            "blur": (ratios["blur_px"], _BLUR_RANGE),
            "the edge peak": (ratios["sharpening"], _OVERSHOOT_RANGE),
            "the flat field": (
                ratios["flat_field"] ** current.gamma,
                (CORNER_GAIN, 1 / CORNER_GAIN),
            ),
        }
        differences = [
            f"{name} is {ratio:.2f} times that in training (covered: {low:.2f} to {high:.2f})"
            for name, (ratio, (low, high)) in covered.items()
            if not low <= round(ratio, 2) <= high
        ]
        if not differences:
            return None
        return Reason(
            ReasonCode.CALIBRATION_MISMATCH,
            f"The station calibration does not match the model's: {'; '.join(differences)}. "
            "Restore the set-up, or train a model under this calibration.",
        )

    def find_texture_change(self, trained: StationCalibration | None) -> Reason | None:
        """Return why a finish model of the `trained` set-up cannot pass a part, if it cannot.

        Finish models are trained on grey images at several exposures, but on no other change.
        """
        if not (self.calibration and trained):
            return None
        changes = [
            str(change)
            for change in trained.compute_changes(self.calibration)
            if change.exceeds_limit and change.quantity not in ("exposure", "white_balance")
        ]
        if not changes:
            return None
        return Reason(
            ReasonCode.CALIBRATION_MISMATCH,
            f"The station calibration does not match the finish model's: {'; '.join(changes)}. "
            "Restore the set-up, or train a finish model under this calibration.",
        )


UNKNOWN_SETUP = Setup()
