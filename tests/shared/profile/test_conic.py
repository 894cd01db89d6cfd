import pytest

from burnish.profile.cleaning import fit_algebraic_ellipse
from burnish.profile.section import Ellipse
from tools.testbed import profiles


def test_circle_fit_matches_nist(data):
    errors = profiles.compute_nist_errors(data)
    assert len(errors) == 30
    assert max(errors) < 1e-7


def test_ellipse_fit_matches_gander(data):
    assert profiles.compute_gander_error(data) < 1e-4


def test_ellipse_conversions():
    ellipse = Ellipse(1, 2, 15.8586, 15.8586 * (1 - 0.2611), 25)
    assert ellipse.eccentricity == pytest.approx(0.6739, abs=1e-4)
    assert Ellipse.from_conic(ellipse.to_conic()) == pytest.approx(ellipse)
    assert fit_algebraic_ellipse(*ellipse.sample_outline()).ellipse == pytest.approx(ellipse)
