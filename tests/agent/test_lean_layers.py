import keras
import numpy as np
import pytest
import tensorflow as tf

from qvkeras.xla.lean_layers import make_lean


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
    ("name", "options", "shape"),
    [
        ("Dense", {"units": 9}, (1, 1)),
        ("Dense", {"units": 2}, (5, 8)),
        ("Dense", {"units": 100, "activation": "tanh"}, (33, 50)),
        ("Dense", {"units": 512}, (3, 2000)),
        ("Dense", {"units": 3}, (2, 4, 5)),
        ("LayerNormalization", {}, (1, 9)),
        ("LayerNormalization", {}, (33, 100)),
        ("LayerNormalization", {}, (2, 3, 4, 16)),
        ("LayerNormalization", {"axis": [1, 2]}, (2, 3, 4)),
        ("Conv2D", {"filters": 4, "kernel_size": (3, 2), "activation": "relu"}, (1, 6, 5, 2)),
        ("Conv2D", {"filters": 5, "kernel_size": 4, "strides": (3, 2)}, (7, 11, 12, 3)),
        ("Conv2D", {"filters": 5, "kernel_size": 4, "strides": 2}, (7, 19, 12, 3)),
        ("Conv2D", {"filters": 2, "kernel_size": 3, "padding": "same"}, (2, 5, 5, 3)),
    ],
)
def test_a_lean_layer_gives_the_values_and_gradients_of_keras(name, options, shape, jit_compile):
    x = 1 + np.random.default_rng(0).normal(size=shape)
    stock, lean = (getattr(keras.layers, name)(**options) for _ in range(2))
    make_lean([lean])
    assert type(lean) is not type(stock)
    expected, found = (
        values_and_gradients(stock, x, False),
        values_and_gradients(lean, x, jit_compile),
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=5e-6 * np.abs(theirs).max())


@pytest.mark.parametrize("jit_compile", [False, True])
def test_four_frames_of_bytes_become_channels(jit_compile):
    frames = np.random.default_rng(0).integers(256, size=(3, 4, 6, 5), dtype="uint8")
    make_lean([layer := keras.layers.Permute((2, 3, 1))])
    found = tf.function(layer, jit_compile=jit_compile, autograph=False)(frames)
    np.testing.assert_array_equal(found, frames.transpose(0, 2, 3, 1))
