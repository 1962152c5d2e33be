"""Experience replay: uniform, prioritized or none, with n-step returns."""

from typing import NamedTuple

import tensorflow as tf

from qvkeras.agent.networks import Observation
from qvkeras.envs.spaces import Spaces
from qvkeras.experience.priorities import Priorities
from qvkeras.experience.storage import Columns, Frames, Table, row_bytes
from qvkeras.spec.settings import Settings


class Transition(NamedTuple):
    observation: Observation
    action: tf.Tensor
    reward: tf.Tensor
    terminal: tf.Tensor  # nothing follows, as far as learning is concerned
    ended: tf.Tensor  # the next transition belongs to another episode
    next_observation: Observation
    next_action: tf.Tensor
    strayed: tf.Tensor | None = None  # the action was not greedy. Only `n_step_cut` needs it.


class Batch(NamedTuple):
    """With n-step returns, `reward` and `discount` cover the way to `next_observation`."""

    observation: Observation
    action: tf.Tensor
    reward: tf.Tensor
    discount: tf.Tensor
    next_observation: Observation
    next_action: tf.Tensor


class Replay:
    """The caller counts transitions: number n goes to slot n modulo the capacity."""

    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        self._settings, self._parts = settings, list(spaces.parts)
        self.capacity = _capacity(settings)
        self._table = Table(_columns(spaces, settings), self.capacity)
        self._frames = None
        if _shares_frames(spaces, settings):
            self._frames = Frames(*spaces.parts[self._parts[0]], self.capacity)
        self.priorities = None
        if settings.replay.type == "prioritized":
            self.priorities = Priorities(self.capacity, settings.replay.alpha, settings.batch_size)

    @staticmethod
    def bytes_needed(spaces: Spaces, settings: Settings) -> int:
        capacity = _capacity(settings)
        needed = capacity * row_bytes(_columns(spaces, settings))
        if _shares_frames(spaces, settings):
            [((depth, *frame_shape), dtype)] = spaces.parts.values()
            frame_bytes = row_bytes({"frame": (tuple(frame_shape), dtype)})
            needed += Frames.slots(depth, capacity) * frame_bytes
        return needed + (5 * capacity if settings.replay.type == "prioritized" else 0)

    def begin(self, observation: Observation, count: tf.Tensor) -> None:
        """Start an episode that no `add` announced: the first, or one after an abandoned one."""
        if self._frames:
            [stack] = observation.values()
            self._frames.append(stack, keep=stack.shape[0])
        newest = (count - 1) % self.capacity
        self._table.write(newest, self._table.read(newest) | {"ended": tf.constant(1.0)})

    def add(self, number: tf.Tensor, transition: Transition, following: Observation) -> None:
        """`following` is what the agent sees next: after an end, the new episode's start."""
        row = {n: tf.cast(getattr(transition, n), tf.float32) for n in _scalars(self._settings)}
        if self._frames:
            [next_stack], [first_stack] = transition.next_observation.values(), following.values()
            row["frame"] = self._frames.written - 1
            keep = 1 + tf.cast(transition.ended, tf.int64) * first_stack.shape[0]
            self._frames.append(tf.concat([next_stack[-1:], first_stack], axis=0), keep)
        else:
            for part in self._parts:
                row[f"now/{part}"] = transition.observation[part]
                row[f"next/{part}"] = transition.next_observation[part]
        self._table.write(number % self.capacity, row)
        if self.priorities:
            self.priorities.admit(number % self.capacity)

    def choose(self, count: tf.Tensor, uniforms: tf.Tensor) -> tf.Tensor:
        """The slots of the next batch, after `count` transitions."""
        if self._settings.replay.type == "none":
            # The newest transitions that have all their n rewards. Each is used once.
            return (count + tf.range(self._settings.train_every, dtype=tf.int64)) % self.capacity
        slots = self._draw(count, uniforms)
        return self._redraw_overwritten(self._frames, count, slots) if self._frames else slots

    def batch(self, slots: tf.Tensor, count: tf.Tensor, gamma: tf.Tensor) -> Batch:
        first = last = self._table.read(slots)
        reward, discount = first["reward"], gamma * (1 - first["terminal"])
        if (n := self._settings.n_step) > 1:
            ahead, newest = tf.range(n, dtype=tf.int64), (count - 1) % self.capacity
            window = self._table.read(self._wrap(slots[:, None] + ahead))
            stops = window["ended"]
            if self._settings.n_step_cut:  # as in Watkins's Q(λ): stop if the next action strays
                stops += tf.pad(window["strayed"][:, 1:], [(0, 0), (0, 1)])
            unbroken = tf.cumsum(stops, axis=1, exclusive=True) == 0
            inside = unbroken & (ahead <= self._wrap(newest + self.capacity - slots)[:, None])
            discounts = tf.where(inside, gamma * (1 - window["terminal"]), 1.0)
            weights = tf.math.cumprod(discounts, axis=1, exclusive=True)
            reward = tf.reduce_sum(tf.where(inside, weights * window["reward"], 0.0), axis=1)
            discount = weights[:, -1] * discounts[:, -1]
            length = tf.reduce_sum(tf.cast(inside, tf.int64), axis=1)
            last = self._table.read(self._wrap(slots + length - 1))
        if self._frames:
            observation = {self._parts[0]: self._frames.stacks(first["frame"])}
            next_observation = {self._parts[0]: self._frames.stacks(last["frame"] + 1)}
        else:
            observation = {part: first[f"now/{part}"] for part in self._parts}
            next_observation = {part: last[f"next/{part}"] for part in self._parts}
        action, next_action = (tf.cast(a, tf.int32) for a in (first["action"], last["next_action"]))
        return Batch(observation, action, reward, discount, next_observation, next_action)

    def rings(self, count: int) -> dict[str, tuple[tf.Variable, int]]:
        """The large variables, each with how many of its rows hold data."""
        filled = min(count, self.capacity)
        rings = {name: (ring.variable, filled) for name, ring in self._table.rings.items()}
        if self._frames:
            rings["frames"] = (self._frames.ring.variable, self._frames.in_use)
        return rings

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """The state beside the rings."""
        variables = self.priorities.variables if self.priorities else {}
        return variables | ({"frames_written": self._frames.written} if self._frames else {})

    def _wrap(self, slots: tf.Tensor) -> tf.Tensor:
        """Modulo the capacity, for numbers below twice that. XLA would divide for each column."""
        return tf.where(slots < self.capacity, slots, slots - self.capacity)

    def _draw(self, count: tf.Tensor, uniforms: tf.Tensor) -> tf.Tensor:
        if self.priorities:
            return self.priorities.sample(uniforms)
        return tf.cast(uniforms * tf.cast(tf.minimum(count, self.capacity), tf.float64), tf.int64)

    def _redraw_overwritten(self, frames: Frames, count: tf.Tensor, slots: tf.Tensor) -> tf.Tensor:
        """Very short episodes use up frames faster than slots, which spoils the oldest slots."""

        def spoiled(slots: tf.Tensor) -> tf.Tensor:
            return frames.overwritten(self._table.read(slots)["frame"])

        def redraw(attempt: tf.Tensor, slots: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            uniforms = tf.random.stateless_uniform(slots.shape, [count, attempt], dtype=tf.float64)
            return attempt + 1, tf.where(spoiled(slots), self._draw(count, uniforms), slots)

        first = (tf.zeros_like(count), slots)
        return tf.while_loop(lambda _, slots: tf.reduce_any(spoiled(slots)), redraw, first)[1]


def _capacity(settings: Settings) -> int:
    if settings.replay.type == "none":
        return settings.train_every + settings.n_step - 1
    return settings.replay.capacity


def _shares_frames(spaces: Spaces, settings: Settings) -> bool:
    return spaces.stacked_frames and settings.replay.type != "none"


def _scalars(settings: Settings) -> list[str]:
    names = ["action", "reward", "terminal", "ended", "next_action"]
    return names + ["strayed"] * settings.n_step_cut


def _columns(spaces: Spaces, settings: Settings) -> Columns:
    columns: dict[str, tuple[tuple[int, ...], str]] = dict.fromkeys(
        _scalars(settings), ((), "float32")
    )
    if _shares_frames(spaces, settings):
        return columns | {"frame": ((), "int64")}
    for time in ("now", "next"):
        columns |= {f"{time}/{part}": column for part, column in spaces.parts.items()}
    return columns
