import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from burnish.errors import BurnishError
from burnish.profile.cleaning import clean_profile, clean_profiles
from burnish.profile.section import Ellipse
from burnish.profile.settings import TubeSettings
from burnish.sim.tube import compute_upper_surface, scan
from tools.testbed import profiles

CIRCLE, FREE = TubeSettings(shape="circle"), TubeSettings(shape="none")
LINE = np.linspace(-20, 20, 800)
NOISE = np.random.default_rng(0).normal(0, 0.008, 800)


@pytest.mark.accuracy
@pytest.mark.parametrize(
    "options",
    [{}, {"tube_share": 0.25}, {"diameter_mm": 200}, {"outlier_fraction": 0.25}, {"points": 4000}],
)
def test_simulated_tube_accuracy(options):
    score = profiles.score_tubes(scan(seed, **options) for seed in range(100))
    assert score.outliers_removed >= 0.995
    assert score.inliers_removed <= 0.001
    assert score.diameter_error_mm <= 0.02
    assert not score.refused


@pytest.mark.accuracy
@pytest.mark.parametrize(
    "options", [{}, {"arc_deg": 90}, {"drift_mm": 0.02}, {"ellipticity": 0}, {"points": 100}]
)
def test_interval_coverage(options):
    scans = (scan(seed, max_run_length=3, **options) for seed in range(200))
    assert profiles.score_tubes(scans).coverage.min() >= 0.86


@pytest.mark.accuracy
def test_intervals_widen_on_short_arcs_and_with_drift():
    def measure_width(**options):
        tubes = [scan(seed, **options) for seed in range(20)]
        return np.median(
            [np.ptp(clean_profile(t.x_mm, t.z_mm).measurement.minor_mm) for t in tubes]
        )

    assert measure_width() < 0.05
    assert measure_width(arc_deg=90) > 5 * measure_width()
    assert measure_width(drift_mm=0.008) > 5 * measure_width(noise_mm=0.0113)


@pytest.mark.accuracy
def test_real_sphere_accuracy(data):
    score = profiles.score_spheres(sorted((data / "profile" / "sphere").glob("*.csv")))
    assert score.label_accuracy >= 0.992
    assert score.radius_error_mm <= 0.010
    assert score.failed == 0
    assert score.round_coverage >= 0.85


@pytest.mark.parametrize(("name", "radius"), [("ball-7", 10.7), ("ball-9", 9.7)])
def test_sphere_is_found_among_scattered_outliers(data, name, radius):
    x, z = profiles.read_columns(data / "profile" / "noisy-sphere" / f"{name}.csv")
    assert clean_profile(x, z, CIRCLE).to_fields()["major_mm"] / 2 == pytest.approx(radius, abs=0.1)


@pytest.mark.accuracy
def test_real_fixtures_are_refused_as_tubes_and_retained_as_freeform(data):
    surface_fractions = []
    for path in sorted((data / "profile" / "sphere").glob("*.csv")):
        x, z, label = profiles.read_columns(path, header=0)
        below = z < z[label == 1].min() - 20
        assert clean_profile(x[below], z[below]).refused
        surface_fractions.append(clean_profile(x, z, FREE).surface_mask.mean())
    assert np.mean(surface_fractions) > 0.95


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(0, 999), st.sampled_from([1e-3, 1, 1e3]), st.sampled_from([-1, 1]), st.booleans()
)
def test_invariance_to_order_sign_scale_and_origin(seed, scale, sign, shuffled):
    tube = scan(seed, tube_share=0.5, max_run_length=10, outlier_mm=(0.3, 2))
    order = np.random.default_rng(seed).permutation(1280) if shuffled else np.arange(1280)[::-1]
    section = clean_profile(
        scale * (tube.x_mm[order] + 500), sign * scale * (tube.z_mm[order] - 900)
    )
    assert section.to_fields()["minor_mm"] / scale == pytest.approx(tube.ellipse.minor_mm, abs=0.06)
    assert (section.surface_mask != tube.on_tube[order]).sum() <= 16


def test_repeated_x_and_missing_points_are_accepted():
    tube = scan(5, outlier_mm=(0.5, 2))
    x, z = np.repeat(tube.x_mm, 2), np.repeat(tube.z_mm, 2)
    z[7], x[9], z[11] = np.nan, np.inf, 1e30
    section = clean_profile(x, z)
    assert {7, 9, 11} <= set(section.outliers)
    assert section.to_fields()["major_mm"] == pytest.approx(tube.ellipse.major_mm, abs=0.02)


def test_closed_contour_is_measured():
    x, z = Ellipse(3, 4, 20, 18, 30).sample_outline(800)
    fields = clean_profile(x + NOISE[::-1], z + NOISE).to_fields()
    assert (fields["major_mm"], fields["minor_mm"]) == pytest.approx((20, 18), abs=0.005)
    assert fields["arc_deg"] > 350


@pytest.mark.accuracy
@pytest.mark.parametrize(("arc_deg", "points"), [(180, 1280), (270, 1280), (360, 1280), (360, 150)])
def test_accuracy_with_isotropic_noise(arc_deg, points):
    score = profiles.score_tubes(
        profiles.generate_contour(seed, arc_deg, points) for seed in range(60)
    )
    assert score.outliers_removed >= 0.995
    assert score.inliers_removed <= 0.001
    assert score.diameter_error_mm <= 0.02
    assert not score.refused


def test_isolated_point_beyond_short_arc_is_rejected():
    angle = np.radians([*np.linspace(50, 130, 40), 160])
    radius = 10 + NOISE[:41] + 0.03 * (angle > 2.5)
    assert clean_profile(radius * np.cos(angle), radius * np.sin(angle)).outliers == [40]


@pytest.mark.accuracy
def test_deformed_sections_never_pass():
    assert profiles.count_deformed_passes(range(20)) == (0, 160)


@pytest.mark.parametrize("form", ["dent", "bulge"])
def test_closed_contour_ovality_includes_form(form):
    x, z = profiles.generate_deformed_tube(0, form, 360)
    fields = clean_profile(x, z, TubeSettings(nominal_mm=20)).to_fields()
    depth = np.abs(np.hypot(x, z) - 10).max()
    assert fields[f"{form}_mm"] == pytest.approx(depth, abs=0.05)
    assert clean_profile(x, z).surface_mask[z < 0].mean() > 0.99
    assert fields["ovality_low"] < depth / 20 < fields["ovality_high"] + 0.002


@pytest.mark.parametrize("table_mm", [0.5, 3, 6])
def test_adjoining_table_is_not_a_bulge(table_mm):
    z = np.fmax(compute_upper_surface(Ellipse(0, 0, 20, 20, 0), LINE), table_mm) + NOISE
    fields = clean_profile(LINE, z, TubeSettings(max_ovality=0.02)).to_fields()
    assert (fields["bulge_mm"], fields["verdict"]) == (0, "pass")


def test_nominal_diameter_selects_tube():
    tubes = Ellipse(-10, 0, 18, 18, 0), Ellipse(10, 0, 8, 8, 0)
    z = (
        np.nan_to_num(np.fmax(*(compute_upper_surface(tube, LINE, 150) for tube in tubes)), nan=-9)
        + NOISE
    )
    for nominal in (18, 8):
        fields = clean_profile(LINE, z, TubeSettings(nominal_mm=nominal)).to_fields()
        assert fields["major_mm"] == pytest.approx(nominal, abs=0.05)
    assert "about 40 mm" in clean_profile(LINE, z, TubeSettings(nominal_mm=40)).refused


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [
        ({}, "measure"),
        ({"max_ovality": 0.11}, "pass"),
        ({"max_ovality": 0.1}, "measure"),
        ({"max_ovality": 0.09}, "fail"),
        ({"max_ovality": 0.11, "max_ellipticity": 0.09}, "fail"),
        ({"tolerance_mm": 1.1}, "pass"),
        ({"tolerance_mm": 0.9}, "fail"),
    ],
)
def test_verdicts(limits, verdict):
    z = compute_upper_surface(Ellipse(0, 0, 21, 19, 0), LINE, 150) + NOISE
    section = clean_profile(LINE, z, TubeSettings(nominal_mm=20, **limits))
    assert section.verdict == verdict
    assert section.to_fields()["ovality"] == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize("depth", [0.3, 0.6, 1.0, 1.5])
def test_flattened_tube_does_not_pass(depth):
    x = np.linspace(-7.7, 7.7, 800)
    z = np.minimum(np.sqrt(64 - x**2), 8 - depth) + NOISE
    section = clean_profile(x, z, TubeSettings(nominal_mm=16, max_ovality=0.9 * depth / 16))
    assert section.verdict != "pass"
    if depth < 1:
        assert section.measurement.dent_mm == pytest.approx(depth, abs=0.05)


@pytest.mark.parametrize("method", ["auto", "rlwr-3sigma"])
@pytest.mark.parametrize(
    ("x", "z", "reason"),
    [
        ([], [], "empty"),
        (LINE, LINE * np.nan, "invalid"),
        ([0, 1, 2, 3], [0, 1, 1, 0], "Too few"),
        (LINE, 0.3 * LINE, "collinear"),
        (LINE, 0.3 * LINE + NOISE, "collinear"),
        (0 * LINE, LINE, "collinear"),
        (0 * LINE, 0 * LINE, "collinear"),
        (LINE / 7, np.sqrt(64 - (LINE / 7) ** 2) + NOISE / 8, "too short"),
    ],
)
def test_degenerate_profile_is_refused(x, z, reason, method):
    section = clean_profile(x, z, TubeSettings(method=method, max_ellipticity=0.08))
    assert reason in section.refused
    assert section.verdict == "refused"
    assert section.to_fields()["major_mm"] is None


@pytest.mark.parametrize(
    "z", [np.abs(LINE), 2.0 * (LINE > 3), np.random.default_rng(1).uniform(-20, 20, 800)]
)
def test_non_elliptical_profile_is_refused(z):
    assert clean_profile(LINE, z + NOISE).refused
    assert clean_profile(LINE, z + NOISE, CIRCLE).refused


def test_batch_matches_single_profiles():
    first, second = ((tube.x_mm, tube.z_mm) for tube in (scan(1), scan(2, points=300)))
    incomplete = first[0][::-1].copy(), np.where(np.arange(1280) % 9, first[1][::-1], np.nan)
    batch = [(LINE, LINE * np.nan), first, (LINE, 0.3 * LINE), incomplete, second]
    settings = TubeSettings(max_ellipticity=0.5)
    sections = clean_profiles(batch, settings)
    assert [bool(section.refused) for section in sections] == [True, False, True, False, False]
    for profile, section in zip(batch, sections, strict=True):
        expected = clean_profile(*profile, settings)
        assert (section.to_fields(), section.outliers) == (expected.to_fields(), expected.outliers)


def test_length_mismatch_raises():
    with pytest.raises(BurnishError, match="equally long"):
        clean_profile([1, 2], [1])


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    arrays(
        float, st.tuples(st.just(2), st.integers(0, 60)), elements=st.floats() | st.integers(-5, 5)
    ),
    st.sampled_from(["ellipse", "circle", "none"]),
    st.sampled_from(["auto", "hampel", "moving-mean", "rlwr-3sigma", "rlwr-median"]),
)
# These warnings depend on which tests ran earlier.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning", "ignore:.*register_random")
def test_arbitrary_input_gives_serialisable_result(points, shape, method):
    section = clean_profile(*points, TubeSettings(shape=shape, method=method))
    assert json.dumps(section.to_fields(), allow_nan=False)
    assert not section.surface_mask[~np.isfinite(points).all(axis=0)].any()
