"""One update of every head from one batch, as the spec describes it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from qvkeras.agent.exploration import ActionValues, probabilities
from qvkeras.agent.networks import Networks, Observation
from qvkeras.agent.optimizers import make_optimizer
from qvkeras.agent.schedules import Numbers
from qvkeras.envs.spaces import MASK
from qvkeras.experience.replay import Batch
from qvkeras.spec.agent import W_MIXED, AgentSpec
from qvkeras.spec.settings import Settings
from qvkeras.spec.targets import w_mixed
from qvkeras.xla.fusing import Fuse

LOSSES: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "squared": tf.square,
    "half_squared": lambda error: 0.5 * tf.square(error),
    "huber": lambda error: tf.where(tf.abs(error) < 1, 0.5 * tf.square(error), tf.abs(error) - 0.5),
}


class Update(NamedTuple):
    """What one head saw, before its weights moved."""

    loss: tf.Tensor
    errors: tf.Tensor
    outputs: tf.Tensor


class Learner:
    def __init__(
        self,
        spec: AgentSpec,
        settings: Settings,
        networks: Networks,
        numbers: Callable[[], Numbers],
        fuse: Fuse,
    ) -> None:
        self._spec, self._settings = spec, settings
        self._networks, self._numbers = networks, numbers
        self._optimizers = {}
        for name in spec.heads:
            self._optimizers[name] = make_optimizer(settings.optimizer, partial(self._rate, name))
            self._optimizers[name].build(networks.trainable(name))
        self._apply = fuse(self._apply_gradients)

    @property
    def variables(self) -> dict[str, tf.Variable]:
        return {
            f"{name}/{index}": variable.value
            for name, optimizer in self._optimizers.items()
            for index, variable in enumerate(optimizer.variables)
        }

    def learn(self, batch: Batch, importance: tf.Tensor | float = 1.0) -> dict[str, Update]:
        """Update the heads in order. Each update sees the ones before it."""
        updates = {name: self._update(name, batch, importance) for name in self._spec.order}
        if self._settings.target_network and self._settings.target_network.tau:
            self._networks.move_copies(self._numbers().tau)
        return updates

    def acting_values(self, observation: Observation) -> ActionValues:
        return _q(self._networks, self._spec.actor, observation)

    def policy(self, observation: Observation) -> tf.Tensor:
        """π(·|s) of the acting head under exploration, for a batch."""
        level = self._numbers().exploration
        return probabilities(self._settings.exploration, level, self.acting_values(observation))

    def _rate(self, name: str) -> tf.Tensor:
        return self._numbers().learning_rate * self._spec.heads[name].learning_rate_factor

    def _update(self, name: str, batch: Batch, importance: tf.Tensor | float) -> Update:
        head, networks = self._spec.heads[name], self._networks
        target = head.rule.compute(_Step(batch, networks, self._spec.source_of(name), self))
        # At w = 0 the blend is left out, or XLA would round otherwise than for the base target.
        mixes = head.target == W_MIXED and self._settings.q_weight != 0
        if mixes:
            q = _q(networks, self._spec.mixed_with(name), batch.observation).at(batch.action)
        penalties: list[tf.Tensor] = []
        with tf.GradientTape() as tape:
            outputs = networks.values(name, batch.observation, penalties=penalties)
            own = outputs[:, 0] if head.kind == "v" else ActionValues(outputs).at(batch.action)
            prediction = own
            if mixes:
                prediction = w_mixed(own, q, self._numbers().q_weight)
                if head.form == "classical":  # the same error, but all of its gradient reaches V
                    prediction = tf.stop_gradient(prediction) + (own - tf.stop_gradient(own))
            errors = target - prediction
            loss = tf.reduce_mean(importance * LOSSES[self._settings.loss](errors))
            objective = sum(penalties, start=loss)
        variables = [variable.value for variable in networks.trainable(name)]
        self._apply(name, tape.gradient(objective, variables, unconnected_gradients="zero"))
        return Update(loss, errors, outputs)

    def _apply_gradients(self, name: str, gradients: list[tf.Tensor]) -> None:
        self._optimizers[name].apply(gradients, self._networks.trainable(name))


class _Step:
    """The `Step` that targets read: a batch, seen through the head `source`."""

    def __init__(self, batch: Batch, networks: Networks, source: str, learner: Learner) -> None:
        self._batch, self._networks, self._source, self._learner = batch, networks, source, learner
        self.reward, self.discount, self.next_action = (
            batch.reward,
            batch.discount,
            batch.next_action,
        )

    def q(self) -> ActionValues:
        return _q(self._networks, self._source, self._batch.observation, lagging=True)

    def next_q(self) -> ActionValues:
        return _q(self._networks, self._source, self._batch.next_observation, lagging=True)

    def next_online_q(self) -> ActionValues:
        return _q(self._networks, self._source, self._batch.next_observation)

    def next_v(self) -> tf.Tensor:
        return self._networks.values(self._source, self._batch.next_observation, lagging=True)[:, 0]

    def next_policy(self) -> tf.Tensor:
        return self._learner.policy(self._batch.next_observation)


def _q(
    networks: Networks, head: str, observation: Observation, *, lagging: bool = False
) -> ActionValues:
    return ActionValues(networks.values(head, observation, lagging=lagging), observation.get(MASK))
