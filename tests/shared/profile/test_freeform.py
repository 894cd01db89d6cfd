import numpy as np
import pytest

from burnish.profile.cleaning import clean_profile
from burnish.profile.settings import TubeSettings
from tools.testbed import profiles

FREE = TubeSettings(shape="none")
LINE = np.linspace(-20, 20, 800)
NOISE = np.random.default_rng(0).normal(0, 0.008, 800)


def test_freeform_retains_steps_and_corners():
    for seed in range(30):
        x, z, _, _ = profiles.generate_freeform(seed, outlier_fraction=0)
        assert clean_profile(x, z, FREE).surface_mask.all()
    groove = np.where(np.abs(LINE) < 5, -3, np.maximum(LINE - 10, 0))
    assert clean_profile(LINE, groove, FREE).surface_mask.all()
    assert clean_profile(LINE, (groove + NOISE).round(1), FREE).surface_mask.all()


@pytest.mark.accuracy
def test_freeform_removes_spikes_and_runs():
    outliers_removed, inliers_removed = [], []
    for seed in range(60):
        x, z, outlier, is_near_step = profiles.generate_freeform(seed)
        removed = ~clean_profile(x, z, FREE).surface_mask
        outliers_removed, inliers_removed = (
            [*outliers_removed, *removed[outlier & ~is_near_step]],
            [*inliers_removed, *removed[~outlier]],
        )
    assert np.mean(outliers_removed) > 0.99
    assert np.mean(inliers_removed) < 0.001


@pytest.mark.parametrize("seed", [38, 87])
def test_freeform_removes_run_beside_step(seed):
    x, z, outlier, _ = profiles.generate_freeform(seed)
    assert (clean_profile(x, z, FREE).surface_mask == ~outlier).all()


def test_longest_run_controls_rib_removal():
    rib = np.abs(LINE) < 0.5
    assert (clean_profile(LINE, rib + NOISE, FREE).surface_mask == ~rib).all()
    assert clean_profile(
        LINE, rib + NOISE, TubeSettings(shape="none", longest_run=5)
    ).surface_mask.all()
