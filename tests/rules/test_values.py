import tensorflow as tf

from qvkeras.rules.values import ActionValues

Q = tf.constant([[1.0, 5, 3], [-2, -2, -7]])


def listed(tensor):
    return tensor.numpy().tolist()


def test_without_a_mask_every_action_counts():
    values = ActionValues(Q)
    assert listed(values.max()) == [5, -2]
    assert listed(values.argmax()) == [1, 0]
    assert listed(values.is_best()) == [[False, True, False], [True, True, False]]
    assert listed(values.at([2, 1])) == [3, -2]
    assert listed(values.expectation([[0.5, 0.25, 0.25], [0, 0.5, 0.5]])) == [2.5, -4.5]


def test_an_illegal_action_never_wins_and_spoils_no_sum():
    values = ActionValues(Q, tf.constant([[1.0, 0, 1], [0, 0, 1]]))
    assert listed(values.max()) == [3, -7]
    assert listed(values.argmax()) == [2, 2]
    assert listed(values.is_best()) == [[False, False, True]] * 2
    assert listed(values.at([0, 2])) == [1, -7]
    assert listed(values.expectation([[0.5, 0, 0.5], [0, 0, 1]])) == [2, -7]


def test_an_empty_mask_gives_a_finite_value():
    assert listed(ActionValues(Q, tf.constant([[0.0, 0, 0], [0, 0, 1]])).max()) == [5, -7]
