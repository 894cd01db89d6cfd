"""Dividing a part into tiles, and a tile into lines."""

import math
from typing import NamedTuple

from burnish.devices.gantry import Line, Point


class Rectangle(NamedTuple):
    """An area of the part, from its corner of minimum x and y, in the beam's coordinates."""

    x_mm: float
    y_mm: float
    width_mm: float
    height_mm: float

    @property
    def centre_mm(self) -> Point:
        return self.x_mm + self.width_mm / 2, self.y_mm + self.height_mm / 2

    @property
    def size_mm(self) -> Point:
        return self.width_mm, self.height_mm

    def shift_by(self, offset_mm: Point) -> Rectangle:
        return self._replace(x_mm=self.x_mm + offset_mm[0], y_mm=self.y_mm + offset_mm[1])

    @classmethod
    def from_centre(cls, centre_mm: Point, size_mm: Point) -> Rectangle:
        return cls(centre_mm[0] - size_mm[0] / 2, centre_mm[1] - size_mm[1] / 2, *size_mm)


def count_segments(length_mm: float, max_length_mm: float) -> int:
    """Return the minimum number of equal segments no longer than `max_length_mm`."""
    return max(1, math.ceil(length_mm / max_length_mm - 1e-9))


def split_area(area: Rectangle, max_size_mm: Point) -> list[Rectangle]:
    """Return equal tiles of at most `max_size_mm` that cover `area`, in serpentine order.

    >>> [tile[:2] for tile in split_area(Rectangle(0, 0, 16, 20), (10, 10))]
    [(0.0, 0.0), (8.0, 0.0), (8.0, 10.0), (0.0, 10.0)]
    """
    columns, rows = (
        count_segments(area.width_mm, max_size_mm[0]),
        count_segments(area.height_mm, max_size_mm[1]),
    )
    width, height = area.width_mm / columns, area.height_mm / rows
    return [
        Rectangle(area.x_mm + column * width, area.y_mm + row * height, width, height)
        for row in range(rows)
        for column in range(columns)[:: -1 if row % 2 else 1]
    ]


def hatch_tile(tile: Rectangle, spacing_mm: float) -> list[Line]:
    """Return serpentine lines along x, at most `spacing_mm` apart, half a spacing from each edge.

    >>> hatch_tile(Rectangle(0, 0, 4, 2), 1)
    [((0, 0.5), (4, 0.5)), ((4, 1.5), (0, 1.5))]
    """
    count = count_segments(tile.height_mm, spacing_mm)
    left, right = tile.x_mm, tile.x_mm + tile.width_mm
    heights = (tile.y_mm + (line + 0.5) * tile.height_mm / count for line in range(count))
    return [
        ((right, y), (left, y)) if line % 2 else ((left, y), (right, y))
        for line, y in enumerate(heights)
    ]
