import pytest
import tensorflow as tf

from qvkeras.rules.losses import LOSSES


@pytest.mark.parametrize(
    ("name", "values", "slopes"),
    [
        ("squared", [9, 0.25, 0, 1, 4], [-6, -1, 0, 2, 4]),
        ("half_squared", [4.5, 0.125, 0, 0.5, 2], [-3, -0.5, 0, 1, 2]),
        ("huber", [2.5, 0.125, 0, 0.5, 1.5], [-1, -0.5, 0, 1, 1]),
    ],
)
def test_loss(name, values, slopes):
    errors = tf.Variable([-3, -0.5, 0, 1, 2])
    with tf.GradientTape() as tape:
        loss = LOSSES[name](errors)
    assert loss.numpy().tolist() == values
    assert tape.gradient(loss, errors).numpy().tolist() == slopes
