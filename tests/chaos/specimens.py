"""Parts far from the limits, so that the intervals' 10% miss rate cannot explain a false pass."""

import itertools

from burnish.sim.scenes import open_scene
from burnish.sim.world import World

# A part whose true value lies in this range is skipped.
AMBIGUOUS_RANGES = {"ra_um": (1.3, 5.5), "worst_ovality": (0.04, 0.11)}


def generate_clear_parts(cell, camera_name, quantity):
    """Yield part names and their true `quantity`, which the simulator derives from the name."""
    scene = open_scene(World(), cell, cell.cameras[camera_name])
    low, high = AMBIGUOUS_RANGES[quantity]
    for number in itertools.count():
        part = f"{camera_name}-{number}"
        if not low < (value := scene.render_frame(part)[1][quantity]) < high:
            yield part, value
