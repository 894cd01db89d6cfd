"""Joins neighbouring tiles into runs, which are swept in long strokes with one setting."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from burnish.cleaning.parameters import PassParameters


class Patch(NamedTuple):
    """The smallest area that gets one setting: a tile, or the tiles across a scan head's swath."""

    track: int
    column: int
    area_mm2: float
    settings: PassParameters


def join_patches(
    patches: Sequence[Patch], estimate_overhead_s: Callable[[PassParameters], float]
) -> Iterator[tuple[list[Patch], PassParameters]]:
    """Yield the runs that sweep `patches` in the least time, track by track in serpentine order.

    A run is a sequence of adjacent patches in one track, and takes the slowest of their settings.
    `estimate_overhead_s` returns the time that one more run costs.
    """
    tracks: dict[int, list[Patch]] = {}
    for patch in sorted(patches):
        tracks.setdefault(patch.track, []).append(patch)
    for index, track in enumerate(tracks.values()):
        runs = _partition_track(track, estimate_overhead_s)
        yield from runs[::-1] if index % 2 else runs


def _partition_track(
    track: list[Patch], estimate_overhead_s: Callable[[PassParameters], float]
) -> list[tuple[list[Patch], PassParameters]]:
    """Dynamic programming: `best[end]` is the time and the last run of `track[:end]`."""
    overheads_s = {patch.settings: estimate_overhead_s(patch.settings) for patch in track}
    best = [(0.0, 0, track[0].settings)]
    for end in range(1, len(track) + 1):
        options, area_mm2, settings = [], 0.0, track[end - 1].settings
        for start in reversed(range(end)):
            if track[end - 1].column - track[start].column != end - 1 - start:
                break
            area_mm2 += track[start].area_mm2
            if track[start].settings.rate_mm2_s < settings.rate_mm2_s:
                settings = track[start].settings
            seconds = area_mm2 / settings.rate_mm2_s + overheads_s[settings]
            options.append((best[start][0] + seconds, start, settings))
        best.append(min(options, key=lambda option: option[0]))
    runs, end = [], len(track)
    while end:
        _, start, settings = best[end]
        runs.append((track[start:end], settings))
        end = start
    return runs[::-1]
