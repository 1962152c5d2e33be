"""Each head's targets for stored transitions: its rule, applied along the return."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from qvkeras.agent.clock import Clock
from qvkeras.agent.heads import Heads
from qvkeras.envs.spaces import MASK, Observation
from qvkeras.experience.store import Store, Trajectories
from qvkeras.rules.returns import Mixture, mixture, traces
from qvkeras.rules.values import ActionValues
from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.settings import Settings
from qvkeras.xla.fusing import Fuse

Policy = Callable[[Observation], tf.Tensor]


class States(NamedTuple):
    """A batch of states. With `rows`, one that occurs many times is evaluated once."""

    observation: Observation
    action: tf.Tensor
    rows: tf.Tensor | None = None

    def spread(self, values: tf.Tensor | None) -> tf.Tensor | None:
        return values if values is None or self.rows is None else tf.gather(values, self.rows)


class Leaps(NamedTuple):
    """The n-step transitions that make up a batch of returns, as [batch, stops]."""

    mixture: Mixture
    time: tf.Tensor  # the step at which each stops, from 0
    start: States  # these two are flat
    end: States


class Targets:
    def __init__(
        self,
        spec: AgentSpec,
        settings: Settings,
        store: Store,
        heads: Heads,
        clock: Clock,
        policy: Policy,
        fuse: Fuse,
    ) -> None:
        self._spec, self._settings, self._store = spec, settings, store
        self._heads, self._clock, self._policy, self._fuse = heads, clock, policy, fuse

    def of(self, name: str, trajectories: Trajectories) -> tf.Tensor:
        """The return from the first step of each trajectory."""
        chain = self._chain(name)
        leaps = self._fuse(self._leaps)(trajectories, chain)
        # Heads that share a bootstrap share its evaluation.
        bootstraps = [(self._spec.heads[head].rule, self._spec.source_of(head)) for head in chain]
        returns = 0.0
        for rule, source in dict.fromkeys(bootstraps):
            targets = rule.compute(_Step(leaps, self._heads, source, self._policy))
            weight = leaps.mixture.weight
            if len(set(bootstraps)) > 1:
                applies = [float(each == (rule, source)) for each in bootstraps]
                weight *= tf.gather(applies, leaps.time)
            returns += tf.reduce_sum(weight * tf.reshape(targets, weight.shape), axis=1)
        return returns

    def _chain(self, name: str) -> tuple[str, ...]:
        """The head whose rule applies at each step of this head's return.

        Where heads read each other, as in DQV-Max, their rules take turns. The return then has the
        fixed point of the one-step rules.
        """
        length = 1 if self._spec.heads[name].rule.same_state else self._settings.n_step
        chain = [name]
        while len(chain) < length:
            chain.append(self._spec.continuation(chain[-1])[0])
        return tuple(chain)

    def _leaps(self, trajectories: Trajectories, chain: tuple[str, ...]) -> Leaps:
        steps = Trajectories(*(column[:, : len(chain)] for column in trajectories))
        needs_greedy = [False] + [not self._spec.continuation(head)[1] for head in chain[:-1]]
        cut = steps.unknown | (steps.strayed & needs_greedy)
        discounts = tf.where(steps.terminal, 0.0, self._clock.numbers.gamma)
        stops = mixture(steps.reward, discounts, traces(steps.ended, cut, self._settings.trace))
        time, slots = tf.broadcast_to(tf.range(len(chain)), steps.slots.shape), steps.slots
        if self._settings.trace == 1 and len(chain) > 1:  # one stop has all the weight
            chosen = stops.weight > 0
            stops, time, slots = tf.nest.map_structure(
                lambda x: _only(chosen, x), (stops, time, slots)
            )
        return Leaps(stops, time, *self._states(steps.slots[:, 0], slots))

    def _states(self, firsts: tf.Tensor, lasts: tf.Tensor) -> tuple[States, States]:
        batch, stops = lasts.shape
        repeats = tf.range(batch * stops) // stops if stops > 1 else None
        start, lasts = States(*self._store.before(firsts), repeats), tf.reshape(lasts, [-1])
        if self._settings.replay.type == "rollout":  # the batch is the whole store, in order
            return start, States(*self._store.after(firsts), lasts)
        return start, States(*self._store.after(lasts))


class _Step:
    """The `Step` that rules read: leaps, seen through the head `source`."""

    def __init__(self, leaps: Leaps, heads: Heads, source: str, policy: Policy) -> None:
        self._start, self._end = leaps.start, leaps.end
        self._heads, self._source, self._policy = heads, source, policy
        self.action = self._start.spread(self._start.action)
        self.next_action = self._end.spread(self._end.action)
        self.reward = tf.reshape(leaps.mixture.reward, [-1])
        self.discount = tf.reshape(leaps.mixture.discount, [-1])

    def q(self) -> ActionValues:
        return self._q(self._start, lagging=True)

    def next_q(self) -> ActionValues:
        return self._q(self._end, lagging=True)

    def next_online_q(self) -> ActionValues:
        return self._q(self._end, lagging=False)

    def next_v(self) -> tf.Tensor:
        return self._outputs(self._end, lagging=True)[:, 0]

    def next_policy(self) -> tf.Tensor:
        return self._end.spread(self._policy(self._end.observation))

    def _q(self, states: States, lagging: bool) -> ActionValues:
        mask = states.spread(states.observation.get(MASK))
        return ActionValues(self._outputs(states, lagging), mask)

    def _outputs(self, states: States, lagging: bool) -> tf.Tensor:
        return states.spread(self._heads.outputs(self._source, states.observation, lagging=lagging))


def _only(chosen: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where(chosen, values, tf.zeros_like(values)), axis=1, keepdims=True)
