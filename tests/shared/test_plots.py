import pytest
from matplotlib.figure import Figure

from burnish.plots import create_plot_grid


@pytest.mark.parametrize(
    ("panel_count", "size_inches", "last_position"),
    [(1, [6, 4], (1, 1, 0)), (3, [12, 4], (1, 3, 2)), (4, [12, 6], (2, 3, 3))],
)
def test_plot_grid_wraps_at_max_columns(panel_count, size_inches, last_position):
    axes = create_plot_grid(figure := Figure(), panel_count, 3, (4, 3))
    assert figure.axes == axes and len(axes) == panel_count
    assert figure.get_size_inches().tolist() == size_inches
    assert axes[-1].get_subplotspec().get_geometry()[:3] == last_position
