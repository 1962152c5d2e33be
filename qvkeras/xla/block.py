"""A Keras model's weights, kept apart from the model and packed."""

import math
from typing import Any

import keras
import tensorflow as tf

from qvkeras.xla.packing import Packing

MAX_PACKED_SIZE = 1024  # copying a larger weight out of the shared vector costs more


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
        self._stored = [_variable_like(weights[index]) for index in self._apart]
        if self._packing.size:
            self._stored.append(keras.Variable(tf.zeros(self._packing.size), name="packed"))
        self.state = [_variable_like(v) for v in model.non_trainable_variables]
        self.load(model)

    @property
    def trainable(self) -> list[keras.Variable]:
        return self._stored

    @property
    def variables(self) -> list[keras.Variable]:
        return self.trainable + self.state

    def __call__(self, inputs: Any, penalties: list[tf.Tensor] | None = None) -> Any:
        """Run the model. Given `penalties`, run it in training mode and add its own losses."""
        training = penalties is not None
        outputs, new_state, losses = self.model.stateless_call(
            self._in_use(), self._state(), inputs, training=training, return_losses=True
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
        for variable, value in zip(self._stored + self.state, values, strict=True):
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

    def _in_use(self) -> list[tf.Tensor]:
        return self._unpacked()

    def _state(self) -> list[tf.Tensor]:
        return [tf.convert_to_tensor(variable) for variable in self.state]

    def _unpacked(self) -> list[tf.Tensor]:
        values = [tf.convert_to_tensor(variable) for variable in self._stored]
        weights = self._packing.unpack(values.pop()) if self._packing.size else {}
        weights |= zip(self._apart, values, strict=True)
        return [weights[index] for index in sorted(weights)]


def _variable_like(variable: keras.Variable) -> keras.Variable:
    twin = keras.Variable(variable.numpy(), dtype=variable.dtype, name=variable.name)
    twin.constraint = variable.constraint
    return twin
