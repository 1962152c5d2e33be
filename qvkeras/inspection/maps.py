"""The policy's action and value over a grid of one or two inputs.

A cell that it visited shows what it does in the states there. Any other shows what it would do in
the nearest visited states, if they were moved there.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qvkeras.inspection.influence import Choices, Influence, Input, Oracle, count_of, rows_of
from qvkeras.training.play import Arrays

CELLS = {1: 500, 2: 40}  # the most along an axis, by the number of axes
BINS = {1: 100, 2: 36}  # for an input that takes any value
FEWEST_BINS, STATES_A_CELL = 12, 5
NEIGHBOURS = 7
OUTLIERS = 0.002  # the share of states at each end that may not stretch an axis
UNKNOWN = -1


class Axis(NamedTuple):
    input: Input
    values: np.ndarray  # of the cells' centres
    cells: np.ndarray  # of each sampled state, or UNKNOWN if it lies off the axis


class Map(NamedTuple):
    """Its arrays have a dimension for each axis."""

    axes: Sequence[Axis]
    actions: np.ndarray  # the most frequent, or UNKNOWN
    values: np.ndarray  # the mean, or NaN
    visited: np.ndarray
    agreement: float  # the share of the sampled states whose action is their cell's


def maps_of(ranked: Sequence[Influence], sample: Arrays, oracle: Oracle) -> Iterator[Map]:
    """Over the two strongest inputs, and over the next ones if those sway the action too."""
    numbers = [each for each in ranked if not each.inputs[0].is_image]
    if not numbers:
        return
    inputs = [each.inputs[0] for each in numbers]
    further = [each.inputs[0] for each in numbers[2:4] if each.action > numbers[0].action / 10]
    choices = oracle.choices(sample)
    yield _map(inputs[:2], sample, choices, oracle)
    if further:
        yield _map([inputs[0], *further][-2:], sample, choices, oracle)


def _map(inputs: Sequence[Input], sample: Arrays, choices: Choices, oracle: Oracle) -> Map:
    inputs = sorted(inputs, key=lambda each: (oracle.spaces.leaves.index(each.leaf), each.place))
    axes = [_axis(each, sample, len(inputs)) for each in inputs]
    shape = tuple(len(axis.values) for axis in axes)
    places = np.stack([axis.cells for axis in axes], axis=1)
    rows = np.flatnonzero((places != UNKNOWN).all(axis=1))
    cells = np.ravel_multi_index(tuple(places[rows].T), shape)
    visited = np.zeros(shape, bool)
    visited.flat[cells] = True
    answers = [(cells, choices.actions[rows], choices.values[rows])]
    if rows.size and not oracle.spaces.masked:  # where it has never been, the mask is unknown
        answers += _guesses(axes, ~visited, places[rows], rows, sample, oracle)
    cells, actions, values = map(np.concatenate, zip(*answers, strict=True))
    commonest, means = np.full(shape, UNKNOWN), np.full(shape, np.nan)
    for cell in np.unique(cells):
        here = cells == cell
        commonest.flat[cell] = np.bincount(actions[here]).argmax()
        means.flat[cell] = values[here].mean()
    agreeing = commonest[tuple(places[rows].T)] == choices.actions[rows]
    return Map(axes, commonest, means, visited, agreeing.sum() / max(len(rows), 1))


def _guesses(
    axes: Sequence[Axis],
    empty: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    sample: Arrays,
    oracle: Oracle,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Cells, with an action and a value for each. The sample's `rows` lie at `places`."""
    count = min(1 if oracle.spaces.has_large_images else NEIGHBOURS, len(rows))
    cells, step = np.flatnonzero(empty), max(1, oracle.batch_size // count)
    for start in range(0, len(cells), step):
        batch = cells[start : start + step]
        targets = np.unravel_index(batch, empty.shape)
        distances = sum(
            ((target[:, None] - place) / length) ** 2
            for target, place, length in zip(targets, places.T, empty.shape, strict=True)
        )
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        states = rows_of(sample, rows[nearest.ravel()])
        for axis, target in zip(axes, targets, strict=True):
            axis.input.of(states)[:] = axis.values[target].repeat(count)
        yield batch.repeat(count), *oracle.choices(states)


def _axis(source: Input, sample: Arrays, axis_count: int) -> Axis:
    seen, most = source.of(sample).astype(float), CELLS[axis_count]
    distinct, counts = np.unique(seen, return_counts=True)
    is_whole, is_discrete = not (distinct % 1).any(), source.leaf.kind == "discrete"
    low, high = distinct[0], distinct[-1]
    if is_discrete and source.leaf.counts[source.place] <= most:
        low, high = (bound.flat[source.place] for bound in source.leaf.whole_range)
    has_few_values = len(distinct) <= min(most, count_of(sample) / 4)
    if is_whole and high - low < most and (is_discrete or len(distinct) > (high - low) / 2):
        values = np.arange(low, high + 1, dtype=float)
    elif is_discrete or has_few_values:  # neighbouring codes need not be alike, so no bins
        values = np.sort(distinct[np.argsort(-counts, kind="stable")[:most]])
    else:
        ends = np.quantile(seen, [OUTLIERS, 1 - OUTLIERS])
        low, high = ends if ends[0] < ends[1] else (low, high)
        filled = int(min(len(distinct) / 4, (len(seen) / STATES_A_CELL) ** (1 / axis_count)))
        bins = np.clip(filled, FEWEST_BINS, BINS[axis_count])
        values, width = np.linspace(low, high, bins, retstep=True)
        cells = np.rint((seen - low) / width).clip(UNKNOWN, len(values)).astype(int)
        return Axis(source, values, np.where(cells < len(values), cells, UNKNOWN))
    return Axis(source, values, np.where(np.isin(seen, values), values.searchsorted(seen), UNKNOWN))
