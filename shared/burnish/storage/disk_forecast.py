"""Estimates the days until the disk is full, from the growth of what is never pruned."""

from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically

MAX_DAYS = 3650
_DAY_S = 86_400
_SAMPLE_INTERVAL_S = 3600
_WINDOW_S = 7 * _DAY_S  # Includes a weekend.
_SAMPLES = TypeAdapter(list[tuple[float, int]])


class DiskForecast:
    """Keeps a week of hourly (time, bytes) samples in a file, so that they outlive a restart."""

    def __init__(self, state_directory: Path) -> None:
        self._path = state_directory / "disk_usage.json"
        self._samples: list[tuple[float, int]] = []
        with suppress(OSError, ValueError):
            self._samples = _SAMPLES.validate_json(self._path.read_bytes())

    def estimate_days_left(self, now_s: float, stored_bytes: int, available_bytes: int) -> float:
        """Return the days in which `stored_bytes` grows by `available_bytes`, up to `MAX_DAYS`."""
        samples = [sample for sample in self._samples if 0 <= now_s - sample[0] <= _WINDOW_S]
        if not samples or now_s - samples[-1][0] >= _SAMPLE_INTERVAL_S:
            self._samples = samples = [*samples, (now_s, stored_bytes)]
            with suppress(BurnishError), write_atomically(self._path) as file:
                file.write(_SAMPLES.dump_json(samples))
        if available_bytes <= 0:
            return 0
        # From the minimum, so that one large deletion does not hide the growth after it.
        start_s, start_bytes = min(samples, key=lambda sample: sample[1])
        elapsed_days = max(now_s - start_s, _SAMPLE_INTERVAL_S) / _DAY_S
        daily_bytes = (stored_bytes - start_bytes) / elapsed_days
        return min(available_bytes / daily_bytes, MAX_DAYS) if daily_bytes > 0 else MAX_DAYS
