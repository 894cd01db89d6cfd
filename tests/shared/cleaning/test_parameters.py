import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from burnish.cleaning.parameters import ParameterBounds, PassParameters
from burnish.config.machine import LaserSettings


def build_range_strategy(low, high):
    return st.tuples(*[st.floats(low, high)] * 2).map(lambda ends: tuple(sorted(ends)))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(build_range_strategy(0.1, 20), build_range_strategy(1, 500), st.integers(5, 500))
def test_bounds_respect_laser_limits(energy, frequency, power):
    assume(energy[0] * frequency[0] <= power)
    laser = LaserSettings(port="x", energy_mj=energy, frequency_khz=frequency, max_power_w=power)
    window = ParameterBounds(energy, frequency, laser.pulse_ns, (40, 200), (0.3, 1), power)
    for row in window.interpolate_parameters(
        np.random.default_rng(0).uniform(-0.2, 1.2, (50, 5)).clip(0, 1)
    ):
        laser.check_beam(PassParameters(*row).beam)
