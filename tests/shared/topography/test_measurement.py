from unittest.mock import Mock

import numpy as np
import pytest
from scipy import fft
from scipy.ndimage import gaussian_filter

from burnish.topography import Topography, apply_gaussian_filter, measure_topography, remove_form

POSITIONS_UM = np.arange(9600) * 0.5
SINE_UM = np.sin(2 * np.pi * POSITIONS_UM / 100)


def test_roughness_is_separated_from_form_and_waviness():
    waviness_um = 3 * np.sin(2 * np.pi * POSITIONS_UM / 9000) + 0.02 * POSITIONS_UM
    result = measure_topography(Topography(SINE_UM + waviness_um, 0.5))
    assert (result.ra_um, result.rq_um, result.rz_um) == pytest.approx(
        (2 / np.pi, 0.5**0.5, 2), rel=2e-3
    )
    assert (result.cutoff_mm, result.short_cutoff_um, result.section_count) == (0.8, 2.5, 5)
    assert (result.start_mm, result.length_mm, result.warnings) == (0.4, 4, ())


def test_filter_matches_a_direct_convolution_around_holes():
    heights = np.random.default_rng(0).normal(size=(60, 90))
    heights[10:25, :30] = np.nan
    sigmas = 20 * np.sqrt(np.log(2) / 2) / np.pi / np.array([0.5, 1])
    weights = gaussian_filter(np.isfinite(heights) * 1.0, sigmas, truncate=8)
    expected = gaussian_filter(np.nan_to_num(heights), sigmas, truncate=8) / weights
    np.testing.assert_allclose(
        apply_gaussian_filter(heights, (0.5, 1), 0.02), expected + 0 * heights, atol=1e-10
    )


@pytest.mark.parametrize("shape", [(101, 211), (1009,)])
def test_sides_of_prime_length_are_filtered_exactly_at_fast_lengths(shape, monkeypatch):
    monkeypatch.setattr(fft, "dct", transform := Mock(wraps=fft.dct))
    heights = np.random.default_rng(0).normal(size=shape)
    sigma = 20 * np.sqrt(np.log(2) / 2) / np.pi
    expected = gaussian_filter(heights, sigma, truncate=9)
    np.testing.assert_allclose(apply_gaussian_filter(heights, 1, 0.02), expected, atol=1e-13)
    lengths = [call.args[0].shape[-1] for call in transform.call_args_list]
    assert len(lengths) == len(shape)
    assert lengths == [fft.next_fast_len(length, real=True) for length in lengths]


def test_form_is_fitted_to_the_measured_points():
    y, x = np.indices((30, 50))
    heights = np.where(x + y < 20, np.nan, 5 + x - 0.3 * x * y + 0.1 * y**2)
    assert np.nanmax(np.abs(remove_form(heights, 2))) < 1e-9


def test_standards_differ_for_a_hill_across_two_sections():
    heights_um = np.tile(np.r_[np.ones(10), -np.ones(10)], 25)
    heights_um[99:101] = 4, 5
    heights_um -= heights_um.mean()
    new, old = (
        measure_topography(Topography(heights_um, 1), cutoff_mm=0, form="none", standard=standard)
        for standard in ("iso21920", "iso4287")
    )
    assert old.rz_um - new.rz_um == pytest.approx(3 / 5)


def test_profile_parameters_of_a_map_are_taken_across_the_lay():
    topography = Topography(np.tile(SINE_UM[::10, None], 960), 5)
    result = measure_topography(topography, direction="across")
    assert (result.direction, result.line_count) == ("y", 64)
    assert result.ra_um == pytest.approx(2 / np.pi, rel=0.01)
    assert measure_topography(topography, direction="x").ra_um == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("period_um", "cutoff_mm"), [(100, 0.8), (1000, 2.5), (2000, 8)])
def test_default_cutoff_keeps_coarse_feed_marks(period_um, cutoff_mm):
    heights_um = 10 * np.sin(2 * np.pi * np.arange(0, 48_000, 2) / period_um)
    result = measure_topography(Topography(heights_um, 2))
    assert (result.cutoff_mm, result.ra_um) == (cutoff_mm, pytest.approx(20 / np.pi, rel=0.02))


@pytest.mark.parametrize("period_um", [1000, 2000, 3000])
def test_short_trace_of_coarse_feed_marks_needs_a_stated_cutoff(period_um):
    topography = Topography(10 * np.sin(2 * np.pi * POSITIONS_UM / period_um), 0.5)
    assert measure_topography(topography).reason_code == "trace_too_short"
    assert "the usual cut-off" in measure_topography(topography, cutoff_mm=0.8).warnings[0]


def test_curvature_is_reported():
    topography = Topography(SINE_UM + POSITIONS_UM**2 / 20_000, 0.5)
    assert "--form quadratic" in measure_topography(topography).warnings[0]
    assert not measure_topography(topography, form="quadratic").warnings


def test_short_gap_is_left_out():
    heights_um = np.where((POSITIONS_UM >= 2000) & (POSITIONS_UM < 2100), np.nan, SINE_UM)
    assert measure_topography(Topography(heights_um, 0.5)).ra_um == pytest.approx(
        2 / np.pi, rel=0.01
    )


@pytest.mark.parametrize(
    ("heights_um", "step_um", "reason_code"),
    [
        (SINE_UM[:2000], 0.5, "trace_too_short"),
        (np.tile(SINE_UM[:200], (200, 1)), 0.5, "trace_too_short"),
        (SINE_UM, 500, "implausible_scale"),
        (SINE_UM, 0.0005, "implausible_scale"),
        (SINE_UM * 1e-6, 0.5, "implausible_scale"),
        (SINE_UM * 1e3, 0.5, "implausible_scale"),
        (np.r_[SINE_UM, np.inf], 0.5, "implausible_scale"),
        (SINE_UM[:100], 100, "too_few_points"),
        (np.where(POSITIONS_UM < 1000, SINE_UM, 0), 0.5, "too_few_points"),
        (np.clip(SINE_UM + POSITIONS_UM / 1000, 1, 3), 0.5, "too_few_points"),
        (np.tile(SINE_UM[:50, None], 1000), 1, "trace_too_short"),
        (SINE_UM * np.nan, 0.5, "too_few_points"),
        (np.where(abs(POSITIONS_UM - 2400) < 300, np.nan, SINE_UM), 0.5, "too_few_points"),
    ],
)
def test_unusable_heights_are_refused(heights_um, step_um, reason_code):
    result = measure_topography(Topography(heights_um, step_um), cutoff_mm=0.8)
    assert (result.reason_code, result.ra_um, result.sa_um) == (reason_code, None, None)


def test_filtered_profile_is_not_filtered_again(data):
    path = data / "topography" / "mitutoyo-surftest.xlsx"
    assert measure_topography(path, cutoff_mm=2.5).ra_um == pytest.approx(3.308, abs=5e-4)
    assert measure_topography(path, cutoff_mm=0.8).reason_code == "already_filtered"
