"""The statistics against published results, independent libraries and simulation."""

import csv

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from burnish import quality
from burnish.errors import BurnishError
from burnish.quality.control import RANGE_CONSTANTS

UNIT_LIMITS = quality.ControlLimits(0, -3, 3, 1, 1.128, 0, 3.686, 1, 25)


def generate_study(seed, part_count=8, operator_count=3, trial_count=3):
    generator = np.random.default_rng(seed)
    parts, operators, _ = np.indices((part_count, operator_count, trial_count)).reshape(3, -1)
    values = (
        generator.normal(50, 2, part_count)[parts]
        + generator.normal(0, 1, operator_count)[operators]
        + generator.normal(0, 0.6, (part_count, operator_count))[parts, operators]
        + generator.normal(0, 0.2, len(parts))
    )
    order = generator.permutation(len(values))
    return values[order], parts[order].tolist(), operators[order].tolist()


def compute_peer_anova(formula, **columns):
    from pandas import DataFrame
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    return anova_lm(ols(formula, DataFrame(columns)).fit())


@pytest.mark.parametrize("shape", [(10, 3, 3), (5, 2, 2), (7, 4, 5)])
def test_anova_with_interaction_matches_statsmodels(shape):
    values, parts, operators = generate_study(sum(shape), *shape)
    peer = compute_peer_anova("y ~ C(p) * C(o)", y=values, p=parts, o=operators)
    study = quality.compute_gauge_rr(values, parts, operators)
    assert study.interaction_pooled is False
    assert [row.sum_of_squares for row in study.anova] == approx(list(peer.sum_sq), rel=1e-9)
    assert study.anova[2].p_value == approx(peer["PR(>F)"].iloc[2])
    part, operator, interaction, error = peer.mean_sq
    part_count, operator_count, trial_count = shape
    assert study.part_std**2 == approx((part - interaction) / (operator_count * trial_count))
    assert study.grr_std**2 == approx(
        error
        + (interaction - error) / trial_count
        + max(operator - interaction, 0) / (part_count * trial_count)
    )


def test_unbalanced_one_way_anova_matches_statsmodels():
    values, parts, _ = (column[5:] for column in generate_study(1))
    study = quality.compute_gauge_rr(values, parts)
    peer = compute_peer_anova("y ~ C(p)", y=values, p=parts)
    assert [row.mean_square for row in study.anova] == approx(list(peer.mean_sq))
    assert study.reproducibility_std is None
    assert quality.compute_gauge_rr(values, parts, ["A"] * len(parts)) == study


def test_gauge_rr_is_invariant_to_offset_and_scale():
    values, *labels = generate_study(2)
    expected = quality.compute_gauge_rr(values, *labels).grr_percent
    for transformed in values + 1e8, values * 1e-9:
        assert quality.compute_gauge_rr(transformed, *labels).grr_percent == approx(expected)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([column[1:] for column in generate_study(0)], "unbalanced_study"),
        (generate_study(0, part_count=2), "too_few_points"),
        (generate_study(0, trial_count=1), "too_few_points"),
        (([0.1, 0.1, 0.1, 0.7, 0.7, 0.7, 3, 3, 3], "aaabbbccc"), "no_variation"),
        (([1, 2, np.nan, 4, 5, 6], "aabbcc"), "invalid_input"),
        (([1, 2, 3], "aabbcc"), "invalid_input"),
    ],
)
def test_invalid_study_is_refused(arguments, code):
    with pytest.raises(BurnishError) as error:
        quality.compute_gauge_rr(*arguments)
    assert error.value.code == code


def test_linearity_matches_scipy():
    references = np.repeat([2.0, 4, 6, 8, 10], 6)
    biases = 0.7 - 0.13 * references + np.random.default_rng(0).normal(0, 0.2, 30)
    line = quality.compute_linearity(references + biases, references)
    peer, mean_test = stats.linregress(references, biases), stats.ttest_1samp(biases, 0)
    assert (line.slope, line.intercept) == approx((peer.slope, peer.intercept))
    assert (line.slope_p_value, line.bias_p_value) == approx((peer.pvalue, mean_test.pvalue))
    assert (line.bias_low, line.bias_high) == approx(tuple(mean_test.confidence_interval(0.9)))
    assert quality.compute_linearity(references + biases, references, references).sample_count == 5


def test_nist_capability_example():
    values = 16 + 2 * stats.zscore(np.random.default_rng(0).normal(size=50), ddof=1)
    capability = quality.compute_capability(values, 8, 20)
    assert (capability.pp, capability.ppk) == approx((1, 2 / 3))
    lower_only = quality.compute_capability(values, 8)
    assert (lower_only.pp, lower_only.cp, lower_only.ppk) == (None, None, approx(4 / 3))


@pytest.mark.parametrize("subgroup_size", [1, 5])
def test_capability_intervals_have_nominal_coverage(subgroup_size):
    samples = np.random.default_rng(subgroup_size).normal(size=(600, 60))
    options = {"subgroup_size": subgroup_size, "distribution": "normal"}
    results = [vars(quality.compute_capability(values, -6, 3, **options)) for values in samples]
    for name, truth in {"cp": 1.5, "cpk": 1, "pp": 1.5, "ppk": 1}.items():
        is_covered = [row[f"{name}_low"] < truth < row[f"{name}_high"] for row in results]
        assert np.mean(is_covered) == approx(0.9, abs=0.04), name


def test_skewed_values_do_not_overstate_capability():
    values, maximum = np.random.default_rng(0).lognormal(0, 0.4, 100_000), np.exp(3 * 0.4)
    capability = quality.compute_capability(values, maximum=maximum)
    assert (capability.distribution, capability.fit_rejected) == ("lognormal", False)
    assert (capability.ppk, capability.ppk_percentile) == approx((1, 1), abs=0.05)
    as_normal = quality.compute_capability(values, maximum=maximum, distribution="normal")
    assert as_normal.ppk > 1.5 and as_normal.fit_rejected
    chart = quality.compute_control_chart(
        values, quality.compute_control_limits(values, logarithmic=True)
    )
    assert len(chart.violations[1]) < 0.005 * len(values)


def test_range_constants_match_numerical_integration():
    x, step = np.linspace(-6, 6, 301, retstep=True)
    low, high = np.meshgrid(stats.norm.cdf(x), stats.norm.cdf(x), indexing="ij")
    weights = np.triu(np.ones_like(low)) - np.eye(len(x)) / 2
    for n, constants in RANGE_CONSTANTS.items():
        d2 = step * np.sum(1 - high[0] ** n - (1 - high[0]) ** n)
        square = 2 * step**2 * np.sum(weights * (1 - high**n - (1 - low) ** n + (high - low) ** n))
        assert constants == approx((d2, np.sqrt(square - d2**2)), abs=6e-4), n


@pytest.mark.parametrize(
    ("rule", "pattern"),
    [
        (1, [0, 3.1]),
        (2, [0.5] * 9),
        (3, [-1, -0.5, 0, 0.5, 1, 1.5]),
        (4, [0.5, -0.5] * 7),
        (5, [2.5, 0, 2.5]),
        (6, [1.5, 1.5, 0, 1.5, 1.5]),
        (7, [0.5] * 15),
        (8, [1.5, -1.5] * 4),
    ],
)
def test_rule_marks_the_point_that_completes_its_pattern(rule, pattern):
    for sign in 1, -1:
        chart = quality.compute_control_chart(sign * np.array(pattern), UNIT_LIMITS, [rule])
        assert chart.violations == {rule: [len(pattern) - 1]}


def test_jcgm_106_examples(data):
    with (data / "quality/jcgm106-conformance.csv").open() as file:
        for row in csv.DictReader(file):
            numbers = (
                float(row[name]) if row[name] else None for name in ("value", "u", "lower", "upper")
            )
            probability = quality.compute_conformance_probability(*numbers)
            assert probability == approx(float(row["probability"]), abs=1e-6)
    risks = quality.compute_decision_risks(1500, 0.12, 0.04, (1499.8, 1500.2), (1499.82, 1500.18))
    assert risks == approx((0.90442, 0.00988, 0.06903), abs=1e-5)


def test_coarse_resolution_does_not_hide_repeatability():
    study = quality.compute_type1_study([1.5] * 49 + [2], 1.5, tolerance=4)
    assert not study.capable and "resolution" in study.notes[0]
    values = np.repeat(np.arange(10) / 2, 9)
    values[0] = 0.5
    for operators in None, [0, 1, 2] * 30:
        study = quality.compute_gauge_rr(values, np.repeat(range(10), 9), operators, tolerance=2)
        assert study.repeatability_std == approx(0.5 / 12**0.5)
        assert study.rating == "unacceptable"


def test_gauge_that_resolves_no_part_is_not_acceptable():
    values = np.random.default_rng(0).normal(1, 0.001, 30)
    study = quality.compute_gauge_rr(values, np.repeat(range(10), 3), tolerance=2)
    assert (study.ndc, study.rating) == (0, "conditional")


@pytest.mark.parametrize(("limit", "probability"), [("minimum", 0.00135), ("maximum", 0.99865)])
def test_process_that_fits_no_distribution_is_not_overstated(limit, probability):
    process = stats.weibull_min(1.5)  # Each limit gives a true Ppk of 1.
    values = process.ppf((np.random.default_rng(0).permutation(300) + 0.5) / 300)
    capability = quality.compute_capability(values, **{limit: process.ppf(probability)})
    assert capability.fit_rejected and capability.ppk < 1


@pytest.mark.parametrize("count", [300, 5000])
@pytest.mark.parametrize("process", [stats.t(3), stats.t(5), stats.laplace()])
def test_heavy_tails_do_not_overstate_capability(process, count):
    limit = process.isf(0.00135)  # The true Ppk is 1, and normal theory gives 1.4 or more.
    samples = process.rvs((20, count), random_state=0)
    results = [quality.compute_capability(values, -limit, limit) for values in samples]
    assert 0.7 < np.median([result.ppk for result in results]) < 1.15
    assert np.mean([result.ppk_low > 1 for result in results]) <= 0.15


def test_normal_process_is_rarely_given_a_tail_factor():
    samples = np.random.default_rng(0).normal(size=(100, 125))
    factors = [quality.compute_capability(values, -4, 4).tail_factor for values in samples]
    assert factors.count(1) >= 92


def test_tied_values_do_not_hide_outliers():
    values = np.random.default_rng(0).permutation([1.0] * 97 + [1.1, 0.9, 2.0])
    assert quality.compute_capability(values, maximum=1.9).ppk < 1
