"""Draws the calibration mark at true size."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Annulus

from burnish.cleaning.calibration_mark import INNER_RATIO
from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically

CREATOR = "Burnish calibration mark"
MAX_DIAMETER_MM = 60

_PAGE_MM = 210, 297
_MM_PER_INCH = 25.4


def write_mark(path: Path, diameter_mm: float) -> None:
    """Write an A4 page to `path`, whose suffix is `.pdf` or `.png`. Only a mark is replaced."""
    if not 1 <= diameter_mm <= MAX_DIAMETER_MM:
        raise BurnishError(f"the diameter is {diameter_mm:g} mm, outside 1 to {MAX_DIAMETER_MM}.")
    if path.is_file() and path.stat().st_size and CREATOR.encode() not in path.read_bytes():
        raise BurnishError(f"{path}: this file exists and is not a mark. Give a new name.")
    width_mm, height_mm = _PAGE_MM
    figure = Figure(figsize=(width_mm / _MM_PER_INCH, height_mm / _MM_PER_INCH), dpi=300)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width_mm), ylim=(height_mm, 0))
    axes.set_axis_off()
    radius_mm, centre_mm = diameter_mm / 2, (width_mm / 2, height_mm / 2)
    ring = Annulus(centre_mm, radius_mm, (1 - INNER_RATIO) * radius_mm, color="black", linewidth=0)
    axes.add_artist(ring)
    instructions = (
        f"{CREATOR}, {diameter_mm:g} mm. The print's scale need not be exact.\n"
        "Fix the page flat, at the height of a part's surface, "
        "with the guide beam in the ring's centre."
    )
    axes.text(15, height_mm - 25, instructions, va="top", size=9)
    with write_atomically(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), metadata={"Creator": CREATOR})
