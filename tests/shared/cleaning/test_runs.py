import pytest

from burnish.cleaning.parameters import PassParameters
from burnish.cleaning.runs import Patch, join_patches

FAST, SLOW = PassParameters(6, 30, 100, 200, 0.5), PassParameters(6, 30, 100, 100, 0.5)


def list_runs(patches, overhead_s):
    runs = join_patches(patches, lambda _: overhead_s)
    return [([patch.column for patch in joined], settings) for joined, settings in runs]


@pytest.mark.parametrize(
    ("overhead_s", "expected"),
    [(0.1, [([0, 1], FAST), ([2], SLOW)]), (3, [([0, 1, 2], SLOW)])],
)
def test_patches_are_joined_if_that_saves_time(overhead_s, expected):
    patches = [
        Patch(0, column, 100, settings) for column, settings in enumerate([FAST, FAST, SLOW])
    ]
    assert list_runs(patches, overhead_s) == expected


def test_run_never_crosses_a_clean_tile_and_tracks_alternate():
    patches = [Patch(track, column, 100, FAST) for track in (0, 1) for column in (0, 1, 3)]
    assert [columns for columns, _ in list_runs(patches, 1000)] == [[0, 1], [3], [3], [0, 1]]
