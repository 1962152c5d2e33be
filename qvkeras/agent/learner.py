"""The Learner: it moves each head's predictions toward its targets, and keeps the copies."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from qvkeras.agent.clock import Clock
from qvkeras.agent.heads import Heads
from qvkeras.agent.optimizers import make_optimizer
from qvkeras.agent.step import Policy
from qvkeras.agent.targets import Aim, Targets
from qvkeras.envs.spaces import MASK, Observation
from qvkeras.experience.sampling import Sampler
from qvkeras.experience.store import Store, Trajectories
from qvkeras.rules.predictions import OWN_VALUE, Estimates
from qvkeras.rules.values import ActionValues, at_action
from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.settings import Settings
from qvkeras.xla.control import when
from qvkeras.xla.fusing import Fuse


class Learner:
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
        self._heads, self._clock, self._fuse = heads, clock, fuse
        self.sampler = Sampler(store, settings)
        self.targets = Targets(spec, settings, store, heads, clock, policy, fuse)
        self._optimizers = {}
        for name in spec.heads:
            self._optimizers[name] = make_optimizer(settings.optimizer, partial(self._rate, name))
            self._optimizers[name].build(heads.trainable(name))
        self._no_statistics = tf.zeros(2 + len(spec.heads))
        if spec.own_rules:
            # A fault in a user's rule then shows before anything is written.
            uniforms = tf.TensorSpec([self.sampler.noise_size], tf.float64)
            tf.function(self.step, autograph=False).get_concrete_function(uniforms)

    @property
    def variables(self) -> dict[str, tf.Variable]:
        return self.sampler.variables | {
            f"{name}/{index}": variable.value
            for name, optimizer in self._optimizers.items()
            for index, variable in enumerate(optimizer.variables)
        }

    def step(self, uniforms: tf.Tensor) -> tf.Tensor:
        """Do what is due after the newest transition.

        Returns the number of updates, then their sums of each head's loss and of the mean max Q.
        """
        settings, steps = self._settings, self._clock.steps
        learn = self._learn_rollout if settings.replay.type == "rollout" else self._learn_batch
        if self._heads.copies and self._heads.encoder.variables:  # they start from the warm-up's
            warming_up = tf.cast(steps <= settings.first_update, tf.float32)
            self._fuse(self._heads.move_copied_scaling)(warming_up)
        statistics = when(settings.learns_at(steps), lambda: learn(uniforms), self._no_statistics)
        if self._heads.copies and settings.target_network and settings.target_network.period:
            when(steps % settings.target_network.period == 0, self._heads.move_copies)
        return statistics

    def _learn_batch(self, uniforms: tf.Tensor) -> tf.Tensor:
        """One update. Each head's targets see the updates of the heads before it."""
        slots, trajectories, weights = self._fuse(self._sample)(uniforms)
        statistics, errors = self.update(
            slots, lambda name: self.targets.of(name, trajectories), weights
        )
        if self.sampler.priorities:
            self.sampler.priorities.update(slots, errors)
        return statistics

    def _learn_rollout(self, uniforms: tf.Tensor) -> tf.Tensor:
        """Epochs of updates, toward targets that are worked out once beforehand."""
        steps, slots = self._clock.steps, tf.range(self._store.capacity, dtype=tf.int64)
        trajectories = self._store.trajectories(slots, self._settings.n_step, steps)
        targets = {name: self.targets.of(name, trajectories) for name in self._spec.heads}
        weights = _known(trajectories)
        batches, due = self._fuse(self.sampler.rollout_batches)(steps, uniforms[0])

        def update(done: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            batch = tf.gather(batches, done)
            aims, counted = tf.nest.map_structure(lambda x: tf.gather(x, batch), (targets, weights))
            statistics, _ = self.update(batch, aims.__getitem__, counted)
            return done + 1, sums + statistics

        first = (tf.zeros_like(due), self._no_statistics)
        return tf.while_loop(lambda done, _: done < due, update, first)[1]

    def update(
        self, slots: tf.Tensor, targets_of: Callable[[str], Aim], weights: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Update the heads in order. Returns the statistics, and the acting head's errors."""
        observation, action = self._fuse(self._store.before)(slots)
        updates = {
            name: self._update_head(name, observation, action, targets_of(name), weights)
            for name in self._spec.order
        }
        if self._settings.target_network and self._settings.target_network.tau:
            self._heads.move_copies(self._clock.numbers.tau)
        _, errors, q = updates[self._spec.actor]
        scale = self._heads.scale
        mean_q = scale.unscaled(tf.reduce_mean(ActionValues(q, observation.get(MASK)).max()))
        self._fuse(scale.follow)(weights * errors)
        return tf.stack([1.0, *(updates[name][0] for name in self._spec.heads), mean_q]), errors

    def _update_head(
        self,
        name: str,
        observation: Observation,
        action: tf.Tensor,
        aim: Aim,
        weights: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """One step down the gradient. Returns the loss, errors and mean values from before it."""
        head, kind, penalties = self._spec.heads[name], self._heads.kinds[name], list[tf.Tensor]()
        # At w = 0 a blend is left out, or XLA would round otherwise than for the base target.
        prediction = head.prediction if self._settings.q_weight != 0 else OWN_VALUE

        def q() -> tf.Tensor:
            other = self._spec.mixed_with(name)
            estimate = tf.stop_gradient(
                at_action(self._heads.estimates(other, observation), action)
            )
            return estimate if head.distribution else self._heads.kinds[other].mean(estimate)

        with tf.GradientTape() as tape:
            every = self._heads.estimates(name, observation, penalties=penalties)
            own = every[:, 0] if head.kind == "v" else at_action(every, action)
            estimates = Estimates(own, tf.stop_gradient(own), q, self._clock.numbers.q_weight)
            predicted = prediction.compute(estimates)
            loss = tf.reduce_mean(weights * kind.loss(predicted, aim.encoded))
            objective = sum(penalties, start=loss)
        variables = [variable.value for variable in self._heads.trainable(name)]
        gradients = tape.gradient(objective, variables, unconnected_gradients="zero")
        self._fuse(self._apply)(name, gradients)
        return loss, tf.where(weights > 0, aim.mean - kind.mean(predicted), 0.0), kind.mean(every)

    def _sample(self, uniforms: tf.Tensor) -> tuple[tf.Tensor, Trajectories, tf.Tensor]:
        slots = self.sampler.batch(self._clock.steps, uniforms)
        trajectories = self._store.trajectories(slots, self._settings.n_step, self._clock.steps)
        weights = _known(trajectories)
        if self.sampler.priorities:
            weights *= self.sampler.priorities.importance(slots, self._clock.numbers.beta)
        return slots, trajectories, weights

    def _apply(self, name: str, gradients: list[tf.Tensor]) -> None:
        self._optimizers[name].apply(gradients, self._heads.trainable(name))

    def _rate(self, name: str) -> tf.Tensor:
        return self._clock.numbers.learning_rate * self._spec.heads[name].learning_rate_factor


def _known(trajectories: Trajectories) -> tf.Tensor:
    """Nothing is learned from a transition whose next state has no known value."""
    return tf.cast(~trajectories.unknown[:, 0], tf.float32)
