"""One description of an environment's spaces, for training, replay and export alike.

An observation is a tree whose ends are *leaves*. Inside the agent it is a dict of *parts*:
`vector` (all leaves that are not images, side by side), each image, and `action_mask`.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np

from qvkeras.envs.masks import flat_mask
from qvkeras.spec.model import Model

VECTOR = "vector"
MASK = "action_mask"
LARGE_IMAGE_SIDE = 36  # the least that the Nature CNN takes
FEW = 64  # up to this many numbers, Python looks at them sooner than NumPy does

Observation = Mapping[str, Any]  # a tensor for each part


def all_finite(array: np.ndarray) -> bool:
    if array.size <= FEW:  # float32 numbers cannot overflow Python's float64 sum
        return math.isfinite(sum(array.ravel().tolist()))
    return bool(np.isfinite(array).all())


class Leaf(Model):
    name: str  # the exported model's input
    path: tuple[str | int, ...]  # the keys that lead to it in an observation
    kind: Literal["continuous", "discrete", "image", "mask"]
    shape: tuple[int, ...]
    dtype: str  # as the exported model takes it
    starts: tuple[int, ...] = ()  # discrete: each element's lowest value
    counts: tuple[int, ...] = ()  # discrete: how many values each element has
    axes: tuple[int, ...] = ()  # image: the order that puts height and width first
    scale: float = 1.0  # image: the factor that brings pixels to at most 1
    ranged: bool = False  # image: scaled instead by the range that each channel has shown

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def is_one_integer(self) -> bool:
        return self.kind == "discrete" and not self.shape

    @cached_property
    def whole_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest value of each element, unless the leaf is float32."""
        if self.kind == "discrete":
            low = np.reshape(self.starts, self.shape)
            return low, np.asarray(low + np.reshape(self.counts, self.shape) - 1)
        return np.array(0), np.array(255 if self.dtype == "uint8" else 1)

    def stacked(self, count: int) -> "Leaf":
        """The leaf of that many observations, oldest first. An image's join its channels."""
        axes = [axis + 1 for axis in self.axes]
        update = {
            "shape": (count, *self.shape),
            "starts": self.starts * count,
            "counts": self.counts * count,
            "axes": (*axes[:2], 0, *axes[2:]) if axes else (),
        }
        return Leaf(**self.model_dump() | update)

    def unstacked(self) -> "Leaf":
        size = self.size // self.shape[0]
        update = {
            "shape": self.shape[1:],
            "starts": self.starts[:size],
            "counts": self.counts[:size],
            "axes": tuple(axis - 1 for axis in self.axes if axis),
        }
        return Leaf(**self.model_dump() | update)


class Spaces(Model):
    leaves: tuple[Leaf, ...]
    action_starts: tuple[int, ...]
    action_counts: tuple[int, ...]
    action_shape: tuple[int, ...]  # () for Discrete
    action_dtype: str = "int64"
    mask_in_info: bool = False  # or anywhere else outside the observation
    mask_from_method: bool = False  # it comes from `action_masks()`
    mask_layout: str = "combinations"  # see `masks.flat_mask`
    stacked_frames: bool = False  # the observation is one image: the last few frames, oldest first
    history: int = 1  # above 1, each leaf but the mask has a first axis of time
    ignored: tuple[tuple[str | int, ...], ...] = ()  # the paths of parts that are left out

    def with_history(self, count: int) -> "Spaces":
        if count == 1:
            return self
        leaves = tuple(x if x.kind == "mask" else x.stacked(count) for x in self.leaves)
        is_one_image = [leaf.kind for leaf in leaves] == ["image"]
        update = {"leaves": leaves, "history": count, "stacked_frames": is_one_image}
        return Spaces(**self.model_dump() | update)

    def without_history(self) -> "Spaces":
        """Of one observation, as the environment gives it."""
        if self.history == 1:
            return self
        leaves = tuple(x if x.kind == "mask" else x.unstacked() for x in self.leaves)
        update = {"leaves": leaves, "history": 1, "stacked_frames": False}
        return Spaces(**self.model_dump() | update)

    @property
    def action_count(self) -> int:
        return math.prod(self.action_counts)

    @cached_property
    def actions(self) -> np.ndarray:
        """The environment's action for each of the agent's, which count from 0."""
        digits = np.unravel_index(np.arange(self.action_count), self.action_counts)
        table = np.stack(digits, axis=-1) + self.action_starts
        return table.reshape(-1, *self.action_shape).astype(np.int64)

    def random_action(self, random: np.random.Generator, mask: np.ndarray | None) -> Any:
        legal = self.actions if mask is None else self.actions[mask != 0]
        return legal[random.integers(len(legal))].tolist()

    @property
    def masked(self) -> bool:
        return bool(self.of_kind("mask"))

    @property
    def has_large_images(self) -> bool:
        sides = [min(leaf.shape[axis] for axis in leaf.axes[:2]) for leaf in self.of_kind("image")]
        return max(sides, default=0) >= LARGE_IMAGE_SIDE

    def fits(self, other: "Spaces") -> bool:
        """Whether a network for one can serve the other."""
        fields: Any = {
            "leaves": {
                "__all__": {"name", "path", "kind", "shape", "dtype", "starts", "counts", "axes"}
            },
            **dict.fromkeys(("action_starts", "action_counts", "action_shape", "history"), True),
        }
        return self.model_dump(include=fields) == other.model_dump(include=fields)

    def of_kind(self, *kinds: str) -> list[Leaf]:
        """Leaves grouped by kind, in the order of `kinds`."""
        return [leaf for kind in kinds for leaf in self.leaves if leaf.kind == kind]

    @property
    def vector_leaves(self) -> list[Leaf]:
        return self.of_kind("continuous", "discrete")

    @property
    def parts(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """The shape and dtype of each part."""
        size = sum(leaf.size for leaf in self.vector_leaves)
        parts: dict[str, tuple[tuple[int, ...], str]] = (
            {VECTOR: ((size,), "float32")} if size else {}
        )
        if self.masked:
            parts[MASK] = ((self.action_count,), "float32")
        for leaf in self.of_kind("image"):
            parts[leaf.name] = (leaf.shape, "float32" if leaf.dtype == "float32" else "uint8")
        return parts

    @property
    def observation_bytes(self) -> int:
        return sum(math.prod(shape) * np.dtype(x).itemsize for shape, x in self.parts.values())

    @property
    def images(self) -> dict[str, tuple[tuple[int, ...], str]]:
        return {name: part for name, part in self.parts.items() if name not in (VECTOR, MASK)}

    @property
    def flat_leaves(self) -> list[Leaf]:
        """Those that lie side by side in the vector, and then the mask."""
        return self.of_kind("continuous", "discrete", "mask")

    @property
    def flat_size(self) -> int:
        return sum(leaf.size for leaf in self.flat_leaves)

    @cached_property
    def mask_leaf(self) -> Leaf:
        return self.of_kind("mask")[0]

    def flat_mask(self, mask: Any) -> np.ndarray:
        return flat_mask(mask, self.action_counts, self.mask_layout)
