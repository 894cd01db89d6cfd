"""The result type of a completed alignment."""

from collections.abc import Iterator

from burnish.kinds.base import Kind, Reading
from burnish.kinds.spot import build_distance_reading
from burnish.parts.measurements import Fields


def _iter_readings(result: Fields) -> Iterator[Reading]:
    yield build_distance_reading("Beam from target, at the end", result["error_px"], result)


KIND = Kind(_iter_readings)
