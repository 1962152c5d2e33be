"""TensorFlow twins of the classic-control tasks, so that XLA can compile the whole loop.

States are float64, as in Gymnasium, with any number of leading batch axes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import tensorflow as tf

from qvkeras.envs.source import EnvSource


class Twin(NamedTuple):
    entry_point: str
    time_limit: int
    start_low: tuple[float, ...]
    start_high: tuple[float, ...]
    # (state, action) -> (next state, reward, terminated)
    step: Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor, tf.Tensor]]
    features: Callable[[tf.Tensor], tf.Tensor] = lambda state: state

    def start(self, uniforms: tf.Tensor) -> tf.Tensor:
        """A start state from one number in [0, 1) for each of its elements."""
        low, high = np.array(self.start_low), np.array(self.start_high)
        return uniforms * (high - low) + low

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.features(state), tf.float32)


def twin_of(source: EnvSource) -> Twin | None:
    """The twin of a stock environment, or None if anything about it could differ."""
    twin = TWINS.get(source.label)
    if twin is None or not source.is_registered or source.args or source.wrappers:
        return None
    spec = gym.spec(source.label)
    stock = (spec.entry_point, spec.max_episode_steps) == (twin.entry_point, twin.time_limit)
    return twin if stock and not spec.kwargs and not spec.additional_wrappers else None


def _cart_pole(state: tf.Tensor, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Barto, Sutton and Anderson (1983), by Euler steps."""
    gravity, pole_mass, total_mass, half_length, dt = 9.8, 0.1, 1.1, 0.5, 0.02
    x, speed, angle, spin = tf.unstack(state, axis=-1)
    force = 20 * tf.cast(action, tf.float64) - 10
    sin, cos = tf.sin(angle), tf.cos(angle)
    push = (force + pole_mass * half_length * spin * spin * sin) / total_mass
    inertia = half_length * (4 / 3 - pole_mass * cos * cos / total_mass)
    spin_change = (gravity * sin - cos * push) / inertia
    speed_change = push - pole_mass * half_length * spin_change * cos / total_mass
    state += dt * tf.stack([speed, speed_change, spin, spin_change], axis=-1)
    fallen = (tf.abs(state[..., 0]) > 2.4) | (tf.abs(state[..., 2]) > 12 * math.tau / 360)
    return state, tf.ones_like(x), fallen


def _mountain_car(state: tf.Tensor, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Moore (1990)."""
    left_wall, right_wall, goal, top_speed = -1.2, 0.6, 0.5, 0.07
    x, speed = tf.unstack(state, axis=-1)
    speed += 0.001 * (tf.cast(action, tf.float64) - 1) - 0.0025 * tf.cos(3 * x)
    speed = _clip(speed, -top_speed, top_speed)
    x = _clip(x + speed, left_wall, right_wall)
    speed = tf.where((x <= left_wall) & (speed < 0), tf.zeros_like(speed), speed)
    return tf.stack([x, speed], axis=-1), -tf.ones_like(x), (x >= goal) & (speed >= 0)


def _acrobot(state: tf.Tensor, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Sutton and Barto's equations, by one Runge-Kutta step."""
    torque, dt = tf.cast(action, tf.float64) - 1, 0.2
    k1 = _acrobot_rates(state, torque)
    k2 = _acrobot_rates(state + dt / 2 * k1, torque)
    k3 = _acrobot_rates(state + dt / 2 * k2, torque)
    k4 = _acrobot_rates(state + dt * k3, torque)
    moved = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    upper, lower, upper_spin, lower_spin = tf.unstack(moved, axis=-1)
    upper, lower = _wrap(upper), _wrap(lower)
    upper_spin = _clip(upper_spin, -4 * math.pi, 4 * math.pi)
    lower_spin = _clip(lower_spin, -9 * math.pi, 9 * math.pi)
    swung_up = -tf.cos(upper) - tf.cos(upper + lower) > 1
    reward = tf.cast(swung_up, tf.float64) - 1
    return tf.stack([upper, lower, upper_spin, lower_spin], axis=-1), reward, swung_up


def _acrobot_rates(state: tf.Tensor, torque: tf.Tensor) -> tf.Tensor:
    # The constants fold in links of unit mass, length and inertia, balanced at their middles.
    gravity = 9.8
    upper, lower, upper_spin, lower_spin = tf.unstack(state, axis=-1)
    sin, cos = tf.sin(lower), tf.cos(lower)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    lower_pull = 0.5 * gravity * tf.sin(upper + lower)
    coriolis = sin * lower_spin * (0.5 * lower_spin + upper_spin)
    upper_pull = 1.5 * gravity * tf.sin(upper) + lower_pull - coriolis
    lower_change = (
        torque + coupling / inertia * upper_pull - 0.5 * upper_spin * upper_spin * sin - lower_pull
    ) / (1.25 - coupling * coupling / inertia)
    upper_change = -(coupling * lower_change + upper_pull) / inertia
    return tf.stack([upper_spin, lower_spin, upper_change, lower_change], axis=-1)


def _acrobot_features(state: tf.Tensor) -> tf.Tensor:
    upper, lower, *spins = tf.unstack(state, axis=-1)
    return tf.stack([tf.cos(upper), tf.sin(upper), tf.cos(lower), tf.sin(lower), *spins], axis=-1)


def _clip(value: tf.Tensor, low: float, high: float) -> tf.Tensor:
    return tf.clip_by_value(value, np.float64(low), np.float64(high))


def _wrap(angle: tf.Tensor) -> tf.Tensor:
    return angle - math.tau * tf.round(angle / math.tau)


_PACKAGE = "gymnasium.envs.classic_control"
TWINS = {
    "CartPole-v1": Twin(
        f"{_PACKAGE}.cartpole:CartPoleEnv", 500, (-0.05,) * 4, (0.05,) * 4, _cart_pole
    ),
    "MountainCar-v0": Twin(
        f"{_PACKAGE}.mountain_car:MountainCarEnv", 200, (-0.6, 0.0), (-0.4, 0.0), _mountain_car
    ),
    "Acrobot-v1": Twin(
        f"{_PACKAGE}.acrobot:AcrobotEnv", 500, (-0.1,) * 4, (0.1,) * 4, _acrobot, _acrobot_features
    ),
}
