"""An operator's confirmation that the scan head's own controller matches the cell file."""

from pathlib import Path

from burnish.devices.scan_head import ScanHeadSettings, Sweep
from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.reasons import ReasonCode


class SweepConfirmation:
    """Replaces a read-back, which the head lacks. It is stored in `state_directory`."""

    def __init__(self, state_directory: Path, scan_head: ScanHeadSettings | None) -> None:
        self._path = state_directory / "confirmed-sweep.txt"
        self._expected = scan_head.sweep if scan_head else None

    def discard_if_outdated(self) -> None:
        """Discard another sweep's confirmation, so that reverting an edit does not restore it."""
        if not self._is_confirmed():
            self._path.unlink(missing_ok=True)

    def check_reading(self, reading: Sweep | None) -> None:
        """Store the operator's `reading`, if any, and raise unless the sweep is then confirmed."""
        if reading and reading != self._expected:
            self._path.unlink(missing_ok=True)
            raise BurnishError(
                f"The scan head is set to {reading}, but the cell file has "
                f"{self._expected or 'no [scan_head]'}. Correct one of them.",
                ReasonCode.INVALID_STATE,
            )
        if reading:
            with write_atomically(self._path) as file:
                file.write(self._serialise_sweep())
        elif self._expected and not self._is_confirmed():
            raise BurnishError(
                "The scan head's setting is not confirmed. Read it on the head's controller, and "
                "run `burnish machine arm --sweep WIDTH_MM SPEED_MM_S`.",
                ReasonCode.INVALID_STATE,
            )

    def _is_confirmed(self) -> bool:
        return self._path.exists() and self._path.read_bytes() == self._serialise_sweep()

    def _serialise_sweep(self) -> bytes:
        sweep = self._expected
        return f"{sweep.width_mm:f} {sweep.speed_mm_s:f}".encode() if sweep else b""
