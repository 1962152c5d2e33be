"""The Agent: one training step, from an action's outcome to the next action.

A *round* is one step of each of the N copies of the environment. Its outcomes are taken in one at
a time, each with the learning that is due after it, so everything that is counted in steps means
the same for any N. Then the Actor chooses for all copies at once.

A step's random numbers depend on the seed and the step alone. So a call may end after any step,
and the run is the same.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from qvkeras.agent.actor import Actor, Outcome
from qvkeras.agent.clock import Clock
from qvkeras.agent.heads import Heads
from qvkeras.agent.learner import Learner
from qvkeras.envs.spaces import Observation
from qvkeras.experience.store import Store
from qvkeras.networks.models import Blueprint
from qvkeras.spec.settings import Settings
from qvkeras.xla.control import do_while
from qvkeras.xla.fusing import Fuse, as_is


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
        spec, spaces = blueprint.spec, blueprint.spaces
        self.blueprint, self._copies, self._fuse = blueprint, settings.copies, fuse
        # For a batch of images, the faster convolutions outweigh the many small operations.
        self._fuse_acting = fuse if self._copies < 4 else as_is
        models = blueprint.build(seed, trunk_weights, for_training=True)
        self.clock = Clock(settings)
        self.heads = Heads(models, blueprint, settings, self.clock, fuse)
        self.store = Store(spaces, settings)
        self.actor = Actor(spec, settings, spaces, self.heads, self.clock)
        self.learner = Learner(
            spec, settings, self.store, self.heads, self.clock, self.actor.policy, fuse
        )
        self.noise_size = 2 + self.learner.sampler.noise_size
        self.log_size = 5 + len(spec.heads)
        self._untrained = {name: variable.numpy() for name, variable in self.variables.items()}

    def begin(self, observations: Observation, noise: tf.Tensor) -> None:
        """Start every copy from its observation, abandoning any open episode."""
        self.store.begin(observations, self.clock.steps)
        self.actor.begin(observations, noise[:, 0])

    def observe(
        self, outcomes: Outcome, noise: tf.Tensor, step_limit: tf.Tensor, episode_limit: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Go on with the round, until it is over or a limit is reached.

        `outcomes` and `noise` have a row for each copy, the latter of `noise_size` float64 numbers
        in [0, 1). Returns a row of `_step`'s log for each copy, and which copies have moved.
        """
        copies, clock = tf.range(self._copies, dtype=tf.int64), self.clock

        def step(log: tf.Tensor) -> tf.Tensor:
            copy = clock.steps % self._copies
            outcome, uniforms = tf.nest.map_structure(
                lambda x: tf.gather(x, copy), (outcomes, noise)
            )
            return tf.where(copies[:, None] == copy, self._step(copy, outcome, uniforms), log)

        def more(_: tf.Tensor) -> tf.Tensor:
            within_limits = (clock.steps < step_limit) & (clock.episodes < episode_limit)
            return within_limits & (clock.steps % self._copies > 0)

        first = clock.steps % self._copies
        log = tf.zeros((self._copies, self.log_size), tf.float64)
        log = do_while(step, more, log, most=self._copies)
        last = (clock.steps - 1) % self._copies
        moved = (first <= copies) & (copies <= last)
        self._fuse(self.actor.see)(outcomes.following, moved)
        self._fuse_acting(self.actor.act)(noise[:, 1], moved[-1])
        return log, moved

    def _step(self, copy: tf.Tensor, outcome: Outcome, uniforms: tf.Tensor) -> tf.Tensor:
        """Returns the reward, whether it ended, the exploration level and the Learner's sums."""
        exploration = self._fuse(self._record)(copy, outcome, uniforms[0])
        statistics = self.learner.step(uniforms[2:])
        facts = [tf.cast(x, tf.float64) for x in (outcome.reward, outcome.ended, exploration)]
        return tf.concat([facts, tf.cast(statistics, tf.float64)], axis=0)

    def _record(self, copy: tf.Tensor, outcome: Outcome, uniform: tf.Tensor) -> tf.Tensor:
        number, exploration = self.clock.steps, self.clock.numbers.exploration
        self.clock.tick(outcome.ended)
        transition = self.actor.take(copy, outcome, uniform)
        self.heads.encoder.watch(transition.observation, number + 1)
        self.heads.scale.watch(transition.reward, transition.terminal)
        self.heads.renew_noise(uniform)
        self.store.add(number, transition, outcome.following)
        self.learner.sampler.admit(number)
        return exploration

    def restart(self, settings: Settings, seed: int) -> None:
        """Become a new agent whose settings differ only in `Numbers`, without recompiling."""
        for name, variable in self.variables.items():
            variable.assign(self._untrained[name])
        self.clock.load(settings)
        self.heads.load(self.blueprint.build(seed))

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """The whole state, but for the rings of the store."""
        parts = {
            "clock": self.clock.variables,
            "networks": self.heads.variables,
            "store": self.store.variables,
            "actor": self.actor.variables,
            "learner": self.learner.variables,
        }
        return {
            f"{part}/{name}": variable
            for part, variables in parts.items()
            for name, variable in variables.items()
        }
