import keras
import numpy as np
import pytest
import tensorflow as tf

from qvkeras.agent import lean_layers


def values_and_gradients(layer, x, weights, upstream, jit_compile):
    layer.build(x.shape)
    layer.set_weights(weights)

    @tf.function(jit_compile=jit_compile, autograph=False)
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return y, *tape.gradient(y, [x, *(w.value for w in layer.weights)], upstream)

    return run(tf.constant(x))


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(("batch", "inputs", "units"), [(1, 1, 9), (5, 8, 2), (33, 50, 100)])
@pytest.mark.parametrize("name", ["Dense", "LayerNormalization"])
def test_a_lean_layer_gives_the_values_and_gradients_of_keras(
    name, batch, inputs, units, jit_compile
):
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(size=shape).astype("float32")

    if name == "Dense":
        arguments, x, weights = [units], normal(batch, inputs), [normal(inputs, units)]
    else:
        arguments, x, weights = [], 3 + normal(batch, units), [normal(units)]
    case = x, [*weights, normal(units)], tf.constant(normal(batch, units))
    expected = values_and_gradients(getattr(keras.layers, name)(*arguments), *case, False)
    found = values_and_gradients(getattr(lean_layers, name)(*arguments), *case, jit_compile)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=3e-5)
