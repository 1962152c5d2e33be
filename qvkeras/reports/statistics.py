"""Statistics over seeds. Each gives NaN where the sample is too small for it."""

import math
import warnings
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats

LEVEL = 0.05
RESAMPLES = 2000


class Moments(NamedTuple):
    """`sd` is the population standard deviation, as the thesis gives it."""

    n: int
    mean: float
    sd: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        if not values.size:
            return cls(0, math.nan, math.nan)
        return cls(values.size, float(values.mean()), float(values.std()))

    @property
    def se(self) -> float:
        """The standard error of the mean."""
        return self.sd / math.sqrt(self.n - 1) if self.n > 1 else math.nan

    @property
    def sample_sd(self) -> float:
        return self.sd * math.sqrt(self.n / (self.n - 1))


def iqm(values: np.ndarray) -> float:
    """The interquartile mean: of what is left without the lowest and highest quarter."""
    return float(stats.trim_mean(values, 0.25)) if values.size else math.nan


def iqm_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% percentile bootstrap interval. The same values always give the same one."""
    if values.size < 2:
        return math.nan, math.nan
    interval = stats.bootstrap(
        (np.sort(values),),
        lambda sample, axis: stats.trim_mean(sample, 0.25, axis=axis),
        n_resamples=RESAMPLES,
        batch=500,
        confidence_level=1 - LEVEL,
        method="percentile",
        rng=0,
    ).confidence_interval
    return float(interval.low), float(interval.high)


def iqm_bounds(values: np.ndarray) -> tuple[float, float]:
    """The bootstrap interval, widened to Tukey and McLaughlin's, which holds with few seeds."""
    if values.size < 2:
        return math.nan, math.nan
    ordered, cut = np.sort(values), values.size // 4
    kept = values.size - 2 * cut
    squares = ordered.clip(ordered[cut], ordered[-1 - cut]).var() * values.size
    half = float(half_interval(np.sqrt(squares / (kept - 1)), np.array(kept)))
    low, high = iqm_interval(values)
    return min(low, iqm(values) - half), max(high, iqm(values) + half)


def stratified_iqm_interval(tasks: Sequence[np.ndarray]) -> tuple[float, float]:
    """The 95% interval of the IQM of all tasks' scores, with seeds drawn anew within each task.

    After Agarwal et al. (2021), but drawing n − 1 of n seeds: n would understate the spread.
    """
    if min(scores.size for scores in tasks) < 2:
        return math.nan, math.nan
    random = np.random.default_rng(0)
    drawn = np.hstack([random.choice(np.sort(x), (RESAMPLES, x.size - 1)) for x in tasks])
    low, high = np.quantile(stats.trim_mean(drawn, 0.25, axis=1), [LEVEL / 2, 1 - LEVEL / 2])
    centre = iqm(np.concatenate(tasks))
    return min(float(low), centre), max(float(high), centre)


def compare_stratified(a: Sequence[np.ndarray], b: Sequence[np.ndarray]) -> float:
    """The two-sided p-value for equal IQMs, from dealing each task's runs out anew to both."""
    if min(scores.size for scores in (*a, *b)) < 2:
        return math.nan
    random, ours, theirs = np.random.default_rng(0), [], []
    for one, other in zip(a, b, strict=True):
        dealt = random.permuted(np.tile(np.sort([*one, *other]), (RESAMPLES, 1)), axis=1)
        ours.append(dealt[:, : one.size])
        theirs.append(dealt[:, one.size :])
    first, second = (stats.trim_mean(np.hstack(x), 0.25, axis=1) for x in (ours, theirs))
    gap = abs(iqm(np.concatenate(a)) - iqm(np.concatenate(b)))
    as_large = np.count_nonzero(abs(first - second) >= gap * (1 - 1e-9))
    return (1 + int(as_large)) / (1 + RESAMPLES)


def compare(a: np.ndarray, b: np.ndarray) -> float:
    """The two-sided p-value for equal results. An infinite value stands for a failed run."""
    if min(a.size, b.size) < 2:
        return math.nan
    if not np.isfinite([*a, *b]).all():
        return float(stats.mannwhitneyu(a, b).pvalue)
    if np.ptp(a) == np.ptp(b) == 0 and a[0] != b[0]:  # Welch would be certain after two seeds
        return float(stats.fisher_exact([[a.size, 0], [0, b.size]]).pvalue)
    return welch(Moments.of(a), Moments.of(b))


def welch(a: Moments, b: Moments) -> float:
    """The two-sided p-value for equal means, without assuming equal spread."""
    if min(a.n, b.n) < 2:
        return math.nan
    if a.sd == b.sd == 0:  # the limit of the test as both spreads vanish
        return float(a.mean == b.mean)
    test = stats.ttest_ind_from_stats(
        a.mean, a.sample_sd, a.n, b.mean, b.sample_sd, b.n, equal_var=False
    )
    return float(test.pvalue)


def brown_forsythe(a: np.ndarray, b: np.ndarray) -> float:
    """The p-value for equal spread."""
    if min(a.size, b.size) < 3:  # two values lie equally far from their median
        return math.nan
    if np.ptp(a) == np.ptp(b) == 0:
        return 1.0
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(stats.levene(a, b, center="median").pvalue)


@cache
def least_spread_p(n: int, m: int) -> float:
    """The lowest p-value that `brown_forsythe` can give for samples of these sizes."""
    if min(n, m) < 3:
        return math.nan
    return min(
        brown_forsythe(np.sign(np.arange(wide) - (wide - 1) / 2), np.zeros(flat))
        for wide, flat in ((n, m), (m, n))
    )


def probability_of_improvement(a: np.ndarray, b: np.ndarray) -> float:
    """The chance that a run of `a` scores above a run of `b`. A tie counts as half."""
    if not (a.size and b.size):
        return math.nan
    return float(stats.mannwhitneyu(a, b, method="asymptotic").statistic) / (a.size * b.size)


def percentile(value: float, among: np.ndarray) -> float:
    """The share of `among` below `value`, from 0 to 100. A tie counts as half."""
    return float(stats.percentileofscore(among, value, kind="mean")) if among.size else math.nan


def holm(p_values: Sequence[float], family: int = 0) -> list[float]:
    """Holm's step-down adjustment. A NaN is no test, and does not count in the family.

    `family` is the number of tests, if these were picked from more.
    """
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    scaled = adjusted[order] * (max(family, order.size) - np.arange(order.size))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.tolist()


def half_interval(sample_sd: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Half the width of the 95% Student interval of a mean."""
    return stats.t.ppf(1 - LEVEL / 2, n - 1) * sample_sd / np.sqrt(n)
