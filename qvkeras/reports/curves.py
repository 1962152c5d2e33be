"""Averaging the logs of several seeds into one curve with a band."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qvkeras.reports.statistics import half_interval

MAX_POINTS = 160
RAGGED_SHARE = 0.1  # of a curve, which either end may lose so that all seeds cover it

Series = tuple[np.ndarray, np.ndarray]  # x, rising, and y


class Curve(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray  # NaN where there is one seed
    high: np.ndarray


def average(series: Sequence[Series], smooth: int = 1) -> Curve | None:
    """The mean over seeds and its 95% interval, for as far as half of the seeds reach."""
    known = [(x[~np.isnan(y)], y[~np.isnan(y)]) for x, y in series]
    known = [(x, _smoothed(y, smooth)) for x, y in known if x.size]
    if not known:
        return None
    start = sorted(x[0] for x, _ in known)[(len(known) - 1) // 2]
    stop = sorted(x[-1] for x, _ in known)[len(known) // 2]
    # Where seeds differ only by their last or first episode, one that drops out would be a jump.
    latest_start, earliest_stop = max(x[0] for x, _ in known), min(x[-1] for x, _ in known)
    slack = RAGGED_SHARE * (stop - start)
    start = latest_start if latest_start - start <= slack else start
    stop = earliest_stop if stop - earliest_stop <= slack else stop
    points = min(MAX_POINTS, max(x.size for x, _ in known))
    grid = np.unique(np.linspace(start, stop, points))
    values = np.ma.masked_invalid([_resample(x, y, grid) for x, y in known])
    mean = values.mean(axis=0).filled(np.nan)
    half = half_interval(values.std(axis=0, ddof=1).filled(np.nan), values.count(axis=0).clip(1))
    # The band stays within the seeds, so that it never passes a task's highest return.
    low = np.maximum(mean - half, values.min(axis=0).filled(np.nan))
    high = np.minimum(mean + half, values.max(axis=0).filled(np.nan))
    return Curve(grid, mean, low, high)


def _smoothed(y: np.ndarray, window: int) -> np.ndarray:
    """A centred moving average, over fewer points at either end."""
    if window == 1:
        return y
    first = np.arange(y.size) - window // 2
    starts, stops = first.clip(0), (first + window).clip(max=y.size)
    sums = np.concatenate([[0], np.cumsum(y)])
    return (sums[stops] - sums[starts]) / (stops - starts)


def _resample(x: np.ndarray, y: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Average the points nearest to each of the grid's, and join those means with lines."""
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, x)
    counts = np.bincount(nearest)
    centres, means = (np.bincount(nearest, v)[counts > 0] / counts[counts > 0] for v in (x, y))
    return np.where((grid >= x[0]) & (grid <= x[-1]), np.interp(grid, centres, means), np.nan)
