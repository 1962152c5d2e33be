"""Recording what a player does, in memory that does not grow with the observations played."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qvkeras.envs.boundary import Result
from qvkeras.envs.copies import Copies
from qvkeras.envs.spaces import MASK, Spaces
from qvkeras.training.play import Arrays, Predict

SAMPLE_STATES, SAMPLE_BYTES = 8000, 64 * 2**20  # kept of all episodes together
SHOWN_STATES, SHOWN_BYTES = 400, 8 * 2**20  # kept of the start of an episode


@dataclass(eq=False)
class Trace:
    """One episode. `values` has one entry more than there are steps, if it was cut."""

    seed: int
    values: list[float] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)  # counted from 0
    results: list[Result] = field(default_factory=list)
    states: list[Arrays] = field(default_factory=list)
    total: float = 0.0

    def seen(self) -> Arrays:
        return stacked(self.states)


class Recorder:
    """Stands in for a player's copies, and its `predict` for the policy's."""

    def __init__(self, copies: Copies, predict: Predict) -> None:
        self._copies, self._predict = copies, predict
        self.traces: list[Trace] = []
        self.times_legal = np.zeros(copies.spaces.action_count, np.int64)
        self._playing: dict[int, Trace] = {}
        self._examples: dict[str, Trace] = {}
        self._sample: list[Arrays] = []
        self._steps, self._finished, self._mean = 0, 0, 0.0
        self._random = np.random.default_rng(0)
        self._sample_size = states_in(SAMPLE_BYTES, copies.spaces, most=SAMPLE_STATES)
        self._shown = states_in(SHOWN_BYTES, copies.spaces, most=SHOWN_STATES)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._copies, name)

    def reset(self, seeds: Iterable[tuple[int, int]]) -> None:
        seeds = list(seeds)
        for copy, seed in seeds:
            if copy in self._playing:
                self._finish(copy)
            self._playing[copy] = Trace(seed)
            self.traces.append(self._playing[copy])
        self._copies.reset(seeds)

    def leaves(self, copies: Sequence[int]) -> Arrays:
        self._rows = {copy: row for row, copy in enumerate(copies)}
        self._inputs = self._copies.leaves(copies)
        return self._inputs

    def predict(self, inputs: Arrays) -> Arrays:
        outputs = self._predict(inputs)
        for copy, value in zip(self._rows, best_values(inputs, outputs).tolist(), strict=True):
            self._playing[copy].values.append(value)
        return outputs

    def step(self, actions: Iterable[tuple[int, Any]]) -> list[Result]:
        taken = dict(actions)
        results = self._copies.step(taken.items())
        indices = action_indices(self._copies.spaces, list(taken.values())).tolist()
        for copy, index, result in zip(taken, indices, results, strict=True):
            trace = self._playing[copy]
            trace.actions.append(index)
            trace.results.append(result)
            trace.total += result.reward
            self._keep_state(trace, self._rows[copy])
        if MASK in self._inputs:
            masks = self._inputs[MASK][[self._rows[copy] for copy in taken]]
            self.times_legal += np.count_nonzero(masks, axis=0)
        return results

    def sample(self) -> Arrays:
        """Visited states in random order, each step being as likely as any other."""
        return stacked([self._sample[n] for n in self._random.permutation(len(self._sample))])

    def examples(self) -> dict[str, Trace]:
        """The worst, a typical and the best episode, as far as those differ."""
        for copy in list(self._playing):
            self._finish(copy)
        return self._examples

    def _keep_state(self, trace: Trace, row: int) -> None:
        self._steps += 1
        place = int(self._random.random() * self._steps)  # reservoir sampling
        if min(place, len(self._sample)) >= self._sample_size and len(trace.states) >= self._shown:
            return
        state = {name: np.array(rows[row]) for name, rows in self._inputs.items()}
        if len(trace.states) < self._shown:
            trace.states.append(state)
        if len(self._sample) < self._sample_size:
            self._sample.append(state)
        elif place < self._sample_size:
            self._sample[place] = state

    def _finish(self, copy: int) -> None:
        trace = self._playing.pop(copy)
        self._finished += 1
        self._mean += (trace.total - self._mean) / self._finished
        ranked = sorted([*self._examples.values(), trace], key=lambda each: each.total)
        worst, best, between = ranked[0], ranked[-1], ranked[1:-1]
        self._examples = {"Worst": worst} if worst is not best else {}
        if others := between or ([best] if worst is best else []):
            self._examples["Typical"] = min(others, key=lambda each: abs(each.total - self._mean))
        if worst is not best:
            self._examples["Best"] = best
        for each in ranked:
            if each not in self._examples.values():
                each.states.clear()


def stacked(states: Sequence[Arrays]) -> Arrays:
    return {name: np.stack([state[name] for state in states]) for name in states[0]}


def states_in(byte_count: int, spaces: Spaces, *, most: int) -> int:
    size = sum(leaf.size * np.dtype(leaf.dtype).itemsize for leaf in spaces.leaves)
    return min(most, max(8, byte_count // size))


def best_values(inputs: Arrays, outputs: Arrays) -> np.ndarray:
    """The value of each state's best legal action. A last state's empty mask forbids none."""
    q = outputs["q_values"].astype(float)
    if MASK not in inputs:
        return q.max(axis=1)
    legal = (inputs[MASK] != 0) | ~inputs[MASK].any(axis=1, keepdims=True)
    return q.max(axis=1, where=legal, initial=-np.inf)


def action_indices(spaces: Spaces, actions: Any) -> np.ndarray:
    """Where the environment's actions stand in `spaces.actions`."""
    digits = np.reshape(actions, (-1, len(spaces.action_counts))) - spaces.action_starts
    return np.ravel_multi_index(tuple(digits.T.astype(np.int64)), spaces.action_counts)
