"""The simulated scanner's pin images and calibration, computed once per process."""

from functools import cache

from burnish.profile.calibration import calibrate_scanner
from burnish.sim.stripe import Scanner


@cache
def render_pin_views():
    return Scanner().render_pin_views(16, seed=0)


@cache
def fit_calibration():
    return calibrate_scanner(render_pin_views(), 16)[0]
