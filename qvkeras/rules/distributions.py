"""The kinds of value that a head can learn: a number, or one of three distributions.

A head's outputs become its *estimate*: the number, the quantiles or the probabilities. The mean
is linear in each of those, so `w_mixed` blends estimates of any kind. `estimate`, `mean` and
`distribution` use Keras's operations, since the exported policy is built from them too.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
import tensorflow as tf
from keras import ops

from qvkeras.rules.losses import huber
from qvkeras.rules.values import Distribution, Value

REACH = 300.0  # of the default support, in scaled values
HALF_RANGE = 10.0  # a range that the user gives is scaled to run from minus this to plus this
TINY = 1e-20  # a probability


class Kind(Protocol):
    learns_from_means: bool

    def estimate(self, outputs: tf.Tensor) -> tf.Tensor: ...
    def mean(self, estimate: tf.Tensor) -> tf.Tensor: ...
    def distribution(self, estimate: tf.Tensor) -> Distribution: ...
    def encode(self, target: Value) -> tf.Tensor: ...
    def loss(self, estimate: tf.Tensor, encoded: tf.Tensor) -> tf.Tensor: ...


class Scalar:
    learns_from_means = True

    def __init__(self, of_error: Callable[[tf.Tensor], tf.Tensor]) -> None:
        self._of_error = of_error

    def estimate(self, outputs: tf.Tensor) -> tf.Tensor:
        return outputs

    def mean(self, estimate: tf.Tensor) -> tf.Tensor:
        return estimate

    def distribution(self, estimate: tf.Tensor) -> Distribution:
        return Distribution(estimate[..., None], ops.ones_like(estimate)[..., None])

    def encode(self, target: Value) -> tf.Tensor:
        return target

    def loss(self, estimate: tf.Tensor, encoded: tf.Tensor) -> tf.Tensor:
        return self._of_error(encoded - estimate)


class Quantile:
    """QR-DQN (Dabney et al. 2018): atoms of equal weight, which move."""

    learns_from_means = False

    def __init__(self, atoms: int, kappa: float) -> None:
        self._levels, self._kappa = (np.arange(atoms, dtype="float32") + 0.5) / atoms, kappa

    def estimate(self, outputs: tf.Tensor) -> tf.Tensor:
        return outputs

    def mean(self, estimate: tf.Tensor) -> tf.Tensor:
        return ops.mean(estimate, axis=-1)

    def distribution(self, estimate: tf.Tensor) -> Distribution:
        return Distribution(estimate, ops.zeros_like(estimate) + 1 / len(self._levels))

    def encode(self, target: Value) -> tf.Tensor:
        return tf.stack([target.atoms, target.probabilities], axis=1)

    def loss(self, estimate: tf.Tensor, encoded: tf.Tensor) -> tf.Tensor:
        target = Distribution(*tf.unstack(encoded, axis=1))
        return quantile_loss(estimate, self._levels, target, self._kappa)


class Support:
    """Fixed atoms: evenly spaced in a given range, or else finest near 0 and reaching far."""

    def __init__(self, atoms: int, even: bool) -> None:
        self.even, end = even, HALF_RANGE if even else math.asinh(REACH)
        self.positions, self.step = np.linspace(-end, end, atoms, retstep=True, dtype="float32")
        self.atoms = self.positions if even else np.sinh(self.positions)
        # Added to the logits. Even a little weight on the far atoms would swamp the mean.
        self.prior = np.zeros_like(self.atoms) if even else -2 * np.abs(self.positions)

    def position_of(self, values: tf.Tensor) -> tf.Tensor:
        inside = tf.clip_by_value(values, self.atoms[0], self.atoms[-1])
        return inside if self.even else tf.asinh(inside)


class Categorical:
    """C51 (Bellemare et al. 2017): a probability for each of some fixed atoms."""

    learns_from_means = False

    def __init__(self, support: Support) -> None:
        self._support, self._atoms = support, support.atoms

    def estimate(self, outputs: tf.Tensor) -> tf.Tensor:
        return ops.softmax(outputs + self._support.prior)

    def mean(self, estimate: tf.Tensor) -> tf.Tensor:
        return ops.sum(estimate * self._atoms, axis=-1)

    def distribution(self, estimate: tf.Tensor) -> Distribution:
        return Distribution(ops.zeros_like(estimate) + self._atoms, estimate)

    def encode(self, target: Value) -> tf.Tensor:
        return project(target, self._atoms)

    def loss(self, estimate: tf.Tensor, encoded: tf.Tensor) -> tf.Tensor:
        return -tf.reduce_sum(encoded * tf.math.log(estimate + TINY), axis=1)


class HlGauss(Categorical):
    """HL-Gauss (Farebrother et al. 2024): a number, learned as a Gaussian over bins."""

    learns_from_means = True

    def __init__(self, support: Support, sigma: float) -> None:
        super().__init__(support)
        self._sigma, step = sigma * float(support.step), float(support.step)
        self._edges = np.append(support.positions - step / 2, support.positions[-1] + step / 2)
        if not support.even:  # noise of variance v on x raises the mean of sinh x by exp(v / 2)
            self._atoms = support.atoms / math.exp((self._sigma**2 + step**2 / 12) / 2)

    def encode(self, target: Value) -> tf.Tensor:
        return gaussian_histogram(self._support.position_of(target), self._edges, self._sigma)


def project(target: Distribution, support: np.ndarray) -> tf.Tensor:
    """Each atom's probability goes to its two neighbours in the support, more to the nearer."""
    gaps = np.diff(support)
    below, above = np.append(gaps[0], gaps), np.append(gaps, gaps[-1])
    offsets = tf.clip_by_value(target.atoms, support[0], support[-1])[:, :, None] - support
    shares = tf.nn.relu(1 - tf.maximum(offsets * (1 / above), offsets * (-1 / below)))
    return _expectation(target, shares)


def gaussian_histogram(centres: tf.Tensor, edges: np.ndarray, sigma: float) -> tf.Tensor:
    """The share of a Gaussian around each centre that falls in each bin, of what falls in any."""
    below = tf.math.erf((edges - centres[:, None]) / (sigma * math.sqrt(2)))
    return (below[:, 1:] - below[:, :-1]) / (below[:, -1:] - below[:, :1])


def quantile_loss(
    quantiles: tf.Tensor, levels: np.ndarray, target: Distribution, kappa: float
) -> tf.Tensor:
    """Σ over the levels τ of E |τ − [u < 0]| huber(u), where u is the target less the quantile."""
    errors = target.atoms[:, :, None] - quantiles[:, None, :]
    sizes = huber(errors, kappa) if kappa else tf.abs(errors)
    return tf.reduce_sum(_expectation(target, tf.where(errors < 0, 1 - levels, levels) * sizes), 1)


def _expectation(target: Distribution, for_each_atom: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(target.probabilities[:, :, None] * for_each_atom, axis=1)
