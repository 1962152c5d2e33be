"""The `Step` that a rule reads: stored transitions, seen through the head that it learns from."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from qvkeras.agent.heads import Heads
from qvkeras.envs.spaces import MASK, Observation
from qvkeras.rules.values import ActionDistributions, ActionValues, Value

Policy = Callable[[Observation], tf.Tensor]


class States(NamedTuple):
    """A batch of states. With `rows`, one that occurs many times is evaluated once."""

    observation: Observation
    action: tf.Tensor
    rows: tf.Tensor | None = None

    def spread(self, values: tf.Tensor) -> tf.Tensor:
        """None, for a mask that is not there, stays None."""
        return values if values is None or self.rows is None else tf.gather(values, self.rows)


class Transitions(NamedTuple):
    """Each may span several steps. All are flat."""

    start: States
    reward: tf.Tensor
    discount: tf.Tensor
    end: States


class Reader(NamedTuple):
    """How a rule sees states."""

    heads: Heads
    source: str
    reads: str
    policy: Policy
    means_only: bool
    origin: tf.Tensor | float = 0.0  # the scaled value that the rule sees as 0


class StoredStep:
    def __init__(self, transitions: Transitions, reader: Reader) -> None:
        self._start, reward, self.discount, self._end = transitions
        self._reader, self.has_distributions = reader, not reader.means_only
        self.reward = reward - (1 - self.discount) * reader.origin
        self.action = self._start.spread(self._start.action)
        self.next_action = self._end.spread(self._end.action)

    def q(self) -> ActionValues:
        return self._q(self._start, lagging=True)

    def next_q(self) -> ActionValues:
        return self._q(self._end, lagging=True)

    def next_online_q(self) -> ActionValues:
        return self._q(self._end, lagging=False)

    def v(self) -> Value:
        return self._v(self._start)

    def next_v(self) -> Value:
        return self._v(self._end)

    def next_policy(self) -> tf.Tensor:
        return self._end.spread(self._reader.policy(self._end.observation))

    def _v(self, states: States) -> Value:
        return self._values("v", states, True, mask=None).at(tf.zeros_like(self.action))

    def _q(self, states: States, lagging: bool) -> ActionValues:
        return self._values("q", states, lagging, states.spread(states.observation.get(MASK)))

    def _values(
        self, reads: str, states: States, lagging: bool, mask: tf.Tensor | None
    ) -> ActionValues:
        heads, source, source_kind, _, means_only, origin = self._reader
        if reads != source_kind:
            raise TypeError(f'it asks for {reads.upper()}. Register it with reads="{reads}".')
        kind = heads.kinds[source]
        estimates = heads.estimates(source, states.observation, lagging=lagging)
        if means_only:
            return ActionValues(states.spread(kind.mean(estimates)) - origin, mask)
        return ActionDistributions(kind.distribution(states.spread(estimates)) - origin, mask)
