"""The numbers that a PLC reads. PLC programs contain them, so never change or reuse one."""

from enum import IntEnum

from burnish.reasons import ReasonCode
from burnish.verdict import Verdict


class ErrorCode(IntEnum):
    """Register 102. Codes below 20 refuse a trigger, and the others are faults."""

    NONE = 0
    UNKNOWN_RECIPE = 1
    EMPTY_PART_ID = 2
    INVALID_PART_ID = 3
    INVALID_LOT = 4
    BUSY = 5
    QUEUE_FULL = 6
    NOT_ENABLED = 7
    STOP_ACTIVE = 8
    TRIGGER_HIGH_AT_STARTUP = 9
    CELL_OFFLINE = 20
    HEARTBEAT_STALLED = 21
    STOP_UNCONFIRMED = 22
    STORAGE_FAULT = 23


VERDICT_NUMBERS: dict[Verdict, int] = {"pass": 1, "fail": 2, "measure": 3, "refused": 4}

# Register 113. A new code takes the next free number of its group.
REASON_NUMBERS: dict[ReasonCode, int] = {
    # Any input
    ReasonCode.INVALID_INPUT: 101,
    ReasonCode.UNREADABLE_FILE: 102,
    ReasonCode.INTERNAL_ERROR: 103,
    # Images
    ReasonCode.IMAGE_SIZE: 201,
    ReasonCode.UNDEREXPOSED: 202,
    ReasonCode.OVEREXPOSED: 203,
    ReasonCode.BLANK_IMAGE: 204,
    ReasonCode.BLURRED: 205,
    ReasonCode.SHARPENED: 206,
    ReasonCode.UNEVEN_ILLUMINATION: 207,
    ReasonCode.SCALE_MISMATCH: 208,
    ReasonCode.GREYSCALE_IMAGE: 209,
    ReasonCode.CHANNEL_ORDER: 210,
    ReasonCode.BIT_DEPTH: 211,
    # Models
    ReasonCode.MODEL_UNAVAILABLE: 301,
    ReasonCode.SIMULATED_MODEL: 302,
    ReasonCode.OUT_OF_DISTRIBUTION: 303,
    ReasonCode.OUT_OF_RANGE: 304,
    ReasonCode.AMBIGUOUS_CLASS: 305,
    ReasonCode.NO_SKILL: 306,
    ReasonCode.DRIFT: 307,
    # Station calibration
    ReasonCode.NOT_CALIBRATED: 401,
    ReasonCode.CALIBRATION_MISMATCH: 402,
    ReasonCode.REFERENCE_NOT_FOUND: 403,
    ReasonCode.STATION_CHECK_FAILED: 404,
    ReasonCode.STATION_CHECK_EXPIRED: 405,
    # Rust and cleaning
    ReasonCode.TOO_RUSTY: 501,
    ReasonCode.AMBIGUOUS_COLOUR: 502,
    ReasonCode.UNKNOWN_ILLUMINANT: 503,
    ReasonCode.SURFACE_OCCLUDED: 504,
    ReasonCode.PART_NOT_FOUND: 505,
    ReasonCode.HEAT_TINT: 506,
    ReasonCode.INVALID_REGION: 507,
    ReasonCode.PART_MISPLACED: 508,
    # Process settings
    ReasonCode.NO_FEASIBLE_SETTINGS: 601,
    ReasonCode.MISSING_SETTING: 602,
    ReasonCode.UNKNOWN_CATEGORY: 603,
    # Spots
    ReasonCode.NO_BEAM: 701,
    ReasonCode.MULTIPLE_BEAMS: 702,
    ReasonCode.BEAM_TRUNCATED: 703,
    ReasonCode.BEAM_MISMATCH: 704,
    ReasonCode.NOT_CONVERGED: 705,
    # Profiles and fits
    ReasonCode.TOO_FEW_POINTS: 801,
    ReasonCode.NO_STRIPE: 802,
    ReasonCode.NO_ARC: 803,
    ReasonCode.ARC_TOO_SHORT: 804,
    ReasonCode.POOR_FIT: 805,
    ReasonCode.DISCARDED_POINTS: 806,
    # Topography
    ReasonCode.IMPLAUSIBLE_SCALE: 901,
    ReasonCode.TRACE_TOO_SHORT: 902,
    ReasonCode.ALREADY_FILTERED: 903,
    ReasonCode.MEASURAND_MISMATCH: 904,
    # Runs
    ReasonCode.UNKNOWN_RECIPE: 1001,
    ReasonCode.UNIDENTIFIED_PART: 1002,
    ReasonCode.MISSING_VIEW: 1003,
    ReasonCode.INPUT_LOST: 1004,
    ReasonCode.DUPLICATE_ID: 1005,
    ReasonCode.AWAITING_INSPECTION: 1006,
    ReasonCode.UNKNOWN_JOB: 1007,
    ReasonCode.JOB_UNFINISHED: 1008,
    ReasonCode.JOB_ABORTED: 1009,
    ReasonCode.JOB_INTERRUPTED: 1010,
    ReasonCode.CONFIGURATION_CHANGED: 1011,
    ReasonCode.CONFIGURATION_INVALID: 1012,
    # Commands, services and devices
    ReasonCode.BUSY: 1101,
    ReasonCode.TIMEOUT: 1102,
    ReasonCode.STALE_COMMAND: 1103,
    ReasonCode.INVALID_STATE: 1104,
    ReasonCode.WORKER_FAILED: 1105,
    ReasonCode.STORAGE_FAULT: 1106,
    ReasonCode.CAMERA_FAULT: 1107,
    ReasonCode.MACHINE_FAULT: 1108,
    # Quality statistics
    ReasonCode.UNBALANCED_STUDY: 1201,
    ReasonCode.NO_VARIATION: 1202,
    ReasonCode.GOLDEN_SET_FAILED: 1203,
    # Users
    ReasonCode.LOGIN_FAILED: 1301,
    ReasonCode.LOGIN_REQUIRED: 1302,
    ReasonCode.ROLE_REQUIRED: 1303,
}
