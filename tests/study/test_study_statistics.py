import math

import numpy as np
import pytest
from pytest import approx

from qvkeras.reports import statistics
from qvkeras.reports.curves import average
from qvkeras.reports.statistics import Moments

# Student's sleep data, as in R, whose t.test gives t = -1.8608, df = 17.776, p = 0.07939.
SLEEP = (
    np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]),
    np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]),
)


def test_sigma_is_the_population_standard_deviation():
    assert Moments.of(np.array([2.0, 4, 4, 4, 5, 5, 7, 9])) == (8, 5, 2)


def test_welch_matches_r_on_the_sleep_data():
    assert statistics.welch(*map(Moments.of, SLEEP)) == approx(0.07939, abs=1e-5)


def test_welch_against_a_published_row_without_spread():
    # Ours is 1 and 3, so t = 2 with one degree of freedom, where t is Cauchy.
    p = statistics.welch(Moments(2, 2.0, 1.0), Moments(10, 0.0, 0.0))
    assert p == approx(1 - 2 * math.atan(2) / math.pi)


@pytest.mark.parametrize(("other", "p"), [(500.0, 1), (499.0, 0)])
def test_welch_without_any_spread(other, p):
    assert statistics.welch(Moments(5, 500.0, 0.0), Moments(5, other, 0.0)) == p


def test_holm_steps_down_and_never_reorders():
    assert statistics.holm([0.01, 0.04, 0.03, 0.005]) == approx([0.03, 0.06, 0.06, 0.02])
    assert statistics.holm([0.6, math.nan, 0.01, 0.7]) == approx(
        [1, math.nan, 0.03, 1], nan_ok=True
    )
    assert statistics.holm([]) == []


def test_brown_forsythe_is_an_anova_of_distances_from_the_median():
    # Distances 1, 0, 1 and 4, 0, 4 give F = 6 / (34 / 12), on 1 and 4 degrees of freedom.
    t = math.sqrt(72 / 34)
    expected = 1 - t * (t * t + 6) / (t * t + 4) ** 1.5  # Student's two tails at 4 degrees
    assert statistics.brown_forsythe(np.array([1.0, 2, 3]), np.array([6.0, 10, 14])) == approx(
        expected
    )
    assert statistics.brown_forsythe(np.ones(4), np.zeros(4)) == 1


def test_the_interquartile_mean_ignores_the_outer_quarters():
    assert statistics.iqm(np.array([-1000.0, 1, 2, 3, 4, 5, 6, 1000])) == 3.5


def test_the_bootstrap_interval_is_the_exact_one_on_three_values():
    # A resample is all 0 with chance 8/27 and all 3 with chance 1/27: both above 2.5%.
    assert statistics.iqm_interval(np.array([0.0, 0, 3])) == (0, 3)


def test_the_bootstrap_interval_has_the_asymptotic_width():
    # For normal data, the 25% trimmed mean has variance 1.195 / n.
    low, high = statistics.iqm_interval(np.random.default_rng(1).standard_normal(1000))
    assert high - low == approx(2 * 1.96 * math.sqrt(1.195 / 1000), rel=0.12)


def test_ties_count_as_half():
    a, b = np.array([1.0, 2, 3]), np.array([2.0, 0])
    assert statistics.probability_of_improvement(a, b) == 4.5 / 6
    assert statistics.probability_of_improvement(np.ones(3), np.ones(3)) == 0.5
    assert statistics.percentile(500, np.array([100.0, 200, 500, 500])) == 75


def test_one_seed_gives_no_test():
    one = np.array([1.0])
    assert math.isnan(statistics.welch(Moments.of(one), Moments.of(SLEEP[0])))
    assert math.isnan(statistics.brown_forsythe(one, SLEEP[0]))
    assert np.isnan(statistics.iqm_interval(one)).all()


def test_a_band_is_students_interval():
    x = np.array([1.0, 2])
    curve = average([(x, np.full(2, value)) for value in SLEEP[0]])
    assert curve.mean == approx([0.75, 0.75])
    assert (curve.low[0], curve.high[0]) == approx((-0.5298, 2.0298), abs=1e-4)


def test_a_curve_ends_where_half_of_the_seeds_do():
    curve = average([(np.arange(1.0, n + 1), np.full(n, float(n))) for n in (2, 4, 8)])
    assert curve.x[-1] == 4
    assert (curve.mean[0], curve.mean[-1]) == approx((14 / 3, 6))


def test_a_long_curve_averages_its_points_instead_of_skipping_them():
    x = np.arange(100_000.0)
    assert average([(x, x % 2)]).mean == approx(0.5, abs=0.01)
