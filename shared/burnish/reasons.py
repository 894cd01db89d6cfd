"""Machine-readable causes of a refusal or a blocked pass."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class ReasonCode(StrEnum):
    """A stable identifier for programs. The message beside it is for people, and may change."""

    # Any input
    INVALID_INPUT = "invalid_input"
    UNREADABLE_FILE = "unreadable_file"
    INTERNAL_ERROR = "internal_error"
    # Images
    IMAGE_SIZE = "image_size"
    UNDEREXPOSED = "underexposed"
    OVEREXPOSED = "overexposed"
    BLANK_IMAGE = "blank_image"
    BLURRED = "blurred"
    SHARPENED = "sharpened"
    UNEVEN_ILLUMINATION = "uneven_illumination"
    SCALE_MISMATCH = "scale_mismatch"
    GREYSCALE_IMAGE = "greyscale_image"
    CHANNEL_ORDER = "channel_order"
    BIT_DEPTH = "bit_depth"
    # Models
    MODEL_UNAVAILABLE = "model_unavailable"
    SIMULATED_MODEL = "simulated_model"
    OUT_OF_DISTRIBUTION = "out_of_distribution"
    OUT_OF_RANGE = "out_of_range"
    AMBIGUOUS_CLASS = "ambiguous_class"
    NO_SKILL = "no_skill"
    DRIFT = "drift"
    # Station calibration
    NOT_CALIBRATED = "not_calibrated"
    CALIBRATION_MISMATCH = "calibration_mismatch"
    REFERENCE_NOT_FOUND = "reference_not_found"
    STATION_CHECK_FAILED = "station_check_failed"
    STATION_CHECK_EXPIRED = "station_check_expired"
    # Rust and cleaning
    TOO_RUSTY = "too_rusty"
    AMBIGUOUS_COLOUR = "ambiguous_colour"
    UNKNOWN_ILLUMINANT = "unknown_illuminant"
    SURFACE_OCCLUDED = "surface_occluded"
    INVALID_REGION = "invalid_region"
    PART_NOT_FOUND = "part_not_found"
    PART_MISPLACED = "part_misplaced"
    HEAT_TINT = "heat_tint"
    # Process settings
    NO_FEASIBLE_SETTINGS = "no_feasible_settings"
    MISSING_SETTING = "missing_setting"
    UNKNOWN_CATEGORY = "unknown_category"
    # Spots
    NO_BEAM = "no_beam"
    MULTIPLE_BEAMS = "multiple_beams"
    BEAM_TRUNCATED = "beam_truncated"
    BEAM_MISMATCH = "beam_mismatch"
    NOT_CONVERGED = "not_converged"
    # Profiles and fits
    TOO_FEW_POINTS = "too_few_points"
    NO_STRIPE = "no_stripe"
    NO_ARC = "no_arc"
    ARC_TOO_SHORT = "arc_too_short"
    POOR_FIT = "poor_fit"
    DISCARDED_POINTS = "discarded_points"
    # Topography
    IMPLAUSIBLE_SCALE = "implausible_scale"
    TRACE_TOO_SHORT = "trace_too_short"
    ALREADY_FILTERED = "already_filtered"
    MEASURAND_MISMATCH = "measurand_mismatch"
    # Quality statistics
    UNBALANCED_STUDY = "unbalanced_study"
    NO_VARIATION = "no_variation"
    GOLDEN_SET_FAILED = "golden_set_failed"
    # Runs
    UNKNOWN_RECIPE = "unknown_recipe"
    UNIDENTIFIED_PART = "unidentified_part"
    MISSING_VIEW = "missing_view"
    INPUT_LOST = "input_lost"
    DUPLICATE_ID = "duplicate_id"
    AWAITING_INSPECTION = "awaiting_inspection"
    UNKNOWN_JOB = "unknown_job"
    JOB_UNFINISHED = "job_unfinished"
    JOB_ABORTED = "job_aborted"
    JOB_INTERRUPTED = "job_interrupted"
    CONFIGURATION_CHANGED = "configuration_changed"
    CONFIGURATION_INVALID = "configuration_invalid"
    # Users
    LOGIN_FAILED = "login_failed"
    LOGIN_REQUIRED = "login_required"
    ROLE_REQUIRED = "role_required"
    # Commands, services and devices
    BUSY = "busy"
    TIMEOUT = "timeout"
    STALE_COMMAND = "stale_command"
    INVALID_STATE = "invalid_state"
    WORKER_FAILED = "worker_failed"
    STORAGE_FAULT = "storage_fault"
    CAMERA_FAULT = "camera_fault"
    MACHINE_FAULT = "machine_fault"


@dataclass(frozen=True)
class Reason:
    """A `code` for programs, and a `message` with the cause, the values and the remedy."""

    code: ReasonCode
    message: str

    def to_fields(self) -> dict[str, Any]:
        """Return the `refused` and `reason_code` fields of a refused result."""
        return {"refused": self.message, "reason_code": self.code}

    def to_blocked_fields(self) -> dict[str, Any]:
        """Return the fields of a result that keeps its values but cannot pass."""
        return {"pass_blocked": self.message, "reason_code": self.code}
