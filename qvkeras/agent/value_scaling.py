"""Values in units of the task's own: a user's value is shift + scale × what a head gives.

Only the heads' parameterization changes. Under any shift and scale the fixed point is the same,
so the task is never altered, whether or not its episodes end.
"""

import tensorflow as tf

from qvkeras.agent.clock import Clock
from qvkeras.rules.distributions import HALF_RANGE
from qvkeras.spec.settings import Settings

LARGEST_REWARD = 10.0  # once scaled
MEMORY = 3  # step n weighs n ** (MEMORY - 1) in the statistics
SHIFT_RATE = 1e-4  # for each transition that is learned from


class FixedScale:
    """For a range that the spec gives, or none: the user's own units."""

    head_start = 0  # a loaded scale counts as this many steps

    def __init__(self, value_range: tuple[float, float] | None) -> None:
        low, high = value_range or (-HALF_RANGE, HALF_RANGE)
        self._pair = (low + high) / 2, (high - low) / (2 * HALF_RANGE)
        self.variables: dict[str, tf.Variable] = {}

    @property
    def pair(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The shift and the scale, in float64."""
        shift, scale = self._pair
        return tf.constant(shift, tf.float64), tf.constant(scale, tf.float64)

    @property
    def origin(self) -> tf.Tensor:
        """The scaled value of a user's 0."""
        return self.rewards(tf.zeros(()), tf.zeros(()))

    def rewards(self, rewards: tf.Tensor, discounts: tf.Tensor) -> tf.Tensor:
        """Those for which r + d Q' holds between scaled values, as it does between the user's."""
        shift, scale = self.pair
        centred = tf.cast(rewards, tf.float64) - (1 - tf.cast(discounts, tf.float64)) * shift
        return tf.cast(tf.math.divide_no_nan(centred, scale), tf.float32)

    def unscaled(self, values: tf.Tensor) -> tf.Tensor:
        shift, scale = (tf.cast(number, tf.float32) for number in self.pair)
        return shift + scale * values

    def load(self, shift: float, scale: float) -> None:
        """Start from a trained model's."""

    def watch(self, reward: tf.Tensor, terminal: tf.Tensor) -> None:
        """Take in the newest transition."""

    def follow(self, errors: tf.Tensor) -> None:
        """Take in a batch of scaled errors."""


class RunningScale(FixedScale):
    """The scale is the typical error of the best constant value (after Schaul et al. 2021).

    The shift starts at that constant, and is then learned from the errors, as a bias that every
    head and lagging copy shares (after Naik et al. 2024). The scale is 0 while all rewards agree.
    """

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        # The shift, the scale, the largest error, and the moments of the reward r and of u = 1 − d.
        self._state = tf.Variable(tf.zeros(8, tf.float64))
        self.variables = {"value_scaling": self._state}

    @property
    def pair(self) -> tuple[tf.Tensor, tf.Tensor]:
        return self._state[0], self._state[1]

    def load(self, shift: float, scale: float) -> None:
        self._state.scatter_nd_update([[0], [1]], [shift, scale])

    def watch(self, reward: tf.Tensor, terminal: tf.Tensor) -> None:
        shift, scale, peak, mean_r, mean_u, var_r, var_u, covariance = tf.unstack(self._state)
        r = tf.cast(tf.cast(reward, tf.float32), tf.float64)  # as it is stored
        u = 1 - tf.cast(tf.where(terminal, 0.0, self._clock.numbers.gamma), tf.float64)
        rate = MEMORY / tf.cast(self._clock.steps + MEMORY - 1, tf.float64)
        is_settled = (scale > 0) & (self._clock.steps > self._settings.first_update)
        # The heads must make up for each change of scale, so it slows down as their learning does.
        rate *= tf.cast(tf.where(is_settled, self._clock.settling, 1.0), tf.float64)
        gap_r, gap_u = r - mean_r, u - mean_u
        mean_r, mean_u = mean_r + rate * gap_r, mean_u + rate * gap_u
        var_r = (1 - rate) * (var_r + rate * gap_r * gap_r)
        var_u = (1 - rate) * (var_u + rate * gap_u * gap_u)
        covariance = (1 - rate) * (covariance + rate * gap_r * gap_u)

        constant = tf.math.divide_no_nan(mean_r, mean_u)  # c, for which E[r + d c − c] = 0
        bias = tf.where(mean_u > 0, tf.zeros_like(r), mean_r)  # at γ = 1 there may be none
        square = var_r - 2 * constant * covariance + constant**2 * var_u + bias**2
        error = (r - mean_r) - constant * (u - mean_u)
        peak = tf.maximum((1 - rate / 2) * peak, tf.abs(error))
        measured = tf.sqrt(tf.maximum(square, (peak / LARGEST_REWARD) ** 2))
        if self.head_start:  # trained heads depend on both numbers, so neither may jump
            is_settled = scale > 0
            share = MEMORY / tf.cast(self._clock.steps + self.head_start, tf.float64)
            measured = tf.where(is_settled, scale + share * (measured - scale), measured)
        if self._settings.network.type == "table":  # it suits any scale, and is slow to follow one
            measured = tf.where(is_settled, scale, measured)
        shift, scale = tf.where(is_settled, shift, constant), measured
        self._state.assign([shift, scale, peak, mean_r, mean_u, var_r, var_u, covariance])
        self._clock.delay_exploration(scale == 0)

    def follow(self, errors: tf.Tensor) -> None:
        _, scale, _, _, mean_u, *_ = tf.unstack(self._state)
        rate = min(SHIFT_RATE, 0.01 / errors.shape[0]) * self._clock.settling
        # An error answers to the shift by the factor u only.
        step = tf.cast(rate * tf.reduce_sum(errors), tf.float64) / tf.maximum(mean_u, 1e-3)
        self._state.assign_add(tf.one_hot(0, 8, dtype=tf.float64) * scale * step)
