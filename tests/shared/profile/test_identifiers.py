"""The paper's outlier identifiers and its algebraic fit."""

import numpy as np
import pytest

from burnish.profile import identifiers
from burnish.profile.cleaning import clean_profile, fit_algebraic_ellipse
from burnish.profile.settings import TubeSettings
from burnish.sim.tube import scan


def test_moving_identifiers_match_definitions():
    z = scan(1, points=200, max_run_length=2).z_mm
    windows = [z[max(index - 12, 0) : index + 13] for index in range(len(z))]
    by_mean = [abs(v - w.mean()) > 3 * w.std(ddof=1) for v, w in zip(z, windows, strict=True)]
    by_median = [
        abs(v - np.median(w)) > 3 * 1.4826 * np.median(np.abs(w - np.median(w)))
        for v, w in zip(z, windows, strict=True)
    ]
    assert any(by_mean)
    assert identifiers.find_moving_mean_outliers(z, z).tolist() == by_mean
    assert identifiers.find_hampel_outliers(z, z).tolist() == by_median


@pytest.mark.parametrize("method", identifiers.IDENTIFIERS)
def test_paper_method_removes_spike_and_improves_fit(method):
    tube = scan(2, outlier_fraction=0)
    tube.z_mm[600] += 3
    section = clean_profile(tube.x_mm, tube.z_mm, TubeSettings(method=method))
    before = fit_algebraic_ellipse(tube.x_mm, tube.z_mm)
    after = fit_algebraic_ellipse(tube.x_mm[section.surface_mask], tube.z_mm[section.surface_mask])
    assert 600 in section.outliers
    assert after.ellipse == pytest.approx(section.measurement.ellipse)
    assert after.ellipse.minor_mm == pytest.approx(tube.ellipse.minor_mm, abs=0.03)
    assert after.sse < before.sse / 10


def test_poor_paper_fit_gives_measure():
    tubes = [scan(seed, ellipticity=0, outlier_mm=(1.5, 2)) for seed in range(20)]
    limit = TubeSettings(method="rlwr-3sigma", max_ellipticity=0.08)
    verdicts = {clean_profile(tube.x_mm, tube.z_mm, limit).verdict for tube in tubes}
    assert verdicts - {"refused"} == {"measure"}
