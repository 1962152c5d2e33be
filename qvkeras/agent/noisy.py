"""Noisy networks (Fortunato et al. 2018): a Dense weight is μ + σ ε, with μ and σ both learned.

The model's own weights are μ, so evaluation and exports have no noise.
"""

import math
from collections.abc import Callable

import keras
import tensorflow as tf

from qvkeras.networks.layers import layers_of
from qvkeras.xla.block import Block

FIRST_SIGMA = 0.5  # over the root of the layer's inputs


@tf.function(jit_compile=True, autograph=False)  # outside XLA, a seed gives other numbers
def _normal(count: int, seed: tf.Tensor) -> tf.Tensor:
    return tf.random.stateless_normal([count], seed, alg="philox")


class NoisyBlock(Block):
    def __init__(self, model: keras.Model, may_pack: bool, seed: Callable[[], tf.Tensor]) -> None:
        self._seed = seed
        position = {id(weight): index for index, weight in enumerate(model.trainable_variables)}
        dense = [layer for layer in layers_of(model) if isinstance(layer, keras.layers.Dense)]
        # Each layer's inputs and units, and where its kernel and bias are among the weights.
        self._layers = [
            (
                layer.kernel.shape[0],
                layer.units,
                [position[id(w)] for w in layer.trainable_variables],
            )
            for layer in dense
            if layer.trainable_variables
        ]
        # One σ for each weight of a layer: the rows are its inputs', and then the bias's.
        self._sigmas = [keras.Variable(tf.zeros((n + 1, m))) for n, m, _ in self._layers]
        super().__init__(model, may_pack)

    @property
    def trainable(self) -> list[keras.Variable]:
        return super().trainable + self._sigmas

    def load(self, model: keras.Model) -> None:
        super().load(model)
        for sigma in self._sigmas:
            sigma.assign(tf.fill(sigma.shape, FIRST_SIGMA / math.sqrt(sigma.shape[0] - 1)))

    def _in_use(self) -> list[tf.Tensor]:
        """Factorized noise: one number for each input, times one for each unit."""
        weights = super()._in_use()
        sizes = [size for inputs, units, _ in self._layers for size in (inputs, units)]
        if not sizes:
            return weights
        normal = _normal(sum(sizes), self._seed())
        factors = iter(tf.split(tf.sign(normal) * tf.sqrt(tf.abs(normal)), sizes))
        for sigma, (_, _, positions) in zip(self._sigmas, self._layers, strict=True):
            rows, columns = next(factors), next(factors)
            noise = sigma * tf.pad(rows, [(0, 1)], constant_values=1)[:, None] * columns
            for index, part in zip(positions, (noise[:-1], noise[-1]), strict=False):
                weights[index] += part
        return weights
