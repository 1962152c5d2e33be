"""Each head's targets for stored transitions: its rule, applied along the return."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from qvkeras.agent.clock import Clock
from qvkeras.agent.heads import Heads
from qvkeras.agent.own_rules import apply_rule
from qvkeras.agent.step import Policy, Reader, States, StoredStep, Transitions
from qvkeras.envs.spaces import Observation
from qvkeras.experience.store import Store, Trajectories
from qvkeras.rules.returns import from_errors, mixture, traces
from qvkeras.rules.values import Value, mean_of, mix
from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.settings import Settings
from qvkeras.xla.fusing import Fuse

Read = Callable[[tf.Tensor], tuple[Observation, tf.Tensor]]


class Aim(NamedTuple):
    """A batch of targets: their means, and the form that the head's loss takes."""

    mean: tf.Tensor
    encoded: tf.Tensor


class Path(NamedTuple):
    """What a return needs of each step, as [batch, time]. The rewards are scaled."""

    slots: tf.Tensor
    rewards: tf.Tensor
    discounts: tf.Tensor
    traces: tf.Tensor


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

    def of(self, name: str, trajectories: Trajectories) -> Aim:
        """The return from the first step of each trajectory, in scaled values."""
        chain = self._spec.chain(name, self._settings.n_step)
        form = self._as_mixture if self._spec.heads[name].rule.sampled_by else self._from_errors
        returns = form(chain, trajectories)
        return Aim(mean_of(returns), self._heads.kinds[name].encode(returns))

    def _as_mixture(self, chain: tuple[str, ...], trajectories: Trajectories) -> Value:
        """Apply the rule to each n-step transition at which the return may stop."""
        weight, time, leaps = self._fuse(self._leaps)(trajectories, chain)
        # Heads that share a bootstrap share its evaluation.
        keys = [(self._spec.heads[head].rule_key, self._spec.source_of(head)) for head in chain]
        weights, targets = [], []
        for key, head in dict(zip(keys, chain, strict=True)).items():
            applies = [float(each == key) for each in keys]
            weights.append(weight if all(applies) else weight * tf.gather(applies, time))
            targets.append(self._apply(head, StoredStep(leaps, self._reader(head, chain[0]))))
        return mix(weights, targets)

    def _from_errors(self, chain: tuple[str, ...], trajectories: Trajectories) -> Value:
        """Apply the rule to each single step. It may be any function, so its 0 is the user's."""
        name, origin = chain[0], self._heads.scale.origin
        path, steps = self._fuse(self._steps)(trajectories, chain)
        step = StoredStep(steps, self._reader(name, name)._replace(origin=origin))
        targets = self._apply(name, step)
        if len(chain) > 1:
            values = step.v() if self._spec.heads[name].kind == "v" else step.q().at(step.action)
            targets, values = (tf.reshape(x, path.slots.shape) for x in (targets, values))
            targets = from_errors(targets, values, path.discounts, path.traces)
        return targets + origin

    def _apply(self, name: str, step: StoredStep) -> Value:
        head = self._spec.heads[name]
        return apply_rule(head.rule, step, head.parameters, step.has_distributions)

    def _reader(self, name: str, learner: str) -> Reader:
        means_only = self._heads.kinds[learner].learns_from_means
        source, reads = self._spec.source_of(name), self._spec.heads[name].rule.reads
        return Reader(self._heads, source, reads, self._policy, means_only)

    def _path(self, trajectories: Trajectories, chain: tuple[str, ...]) -> Path:
        steps = Trajectories(*(column[:, : len(chain)] for column in trajectories))
        needs_greedy = [False] + [not self._spec.continuation(head)[1] for head in chain[:-1]]
        cut = steps.unknown | (steps.strayed & needs_greedy)
        if self._settings.n_step_limit and len(chain) > 1:
            cut |= tf.range(len(chain), dtype=tf.float32) >= self._clock.numbers.n_step_limit
        discounts = tf.where(steps.terminal, 0.0, self._clock.numbers.gamma)
        rewards = self._heads.scale.rewards(steps.reward, discounts)
        return Path(steps.slots, rewards, discounts, traces(steps.ended, cut, self._settings.trace))

    def _leaps(
        self, trajectories: Trajectories, chain: tuple[str, ...]
    ) -> tuple[tf.Tensor, tf.Tensor, Transitions]:
        """Also each one's weight and its last step, from 0, as [batch, stops]."""
        path = self._path(trajectories, chain)
        stops = mixture(path.rewards, path.discounts, path.traces)
        time, slots = tf.broadcast_to(tf.range(len(chain)), path.slots.shape), path.slots
        if self._settings.trace == 1 and len(chain) > 1:  # one stop has all the weight
            chosen = stops.weight > 0
            stops, time, slots = tf.nest.map_structure(
                lambda x: _only(chosen, x), (stops, time, slots)
            )
        batch, count = slots.shape
        repeats = tf.range(batch * count) // count if count > 1 else None
        start = States(*self._store.before(path.slots[:, 0]), repeats)
        end = self._states(self._store.after, path, slots)
        return (
            stops.weight,
            time,
            Transitions(start, _flat(stops.reward), _flat(stops.discount), end),
        )

    def _steps(
        self, trajectories: Trajectories, chain: tuple[str, ...]
    ) -> tuple[Path, Transitions]:
        path = self._path(trajectories, chain)
        start = self._states(self._store.before, path, path.slots)
        end = self._states(self._store.after, path, path.slots)
        return path, Transitions(start, _flat(path.rewards), _flat(path.discounts), end)

    def _states(self, read: Read, path: Path, slots: tf.Tensor) -> States:
        if self._settings.replay.type == "rollout":  # the batch is the whole store, in order
            return States(*read(path.slots[:, 0]), _flat(slots))
        return States(*read(_flat(slots)))


def _flat(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1])


def _only(chosen: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where(chosen, values, tf.zeros_like(values)), axis=1, keepdims=True)
