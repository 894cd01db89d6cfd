"""Writes two-view parts into a watched directory, and checks that every image is accounted for."""

import itertools
import time
from collections import Counter
from dataclasses import dataclass

import cv2

from burnish.sim.surface import specimen

CAMERA = "drop"
VIEWS = "front", "back"
GOOD_RA_UM, BAD_RA_UM = 1.0, 6.0
SCENARIOS = (
    "good",
    "one bad view",
    "slowly written",
    "overwritten",
    "renamed into place",
    "missing view",
    "renamed from a recorded part",
)
# An overwrite this shortly before a kill may not have been counted yet.
_DETECTION_TIMEOUT_S = 5


@dataclass
class WatchedPart:
    """`true_ra_um` has the Ra of each new image that was written under the part's name."""

    name: str
    scenario: str
    started_at: float
    true_ra_um: list[float]


class PartWriter:
    def __init__(self, cell, shape):
        self.parts = []
        self._cell, self._shape = cell, shape
        self._directory = cell.cell.cameras[CAMERA].folder
        self._scenarios, self._seeds = itertools.cycle(SCENARIOS), itertools.count(1000)
        self._renamable = []

    def write_part(self):
        scenario = next(self._scenarios)
        part = WatchedPart(f"W{len(self.parts)}", scenario, time.monotonic(), [])
        self.parts.append(part)
        front, back = self._get_paths(part)
        if scenario == "renamed from a recorded part":
            self._rename_recorded_part(part)
            return
        content = self._render_image(part, GOOD_RA_UM)
        match scenario:
            case "slowly written":
                with front.open("wb", buffering=0) as file:
                    file.write(content[: len(content) // 2])
                    time.sleep(0.5)
                    file.write(content[len(content) // 2 :])
            case "overwritten":
                front.write_bytes(self._render_image(part, BAD_RA_UM))
                time.sleep(0.05)
                front.write_bytes(content)
            case "renamed into place":
                front.with_suffix(".tmp").write_bytes(content)
                front.with_suffix(".tmp").rename(front)
            case _:
                front.write_bytes(content)
        if scenario != "missing view":
            ra_um = BAD_RA_UM if scenario == "one bad view" else GOOD_RA_UM
            back.write_bytes(self._render_image(part, ra_um))
        if scenario == "good":
            self._renamable.append(part)

    def _rename_recorded_part(self, part):
        source = self._renamable[0]
        if len(self._cell.query_rows("SELECT 1 FROM results WHERE part = ?", source.name)) == len(
            VIEWS
        ):
            self._renamable.remove(source)
            for old, new in zip(self._get_paths(source), self._get_paths(part), strict=True):
                old.rename(new)

    def _get_paths(self, part):
        return [self._directory / f"{part.name}_{view}.pgm" for view in VIEWS]

    def _render_image(self, part, ra_um):
        part.true_ra_um.append(ra_um)
        image = specimen(next(self._seeds), self._shape, ra_um).image
        return cv2.imencode(".pgm", image)[1].tobytes()


def is_overwrite_undetectable(cell, part):
    """Nothing can see an image that is overwritten while camera-capture is not running."""
    return part.scenario == "overwritten" and any(
        start - _DETECTION_TIMEOUT_S <= part.started_at <= end
        for start, end in cell.downtimes["camera-capture"]
    )


def find_unaccounted_parts(cell, parts):
    """Yield the parts whose images do not each have exactly one result, or one count in a gap."""
    result_counts, gap_counts = Counter(), Counter()
    query = "SELECT part, kind, body ->> 'count' FROM results WHERE part GLOB 'W*'"
    for name, kind, count in cell.query_rows(query):
        if kind == "gap":
            gap_counts[name] += count
        else:
            result_counts[name] += 1
    for part in parts:
        result_count, image_count = result_counts[part.name], len(part.true_ra_um)
        expected = [(image_count, 0)]
        if part.scenario == "overwritten":
            expected.append((image_count - 1, 1))
        if is_overwrite_undetectable(cell, part):
            expected.append((image_count - 1, 0))
        if (result_count, gap_counts[part.name]) not in expected:
            yield (
                f"{part.name} ({part.scenario}): {result_count} results, and "
                f"{gap_counts[part.name]} in gaps, of {image_count} images"
            )
