"""The one store of experience. Transitions go in, and trajectories come out.

Transition n, counted over all N copies, comes from copy n mod N and lies in slot n mod capacity.
So a copy's next transition is N slots further on.
"""

from typing import NamedTuple

import tensorflow as tf

from qvkeras.envs.spaces import MASK, Observation, Spaces
from qvkeras.experience.rings import Columns, Frames, Table, row_bytes
from qvkeras.spec.settings import Settings


class Transition(NamedTuple):
    observation: Observation
    action: tf.Tensor
    strayed: tf.Tensor  # the action was not greedy
    reward: tf.Tensor
    terminal: tf.Tensor  # nothing follows, as far as learning is concerned
    ended: tf.Tensor  # the copy's next transition belongs to another episode
    next_observation: Observation
    next_action: tf.Tensor


class Trajectories(NamedTuple):
    """Consecutive steps of one copy each, as [batch, time]. `slots` lead to the observations."""

    slots: tf.Tensor
    strayed: tf.Tensor
    reward: tf.Tensor
    terminal: tf.Tensor
    ended: tf.Tensor  # or the copy has taken no further step yet
    unknown: tf.Tensor  # a time limit gave no mask, so nothing says what s' is worth


class Store:
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        self._parts, self._copies = list(spaces.parts), settings.copies
        self._scalars = _scalars(settings)
        self.capacity = capacity(settings)
        self._table = Table(_columns(spaces, settings), self.capacity)
        self.frames = None
        if _shares_frames(spaces, settings):
            self.frames = Frames(*spaces.parts[self._parts[0]], self.capacity, self._copies)

    def begin(self, observations: Observation, count: tf.Tensor) -> None:
        """Start episodes that no `add` announced: the first ones, or after abandoned ones."""
        if self.frames:
            self.frames.begin(observations[self._parts[0]])
        newest = count - 1 - tf.range(self._copies, dtype=tf.int64)
        self._table.set_float(newest % self.capacity, "ended", 1.0)

    def add(self, number: tf.Tensor, transition: Transition, following: Observation) -> None:
        """`following` is what the copy shows next: after an end, the new episode's start."""
        row = {name: tf.cast(getattr(transition, name), tf.float32) for name in self._scalars}
        if self.frames:
            [next_stack], [first_stack] = transition.next_observation.values(), following.values()
            copy = number % self._copies
            row["frame"] = self.frames.newest(copy)
            keep = 1 + tf.cast(transition.ended, tf.int64) * first_stack.shape[0]
            self.frames.append(copy, tf.concat([next_stack[-1:], first_stack], axis=0), keep)
        else:
            for part in self._parts:
                row[f"now/{part}"] = transition.observation[part]
                row[f"next/{part}"] = transition.next_observation[part]
        self._table.write(number % self.capacity, row)

    def trajectories(self, slots: tf.Tensor, length: int, count: tf.Tensor) -> Trajectories:
        """`length` steps from each of `slots` on, when `count` transitions have been added."""
        time = tf.range(length, dtype=tf.int64)
        newer = self._wrap((count - 1) % self.capacity + self.capacity - slots)
        last = tf.minimum(newer // self._copies, length - 1)[:, None]
        slots = self._wrap(slots[:, None] + self._copies * tf.minimum(time, last))
        rows = self._table.read(slots)
        terminal, never = rows["terminal"] > 0, tf.zeros(slots.shape, tf.bool)
        unknown = never
        if MASK in self._parts:
            unknown = ~terminal & tf.reduce_all(rows[f"next/{MASK}"] == 0, axis=2)
        strayed = rows["strayed"] > 0 if "strayed" in rows else never
        ended = (rows["ended"] > 0) | (time >= last)
        return Trajectories(slots, strayed, rows["reward"], terminal, ended, unknown)

    def before(self, slots: tf.Tensor) -> tuple[Observation, tf.Tensor]:
        """Each transition's s and a."""
        rows = self._table.read(slots)
        if self.frames:
            observation = {self._parts[0]: self.frames.stacks(rows["frame"])}
        else:
            observation = {part: rows[f"now/{part}"] for part in self._parts}
        return observation, tf.cast(rows["action"], tf.int32)

    def after(self, slots: tf.Tensor) -> tuple[Observation, tf.Tensor]:
        """Each transition's s' and a'."""
        rows = self._table.read(slots)
        if self.frames:
            observation = {self._parts[0]: self.frames.stacks(self.frames.following(rows["frame"]))}
        else:
            observation = {part: rows[f"next/{part}"] for part in self._parts}
        return observation, tf.cast(rows["next_action"], tf.int32)

    def is_spoiled(self, slots: tf.Tensor) -> tf.Tensor:
        """Very short episodes use up frames faster than slots, which spoils the oldest slots."""
        assert self.frames
        return self.frames.overwritten(self._table.read(slots)["frame"])

    def rings(self, count: int) -> dict[str, tuple[tf.Variable, int]]:
        """The large variables, each with how many of its rows hold data."""
        filled = min(count, self.capacity)
        rings = {name: (ring.variable, filled) for name, ring in self._table.rings.items()}
        if self.frames:
            rings["frames"] = (self.frames.ring.variable, self.frames.in_use)
        return rings

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """The state beside the rings."""
        return {"next_frames": self.frames.next_numbers} if self.frames else {}

    def _wrap(self, slots: tf.Tensor) -> tf.Tensor:
        """Modulo the capacity, for numbers below twice that. XLA would divide for each column."""
        return tf.where(slots < self.capacity, slots, slots - self.capacity)


def capacity(settings: Settings) -> int:
    if settings.replay.remembers:
        return settings.replay.capacity
    return settings.learning_period if settings.replay.type == "rollout" else settings.online_steps


def bytes_needed(spaces: Spaces, settings: Settings) -> int:
    rows = capacity(settings)
    needed = rows * row_bytes(_columns(spaces, settings))
    if _shares_frames(spaces, settings):
        [((depth, *frame_shape), dtype)] = spaces.parts.values()
        frame_bytes = row_bytes({"frame": (tuple(frame_shape), dtype)})
        needed += Frames.slots(depth, rows, settings.copies) * frame_bytes
    return needed + (5 * rows if settings.replay.type == "prioritized" else 0)


def _shares_frames(spaces: Spaces, settings: Settings) -> bool:
    """Only a memory can spare a spoiled transition."""
    return spaces.stacked_frames and settings.replay.remembers


def _scalars(settings: Settings) -> list[str]:
    names = ["action", "reward", "terminal", "ended", "next_action"]
    return [*names, "strayed"] if settings.n_step_cut else names


def _columns(spaces: Spaces, settings: Settings) -> Columns:
    columns: dict[str, tuple[tuple[int, ...], str]] = dict.fromkeys(
        _scalars(settings), ((), "float32")
    )
    if _shares_frames(spaces, settings):
        return columns | {"frame": ((), "int64")}
    for time in ("now", "next"):
        columns |= {f"{time}/{part}": column for part, column in spaces.parts.items()}
    return columns
