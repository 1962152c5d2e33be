import numpy as np
import pytest
import tensorflow as tf

from qvkeras.rules.distributions import (
    Categorical,
    HlGauss,
    Support,
    gaussian_histogram,
    project,
    quantile_loss,
)
from qvkeras.rules.values import ActionDistributions, Distribution, mix


def distribution(atoms, probabilities):
    return Distribution(tf.constant(atoms, tf.float32), tf.constant(probabilities, tf.float32))


def listed(each):
    return each.atoms.numpy().tolist(), each.probabilities.numpy().tolist()


def test_a_distribution_is_shifted_and_scaled_as_a_number_is():
    returns = distribution([[0, 4], [2, 6]], [[0.75, 0.25], [0.5, 0.5]])
    moved = tf.constant([1.0, 3]) + tf.constant([0.5, 0]) * returns - 1
    assert listed(moved) == ([[0, 2], [2, 2]], [[0.75, 0.25], [0.5, 0.5]])
    assert moved.mean().numpy().tolist() == [0.5, 2]
    with pytest.raises(TypeError, match="Blend the actions' chances"):
        returns + returns


def test_a_mixture_keeps_every_atom():
    stops = distribution([[0, 4], [1, 2]], [[0.5, 0.5], [1, 0]])
    mixed = mix([tf.constant([[0.25, 0.75]])], [stops])
    assert listed(mixed) == ([[0, 4, 1, 2]], [[0.125, 0.125, 0.75, 0]])


def test_actions_are_ranked_by_their_means_among_the_legal_ones():
    each = distribution([[[0, 10], [2, 4], [50, 50]]], [[[0.75, 0.25], [0.5, 0.5], [0.5, 0.5]]])
    values = ActionDistributions(each, tf.constant([[1.0, 1, 0]]))
    assert listed(values.max()) == ([[2, 4]], [[0.5, 0.5]])
    assert values.expectation(tf.constant([[0.5, 0.5, 0]])).mean().numpy() == [2.75]


def test_projection_shares_an_atom_between_its_neighbours_and_clips_at_the_ends():
    target = distribution([[0.25, 2.5], [-9, 9], [1, 1]], [[0.5, 0.5], [0.25, 0.75], [0.5, 0.5]])
    projected = project(target, np.float32([0, 1, 3])).numpy().tolist()
    assert projected == [[0.375, 0.125 + 0.125, 0.375], [0.25, 0, 0.75], [0, 1, 0]]


@pytest.mark.parametrize(
    ("kappa", "expected"),
    # The errors are -1 and 3 at the level 1/4, and -2 and 2 at 3/4.
    [
        (0, (0.75 * 1 + 0.25 * 3 + 0.25 * 2 + 0.75 * 2) / 2),
        (1, (0.375 + 0.625 + 0.375 + 1.125) / 2),
    ],
)
def test_quantile_loss(kappa, expected):
    target = distribution([[0, 4]], [[0.5, 0.5]])
    loss = quantile_loss(tf.constant([[1.0, 2]]), np.float32([0.25, 0.75]), target, kappa)
    assert loss.numpy() == pytest.approx([expected])


def test_a_gaussian_histogram_has_the_normal_tables_shares():
    shares = gaussian_histogram(tf.constant([0.0, 2]), np.float32([-2, 0, 2, 4]), sigma=2)
    expected = np.array([[0.3413, 0.3413, 0.1359], [0.1359, 0.3413, 0.3413]]) / 0.8185
    np.testing.assert_allclose(shares, expected, atol=2e-4)


@pytest.mark.parametrize("even", [True, False])
def test_encoding_keeps_the_mean(even):
    means, support = tf.constant([-7.3, -0.01, 0, 0.4, 5]), Support(51, even)
    points = Distribution(means[:, None], tf.ones((5, 1)))
    for kind, target in ((Categorical(support), points), (HlGauss(support, 0.75), means)):
        np.testing.assert_allclose(kind.mean(kind.encode(target)), means, atol=2e-3)
