import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.cleaning.tiles import Rectangle, hatch_tile, split_area


@settings(derandomize=True, max_examples=60, deadline=None)
@given(*[st.floats(0.5, 90)] * 2, *[st.floats(3, 30)] * 2, st.floats(0.1, 2))
def test_tiles_cover_area_and_contain_their_lines(width, height, max_width, max_height, spacing):
    tiles = split_area(Rectangle(5, 7, width, height), (max_width, max_height))
    assert sum(tile.width_mm * tile.height_mm for tile in tiles) == pytest.approx(width * height)
    assert len({tile[:2] for tile in tiles}) == len(tiles)
    tile = tiles[-1]
    assert tile.width_mm <= max_width + 1e-6 and tile.height_mm <= max_height + 1e-6
    heights = [start[1] for start, _ in hatch_tile(tile, spacing)]
    assert tile.y_mm < heights[0] <= heights[-1] < tile.y_mm + tile.height_mm
    assert np.all(np.diff(heights) <= spacing + 1e-6)
