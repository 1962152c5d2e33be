"""How far a run has come, and the settings that are numbers or schedules at that point.

Those live in a variable, so one compiled program serves every value of them.
"""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from qvkeras.spec.schedule import Schedule, extremes
from qvkeras.spec.settings import Settings


class Numbers(NamedTuple):
    gamma: Any
    q_weight: Any
    exploration: Any
    learning_rate: Any
    tau: Any
    beta: Any
    repeat_share: Any
    n_step_limit: Any

    @classmethod
    def of(cls, settings: Settings) -> "Numbers":
        tau = settings.target_network and settings.target_network.tau
        return cls(
            settings.gamma,
            settings.q_weight,
            settings.exploration.level,
            settings.optimizer.learning_rate,
            tau or 0.0,
            settings.replay.beta,
            settings.exploration.repeat_share,
            settings.n_step_limit or settings.n_step,
        )


class Curve(NamedTuple):
    """Constants, lines and decays are all clip((start + slope t) decay^t, low, high)."""

    start: Any
    slope: Any
    log_decay: Any
    low: Any
    high: Any
    by_episode: Any

    @classmethod
    def of(cls, value: float | Schedule) -> "Curve":
        if not isinstance(value, Schedule):
            return cls(value, 0.0, 0.0, value, value, 0.0)
        slope = (value.end - value.start) / value.over if value.over else 0.0
        by_episode = float(value.unit == "episodes")
        return cls(value.start, slope, math.log(value.decay or 1), *extremes(value), by_episode)


# 1 for each number whose schedule waits with exploration.
_WAITS = [int(name in ("exploration", "repeat_share", "n_step_limit")) for name in Numbers._fields]


class Clock:
    def __init__(self, settings: Settings) -> None:
        self.counts = tf.Variable([0, 0], dtype=tf.int64)
        self._schedules = tf.Variable(_table(settings))
        self.variables = {"counts": self.counts}
        if settings.exploration.waits and settings.scale_values:
            self.variables["waited"] = tf.Variable([0, 0], dtype=tf.int64)

    def load(self, settings: Settings) -> None:
        self._schedules.assign(_table(settings))

    @property
    def steps(self) -> tf.Tensor:
        """Over all copies."""
        return self.counts[0]

    @property
    def episodes(self) -> tf.Tensor:
        """Finished ones."""
        return self.counts[1]

    def tick(self, ended: tf.Tensor) -> None:
        self.counts.assign_add([1, tf.cast(ended, tf.int64)])

    def delay_exploration(self, waiting: tf.Tensor) -> None:
        """While there is nothing to exploit, its schedules stay at their start."""
        if (waited := self.variables.get("waited")) is not None:
            waited.assign(tf.where(waiting, self.counts, waited))

    @property
    def settling(self) -> tf.Tensor:
        """The learning rate, as a share of its highest."""
        highest = Numbers(*tf.unstack(self._curves.high))
        return self.numbers.learning_rate / highest.learning_rate

    @property
    def numbers(self) -> Numbers:
        start, slope, log_decay, low, high, by_episode = self._curves
        steps, episodes = self.steps, self.episodes
        if (waited := self.variables.get("waited")) is not None:
            steps, episodes = steps - waited[0] * _WAITS, episodes - waited[1] * _WAITS
        time = tf.cast(tf.where(by_episode > 0, episodes, steps), tf.float32)
        values = (start + slope * time) * tf.exp(log_decay * time)
        return Numbers(*tf.unstack(tf.clip_by_value(values, low, high)))

    @property
    def _curves(self) -> Curve:
        """Of all the numbers at once."""
        return Curve(*tf.unstack(self._schedules))


def without_numbers(settings: Settings) -> dict[str, Any]:
    """What is left of the settings to decide the compiled program."""
    numbers: dict[str, Any] = {
        **dict.fromkeys(("gamma", "q_weight", "steps", "episodes"), True),
        "exploration": {"epsilon", "temperature", "repeat_share"},
        "optimizer": {"learning_rate"},
        "target_network": {"tau"},
        "replay": {"beta"},
    }
    return settings.model_dump(exclude=numbers) | {"mixes": settings.q_weight != 0}


def _table(settings: Settings) -> list[tuple[float, ...]]:
    return list(zip(*map(Curve.of, Numbers.of(settings)), strict=True))
