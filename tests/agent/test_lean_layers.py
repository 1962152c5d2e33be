import keras
import numpy as np
import pytest
import tensorflow as tf

from qvkeras.xla import lean_layers


def values_and_gradients(layer, x, jit_compile):
    """With the same random weights and upstream gradient for any layer of these shapes."""
    random = np.random.default_rng(1)
    layer.build(x.shape)
    layer.set_weights([random.normal(size=weight.shape) for weight in layer.weights])
    upstream = random.normal(size=layer.compute_output_shape(x.shape)).astype("float32")

    @tf.function(jit_compile=jit_compile, autograph=False)
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        return y, *tape.gradient(y, [x, *(w.value for w in layer.weights)], tf.constant(upstream))

    return list(run(tf.constant(x, tf.float32)))


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("Dense", [9], (1, 1)),
        ("Dense", [2], (5, 8)),
        ("Dense", [100], (33, 50)),
        ("Dense", [512], (3, 2000)),
        ("LayerNormalization", [], (1, 9)),
        ("LayerNormalization", [], (33, 100)),
        ("FirstConv2D", [4, (3, 2), 1], (1, 6, 5, 2)),
        ("FirstConv2D", [5, 4, 2], (7, 11, 12, 3)),
    ],
)
def test_a_lean_layer_gives_the_values_and_gradients_of_keras(name, arguments, shape, jit_compile):
    x = 1 + np.random.default_rng(0).normal(size=shape)
    stock = getattr(keras.layers, name.removeprefix("First"))
    expected = values_and_gradients(stock(*arguments), x, False)
    found = values_and_gradients(getattr(lean_layers, name)(*arguments), x, jit_compile)
    if name == "FirstConv2D":
        del found[1], expected[1]  # the gradient of the pixels
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=5e-6 * np.abs(theirs).max())
