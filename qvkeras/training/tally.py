"""Adding up the Agent's log of steps into counts, and into the rows of `episodes.csv`."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qvkeras.envs.info_numbers import Numbers
from qvkeras.training.events import Row

REWARD, ENDED, EXPLORATION, UPDATES = range(4)  # columns of the log; the updates' sums follow


class Counts(NamedTuple):
    steps: int
    episodes: int
    updates: int


class Tally:
    def __init__(self, heads: Sequence[str], copies: int, info_columns: Sequence[str] = ()) -> None:
        averages = [*(f"loss_{head}" for head in heads), "mean_q"]
        self.columns = ["episode", "step", "return", "length", *averages, "exploration"]
        self.columns += info_columns
        # The user's numbers of episodes that have ended, and are not yet added, in their order.
        self.numbers: deque[Numbers] = deque()
        self.counts = Counts(0, 0, 0)
        # Each copy's open episode: its return and length, then the updates and sums since it began.
        self.open = np.zeros((copies, 3 + len(averages)))

    @property
    def returns(self) -> np.ndarray:
        return self.open[:, 0]

    @property
    def lengths(self) -> np.ndarray:
        return self.open[:, 1]

    def add(self, log: np.ndarray) -> list[Row]:
        """Count a row for each step, and return the episodes that they finish."""
        steps, episodes, updates = self.counts
        rows, counted = [], [0] * len(self.open)
        for end in np.flatnonzero(log[:, ENDED]).tolist():
            copy = (steps + end) % len(self.open)
            self._extend(copy, log, counted[copy], end + 1)
            counted[copy], episodes = end + 1, episodes + 1
            rows.append(self._finish(copy, episodes, steps + end + 1, log[end, EXPLORATION]))
        for copy, start in enumerate(counted):
            self._extend(copy, log, start, len(log))
        self.counts = Counts(steps + len(log), episodes, updates + int(log[:, UPDATES].sum()))
        return rows

    def _extend(self, copy: int, log: np.ndarray, start: int, stop: int) -> None:
        if start == stop:
            return
        copies, sums = len(self.open), self.open[copy]
        first_own = start + (copy - self.counts.steps - start) % copies
        rewards = log[first_own:stop:copies, REWARD]
        # One by one, so that the rounding does not depend on where the logs end.
        sums[0] = np.add.accumulate(np.concatenate((sums[:1], rewards)))[-1]
        sums[1] += len(rewards)
        sums[2:] += log[start:stop, UPDATES:].sum(axis=0)

    def _finish(self, copy: int, episode: int, step: int, exploration: float) -> Row:
        total, length, updates, *sums = self.open[copy].tolist()
        self.open[copy] = 0
        averages = [_rounded(value / updates) if updates else None for value in sums]
        values = [episode, step, total, int(length), *averages, _rounded(exploration)]
        values += self.numbers.popleft() if self.numbers else ()
        return dict(zip(self.columns, values, strict=True))


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")  # the digits that float32 has
