"""The weights that training changes: online networks, their lagging copies, input statistics."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from qvkeras.envs.spaces import MASK, VECTOR
from qvkeras.networks.models import Models
from qvkeras.networks.weights import Weights
from qvkeras.xla.fusing import Fuse
from qvkeras.xla.packing import Packing

MAX_PACKED_SIZE = 1024  # copying a larger weight out of the shared vector costs more

Observation = Mapping[str, tf.Tensor]  # the parts that `Spaces.parts` describes


class Block:
    """A set of weights for a Keras model, kept apart from the model's own.

    Small trainable weights share one vector, which halves the time to compile and the cost of
    each call from the host.
    """

    def __init__(self, model: keras.Model, may_pack: bool) -> None:
        self.model = model
        weights = dict(enumerate(model.trainable_variables))
        self._packing = Packing(
            {
                index: tuple(weight.shape)
                for index, weight in weights.items()
                if may_pack and math.prod(weight.shape) <= MAX_PACKED_SIZE and not weight.constraint
            }
        )
        self._apart = [index for index in weights if index not in self._packing.shapes]
        self.trainable = [_variable_like(weights[index]) for index in self._apart]
        if self._packing.size:
            self.trainable.append(keras.Variable(tf.zeros(self._packing.size), name="packed"))
        self.state = [_variable_like(v) for v in model.non_trainable_variables]
        self.load(model)

    @property
    def variables(self) -> list[keras.Variable]:
        return self.trainable + self.state

    def __call__(self, inputs: Any, penalties: list[tf.Tensor] | None = None) -> Any:
        """Run the model. Given `penalties`, run it in training mode and add its own losses."""
        training = penalties is not None
        outputs, new_state, losses = self.model.stateless_call(
            self._unpacked(), self._state(), inputs, training=training, return_losses=True
        )
        if penalties is not None:
            penalties += losses
            for variable, value in zip(self.state, new_state, strict=True):
                variable.assign(value)
        return outputs

    def load(self, model: keras.Model) -> None:
        """Take the values of a model of the same architecture."""
        weights = dict(enumerate(variable.value for variable in model.trainable_variables))
        values = [weights[index] for index in self._apart]
        if self._packing.size:
            values.append(self._packing.pack(weights))
        values += [variable.numpy() for variable in model.non_trainable_variables]
        for variable, value in zip(self.variables, values, strict=True):
            variable.assign(value)

    def weights(self) -> list[tf.Tensor]:
        """In the order of `model.get_weights()`."""
        owners = self.model.trainable_variables + self.model.non_trainable_variables
        values = dict(zip(map(id, owners), self._unpacked() + self._state(), strict=True))
        return [values[id(weight)] for weight in self.model.weights]

    def move_toward(self, online: "Block", tau: tf.Tensor | None) -> None:
        """Go the share `tau` of the way to `online`, or all of it."""
        for own, other in zip(self.variables, online.variables, strict=True):
            blend = tau is not None and own.dtype == "float32"
            own.assign(own + tau * (other - own) if blend else other)

    def _state(self) -> list[tf.Tensor]:
        return [tf.convert_to_tensor(variable) for variable in self.state]

    def _unpacked(self) -> list[tf.Tensor]:
        values = [tf.convert_to_tensor(variable) for variable in self.trainable]
        weights = self._packing.unpack(values.pop()) if self._packing.size else {}
        weights |= zip(self._apart, values, strict=True)
        return [weights[index] for index in sorted(weights)]


class Encoder:
    """The encoder model, with the running mean and variance that it standardizes by."""

    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self.moments = (
            tf.Variable(tf.zeros((2, *model.weights[0].shape))) if model.weights else None
        )

    def __call__(self, observation: Observation) -> Any:
        parts = {name: part for name, part in observation.items() if name != MASK}
        return self.model.stateless_call([], self.statistics(), parts)[0]

    def statistics(self) -> list[tf.Tensor]:
        if self.moments is None:
            return []
        mean, variance = tf.unstack(self.moments)
        return [mean, tf.where(variance > 0, variance, 1.0)]  # a constant input is only centred

    def watch(self, observation: Observation, count: tf.Tensor) -> None:
        """Add the `count`-th observation to the statistics, by Welford's method."""
        if self.moments is not None:
            mean, variance = tf.unstack(self.moments)
            gap = observation[VECTOR][: mean.shape[0]] - mean
            rate = 1 / tf.cast(count, tf.float32)
            moments = [mean + rate * gap, (1 - rate) * (variance + rate * gap * gap)]
            self.moments.assign(tf.stack(moments))


class Networks:
    """Every head as a chain of blocks, and a second chain for each head with a lagging copy."""

    def __init__(self, models: Models, lagging: Sequence[str], may_pack: bool, fuse: Fuse) -> None:
        self.encoder = Encoder(models.encoder)
        self._encode = fuse(self.encoder.__call__)
        self._read_weights = tf.function(self._weights, autograph=False)
        shared = [] if models.trunk is None else [Block(models.trunk, may_pack)]
        self.online = {
            name: [*shared, Block(model, may_pack)] for name, model in models.heads.items()
        }
        self.copies = {
            name: [Block(block.model, may_pack) for block in self.online[name]] for name in lagging
        }

    def values(
        self,
        head: str,
        observation: Observation,
        *,
        lagging: bool = False,
        penalties: list[tf.Tensor] | None = None,
    ) -> tf.Tensor:
        """A head's outputs, [batch, actions] or [batch, 1]. `penalties` is as in `Block`."""
        x = self._encode(observation)
        for block in self.copies[head] if lagging and head in self.copies else self.online[head]:
            x = block(x, penalties)
        return x

    def trainable(self, head: str) -> list[keras.Variable]:
        return [variable for block in self.online[head] for variable in block.trainable]

    def move_copies(self, tau: tf.Tensor | None = None) -> None:
        for head, copies in self.copies.items():
            for copy, online in zip(copies, self.online[head], strict=True):
                copy.move_toward(online, tau)

    def load(self, models: Models) -> None:
        for name, block in self._blocks.items():
            block.load(models.by_name[name])
        self.move_copies()

    def get_weights(self) -> Weights:
        return tf.nest.map_structure(lambda tensor: tensor.numpy(), self._read_weights())

    @property
    def variables(self) -> dict[str, tf.Variable]:
        blocks = self._blocks | {
            f"copy_of_{head}/{block.model.name}": block
            for head, copies in self.copies.items()
            for block in copies
        }
        variables = {
            f"{name}/{index}": variable.value
            for name, block in blocks.items()
            for index, variable in enumerate(block.variables)
        }
        return variables | (
            {} if self.encoder.moments is None else {"moments": self.encoder.moments}
        )

    def _weights(self) -> dict[str, list[tf.Tensor]]:
        weights = {name: block.weights() for name, block in self._blocks.items()}
        return weights | {self.encoder.model.name: self.encoder.statistics()}

    @property
    def _blocks(self) -> dict[str, Block]:
        return {block.model.name: block for chain in self.online.values() for block in chain}


def _variable_like(variable: keras.Variable) -> keras.Variable:
    twin = keras.Variable(variable.numpy(), dtype=variable.dtype, name=variable.name)
    twin.constraint = variable.constraint
    return twin
