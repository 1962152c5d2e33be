import pytest
import tensorflow as tf

from qvkeras.rules.predictions import Estimates, own_value, w_mixed, w_mixed_classical


@pytest.mark.parametrize(
    ("prediction", "w", "values", "slope"),
    [
        (own_value, 0.25, [4, -8], 1),
        (w_mixed, 0.25, [5, -6], 0.75),
        (w_mixed, 0.0, [4, -8], 1),
        (w_mixed_classical, 0.25, [5, -6], 1),
        (w_mixed_classical, 1.0, [8, 0], 1),
    ],
)
def test_prediction(prediction, w, values, slope):
    v, q = tf.Variable([4.0, -8]), tf.constant([8.0, 0])
    with tf.GradientTape() as tape:
        predicted = prediction(Estimates(1 * v, tf.stop_gradient(v), lambda: q, w))
    assert predicted.numpy().tolist() == values
    assert tape.gradient(predicted, v).numpy().tolist() == [slope] * 2
