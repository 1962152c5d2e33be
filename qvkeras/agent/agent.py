"""The one Agent: it chooses actions, stores transitions and learns. An engine only drives it.

It draws no random numbers. Each step is handed its own, so a run does not depend on where calls
to the engine begin and end.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from qvkeras.agent.exploration import NOTHING_HELD, ActionValues, choose
from qvkeras.agent.learner import Learner
from qvkeras.agent.networks import Networks, Observation
from qvkeras.agent.optimizers import is_elementwise
from qvkeras.agent.schedules import Numbers, Schedules
from qvkeras.agent.tally import Tally
from qvkeras.envs.spaces import MASK, VECTOR
from qvkeras.experience.replay import Batch, Replay, Transition
from qvkeras.networks.models import Blueprint
from qvkeras.spec.settings import Settings
from qvkeras.xla.fusing import Fuse, as_is


class Outcome(NamedTuple):
    """What the environment made of the agent's action."""

    reward: tf.Tensor  # float64, raw
    terminated: tf.Tensor  # or a life was lost, where that counts
    ended: tf.Tensor  # the episode is over, by termination or by a time limit
    observation: Observation
    following: Observation  # the next episode's start if this one ended, else `observation`


class Position(NamedTuple):
    steps: tf.Tensor
    episodes: tf.Tensor  # finished ones
    updates: tf.Tensor
    action: tf.Tensor  # chosen, and not yet taken
    held: tf.Tensor  # the action that exploration may repeat


class Agent:
    def __init__(
        self,
        blueprint: Blueprint,
        settings: Settings,
        seed: int,
        trunk_weights: Sequence[np.ndarray] = (),
        fuse: Fuse = as_is,
    ) -> None:
        """`fuse` is applied to all but the gradients, for callers that keep those out of XLA."""
        self._fuse = fuse
        self.blueprint, self._settings, spec = blueprint, settings, blueprint.spec
        self.models = blueprint.build(seed, trunk_weights)
        self._position = tf.Variable(Position(0, 0, 0, 0, NOTHING_HELD), dtype=tf.int64)
        # Whether the chosen action is not greedy.
        self._strayed = tf.Variable(0, dtype=tf.int64) if settings.n_step_cut else None
        self._observation = {
            name: tf.Variable(tf.zeros(*part)) for name, part in blueprint.spaces.parts.items()
        }
        self._schedules = Schedules()
        self._schedules.load(settings)
        lagging = spec.lagging if settings.target_network else []
        lean = blueprint.build(seed, trunk_weights, lean=True)
        self.networks = Networks(lean, lagging, is_elementwise(settings.optimizer), fuse)
        self.learner = Learner(spec, settings, self.networks, self._numbers, fuse)
        self.replay = Replay(blueprint.spaces, settings)
        self.tally = Tally(list(spec.heads))
        # SARSA commits to its next action before it learns. Other agents act on the new weights.
        self._commits = any(head.rule.needs_next_action for head in spec.heads.values())
        self.noise_size = 2 + settings.batch_size
        self._untrained = {name: variable.numpy() for name, variable in self.variables.items()}

    def restart(self, settings: Settings, seed: int) -> None:
        """Become a new agent whose settings differ only in `Numbers`, without recompiling."""
        for name, variable in self.variables.items():
            variable.assign(self._untrained[name])
        self._schedules.load(settings)
        self.networks.load(self.blueprint.build(seed))

    @property
    def position(self) -> Position:
        return Position(*tf.unstack(self._position))

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """The whole state, but for the rings of `self.replay`."""
        groups = {
            "networks": self.networks.variables,
            "optimizers": self.learner.variables,
            "replay": self.replay.variables,
            "observation": self._observation,
            "agent": {"position": self._position, "tally": self.tally.open},
        }
        if self._strayed is not None:
            groups["agent"]["strayed"] = self._strayed
        return {
            f"{group}/{name}": variable
            for group, variables in groups.items()
            for name, variable in variables.items()
        }

    def begin(self, observation: Observation, noise: tf.Tensor) -> None:
        """Start from this observation, abandoning any open episode."""
        self.tally.clear()
        self.replay.begin(observation, self.position.steps)
        self._commit(observation, self._choose(observation, noise[0]))

    def observe(self, outcome: Outcome, noise: tf.Tensor, learns: bool | tf.Tensor) -> tf.Tensor:
        """Take in one step, learn if `learns`, and choose the next action.

        `noise` holds `noise_size` float64 numbers in [0, 1). Returns whether all is still finite.
        """
        before, exploration, committed = self._fuse(self._record)(outcome, noise[0], learns)
        if isinstance(learns, bool):
            statistics = self._learn(noise[2:]) if learns else self.tally.no_update()
        else:
            statistics = tf.cond(learns, lambda: self._learn(noise[2:]), self.tally.no_update)
        self._fuse(self._act)(outcome, noise[1], committed)
        finite = self.tally.add(before, exploration, outcome.reward, statistics, outcome.ended)
        if VECTOR in outcome.observation:
            finite &= tf.reduce_all(tf.math.is_finite(outcome.observation[VECTOR]))
        return finite

    def _record(
        self, outcome: Outcome, uniform: tf.Tensor, learns: bool | tf.Tensor
    ) -> tuple[Position, tf.Tensor, tf.Tensor]:
        before, exploration = self.position, self._numbers().exploration
        ended, learns = tf.cast(outcome.ended, tf.int64), tf.cast(learns, tf.int64)
        self._position.assign_add(Position(1, ended, learns, 0, 0))
        self.networks.encoder.watch(self._observation, before.steps + 1)
        choice = (
            self._choose(outcome.observation, uniform) if self._commits else tf.zeros(3, "int64")
        )
        self.replay.add(before.steps, self._transition(outcome, choice[0]), outcome.following)
        return before, exploration, choice

    def _act(self, outcome: Outcome, uniform: tf.Tensor, committed: tf.Tensor) -> None:
        def anew() -> tf.Tensor:
            return self._choose(outcome.following, uniform)

        choice = tf.cond(outcome.ended, anew, lambda: committed) if self._commits else anew()
        self._commit(outcome.following, choice)

    def _numbers(self) -> Numbers:
        return self._schedules.at(*self.position[:2])

    def _choose(self, observation: Observation, uniform: tf.Tensor) -> tf.Tensor:
        """The next `action`, `held`, and whether that action is not greedy, side by side."""
        values = self.learner.acting_values({name: x[None] for name, x in observation.items()})
        level, held = self._numbers().exploration, tf.cast(self.position.held[None], tf.int32)
        action, held = choose(self._settings.exploration, level, values, held, uniform[None])
        strayed = tf.cast(values.at(action) < values.max(), tf.int32)
        return tf.cast(tf.concat([action, held, strayed], axis=0), tf.int64)

    def _commit(self, observation: Observation, choice: tf.Tensor) -> None:
        for name, variable in self._observation.items():
            variable.assign(observation[name])
        self._position.assign(self.position._replace(action=choice[0], held=choice[1]))
        if self._strayed is not None:
            self._strayed.assign(choice[2])

    def _transition(self, outcome: Outcome, next_action: tf.Tensor) -> Transition:
        reward, terminal = outcome.reward, outcome.terminated
        if self._settings.clip_rewards:
            reward = tf.clip_by_value(reward, -1, 1)
        if self._settings.truncation == "terminal":
            terminal |= outcome.ended
        return Transition(
            observation={name: part.read_value() for name, part in self._observation.items()},
            action=self.position.action,
            reward=reward,
            terminal=terminal,
            ended=outcome.ended,
            next_observation=outcome.observation,
            next_action=next_action,
            strayed=self._strayed,
        )

    def _sample(self, uniforms: tf.Tensor) -> tuple[tf.Tensor, Batch]:
        slots = self.replay.choose(self.position.steps, uniforms)
        return slots, self.replay.batch(slots, self.position.steps, self._numbers().gamma)

    def _learn(self, uniforms: tf.Tensor) -> tf.Tensor:
        slots, batch = self._fuse(self._sample)(uniforms)
        priorities = self.replay.priorities
        importance = priorities.importance(slots, self._numbers().beta) if priorities else 1.0
        updates = self.learner.learn(batch, importance)
        acting = updates[self.blueprint.spec.actor]
        if priorities:
            priorities.update(slots, acting.errors)
        mean_q = tf.reduce_mean(ActionValues(acting.outputs, batch.observation.get(MASK)).max())
        return self.tally.update({name: update.loss for name, update in updates.items()}, mean_q)
