"""A displayed interval has the verdict of the exact one."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.messages.profile import SectionMeasured
from burnish.rounding import format_distance, format_exact, format_numbers
from burnish.verdict import evaluate_interval

OFFSETS = st.builds(
    lambda mantissa, exponent: mantissa * 10.0**exponent, st.integers(-99, 99), st.integers(-12, -1)
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([0.05, 1.6, 25.4, 12345.6]), OFFSETS, OFFSETS, st.sampled_from("gf"))
def test_displayed_bounds_keep_their_side_of_the_limit(limit, first, second, notation):
    bounds = sorted([limit * (1 + first), limit * (1 + second)])
    shown = list(map(float, format_numbers(bounds, [limit], 2, notation)))
    shown_limit = float(format_exact(limit))
    for side in "minimum", "maximum":
        expected = evaluate_interval(*bounds, **{side: limit})
        assert evaluate_interval(*shown, **{side: shown_limit}) == expected
    assert [bound == shown_limit for bound in shown] == [bound == limit for bound in bounds]


def test_distance_does_not_touch_its_tolerance():
    assert format_distance(1.1004, 0.1, 1) == "1.1004 ± 0.1000"


def test_status_summary_does_not_touch_the_limit(recording):
    recording.add_image(2.2504)
    assert recording.get_status().summary == "Ra 2.2504 µm (2.0004 to 2.5004)"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"max_ovality": 0.02}, r"ovality 2\.500 % \(2\.004 to 3\.000\) is outside .* at most 2 %"),
        ({"tolerance_mm": 0.2}, r"major diameter 20\.300 mm .* is outside .* 19\.8 to 20\.2 mm"),
        (
            {"tolerance_mm": 0.5, "min_diameter_low_mm": 19.0, "min_diameter_high_mm": 19.2},
            r"minor diameter 19\.100 mm .* is outside .* 19\.5 to 20\.5 mm",
        ),
    ],
)
def test_section_summary_names_only_the_failed_limit(fields, expected):
    section = SectionMeasured(
        **{"major_mm": 20.3, "major_low_mm": 20.25, "major_high_mm": 20.35, "nominal_mm": 20},
        **{"minor_mm": 19.8, "minor_low_mm": 19.75, "minor_high_mm": 19.85},
        **{"ovality": 0.025, "ovality_low": 0.02004, "ovality_high": 0.03},
        **{"ellipticity": 0.025, "ellipticity_low": 0.02, "ellipticity_high": 0.03},
        **fields,
        verdict="fail",
    )
    summary = section.format_summary()
    assert re.fullmatch(expected, summary) and ";" not in summary
