"""Figure creation and layout for every `--plot` option."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically

LEGEND_BELOW = {"loc": "outside lower center", "ncols": 4, "frameon": False}
_STYLE = {
    "text.parse_math": False,  # Render `$` in user labels literally.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


@contextmanager
def create_figure(path: Path, size_inches: tuple[float, float] = (9, 5)) -> Iterator[Figure]:
    """Yield a figure, and save it atomically as a PNG. Only an earlier plot is overwritten."""
    # `--plot *.png` can expand to an input image. Matplotlib's PNG metadata names Matplotlib.
    if path.is_file() and path.stat().st_size and b"Matplotlib" not in path.read_bytes()[:200]:
        raise BurnishError(f"{path} is not an earlier plot, so it is kept. Give a new name.")
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type, unused-ignore]
        figure = Figure(figsize=size_inches, dpi=120, layout="constrained")
        yield figure
        with write_atomically(path) as file:
            figure.savefig(file, format="png")


def create_plot_grid(
    figure: Figure, panel_count: int, max_columns: int, panel_inches: tuple[float, float]
) -> list[Axes]:
    """Resize `figure` to a grid, and return `panel_count` new axes in row-major order.

    `panel_inches` is one panel's width and height. The figure is at least 6 by 4 inches, so that
    a single panel has space for its title.
    """
    column_count = min(panel_count, max_columns)
    row_count = math.ceil(panel_count / column_count)
    width, height = panel_inches
    figure.set_size_inches(max(column_count * width, 6), max(row_count * height, 4))
    return [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]
