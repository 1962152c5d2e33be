"""The Actor: what each copy of the environment shows, and the action chosen for it."""

from typing import NamedTuple

import tensorflow as tf

from qvkeras.agent.clock import Clock
from qvkeras.agent.heads import Heads
from qvkeras.envs.spaces import Observation, Spaces
from qvkeras.experience.store import Transition
from qvkeras.rules.exploration import NOTHING_HELD, POLICIES, draw, draw_and_hold, open_episode
from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.settings import Settings

# In place of an action, until one is chosen.
UNDECIDED, UNDECIDED_AT_START = -1, -2


class Outcome(NamedTuple):
    """What the environment made of an action."""

    reward: tf.Tensor  # float64, raw
    terminated: tf.Tensor  # or a life was lost, where that counts
    ended: tf.Tensor  # the episode is over, by termination or by a time limit
    observation: Observation
    following: Observation  # the next episode's start if this one ended, else `observation`


class Choice(NamedTuple):
    action: tf.Tensor
    held: tf.Tensor  # the action that exploration may repeat
    strayed: tf.Tensor  # 1 if the action is not greedy


class Actor:
    def __init__(
        self, spec: AgentSpec, settings: Settings, spaces: Spaces, heads: Heads, clock: Clock
    ) -> None:
        self._head, self._settings, self._heads, self._clock = spec.actor, settings, heads, clock
        self._copies = settings.copies
        # SARSA commits to its next action before it learns. Other agents act on the new weights.
        self._commits = any(head.rule.needs_next_action for head in spec.heads.values())
        self.observations = {
            name: tf.Variable(tf.zeros((self._copies, *shape), dtype))
            for name, (shape, dtype) in spaces.parts.items()
        }
        self._at_start = [[UNDECIDED_AT_START, NOTHING_HELD, 0]] * self._copies
        self._choices = tf.Variable(self._at_start)

    @property
    def actions(self) -> tf.Tensor:
        """Each copy's: chosen, and not yet taken."""
        return self._choices[:, 0]

    @property
    def variables(self) -> dict[str, tf.Variable]:
        seen = {f"observations/{name}": part for name, part in self.observations.items()}
        return seen | {"choices": self._choices}

    def begin(self, observations: Observation, uniforms: tf.Tensor) -> None:
        self._choices.assign(self._at_start)
        self.see(observations, tf.ones(self._copies, tf.bool))
        self.act(uniforms, tf.constant(True))

    def take(self, copy: tf.Tensor, outcome: Outcome, uniform: tf.Tensor) -> Transition:
        """One copy's step, as learning sees it."""
        chosen = Choice(*tf.unstack(tf.gather(self._choices, copy)))
        following = tf.stack([UNDECIDED, chosen.held, 0])
        if self._commits:
            seen = {name: part[None] for name, part in outcome.observation.items()}
            [following] = tf.unstack(self._choose(seen, following[None], uniform[None]))
        kept = tf.where(outcome.ended, self._at_start[0], following)
        is_own = tf.range(self._copies, dtype=tf.int64)[:, None] == copy
        self._choices.assign(tf.where(is_own, kept, self._choices))

        reward, terminal = outcome.reward, outcome.terminated
        if self._settings.clip_rewards:
            reward = tf.clip_by_value(reward, -1, 1)
        if self._settings.truncation == "terminal":
            terminal |= outcome.ended
        return Transition(
            observation={name: tf.gather(part, copy) for name, part in self.observations.items()},
            action=chosen.action,
            strayed=chosen.strayed,
            reward=reward,
            terminal=terminal,
            ended=outcome.ended,
            next_observation=outcome.observation,
            next_action=following[0],
        )

    def see(self, observations: Observation, moved: tf.Tensor) -> None:
        """Take new observations for the copies that `moved`."""
        for name, part in self.observations.items():
            rows = tf.reshape(moved, [-1] + [1] * (part.shape.rank - 1))
            part.assign(tf.where(rows, observations[name], part))

    def act(self, uniforms: tf.Tensor, due: tf.Tensor) -> None:
        """If it is `due`, choose for every copy that has no action."""
        choices = self._choices.read_value()
        seen = {name: part.read_value() for name, part in self.observations.items()}
        undecided = due & (choices[:, :1] < 0)

        def decided() -> tf.Tensor:
            return tf.where(undecided, self._choose(seen, choices, uniforms), choices)

        if self._commits:  # only the start of an episode is left to decide
            self._choices.assign(tf.cond(tf.reduce_any(undecided), decided, lambda: choices))
        else:
            self._choices.assign(decided())

    def policy(self, observations: Observation) -> tf.Tensor:
        """π(·|s), exploration included."""
        values = self._heads.q(self._head, observations)
        return POLICIES[self._settings.exploration.type](values, self._clock.numbers.exploration)

    def _choose(self, observations: Observation, last: tf.Tensor, uniforms: tf.Tensor) -> tf.Tensor:
        """A `Choice` for each observation, as a row. `last` holds the rows that it replaces."""
        exploration, level = self._settings.exploration, self._clock.numbers.exploration
        values, held = self._heads.q(self._head, observations), last[:, 1]
        if exploration.type == "epsilon_greedy" and exploration.repeat:
            is_first = last[:, 0] == UNDECIDED_AT_START
            share = self._clock.numbers.repeat_share
            held, rest = open_episode(held, is_first, share, uniforms)
            uniforms = tf.where(is_first, rest, uniforms)
            action, held = draw_and_hold(
                values, level, exploration.repeat, held, is_first, uniforms
            )
        else:
            action, _ = draw(POLICIES[exploration.type](values, level), uniforms)
        strayed = tf.zeros_like(action)
        if self._settings.n_step_cut:
            strayed = tf.cast(tf.less(values.at(action), values.max()), tf.int32)
        return tf.stack(Choice(action, held, strayed), axis=1)
