"""One description of an environment's spaces, for training, replay and export alike.

An observation is a tree whose ends are *leaves*. Inside the agent it is a dict of *parts*:
`vector` (all leaves that are not images, side by side), each image, and `action_mask`.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np

from qvkeras.errors import InputError
from qvkeras.spec.model import Model

VECTOR = "vector"
MASK = "action_mask"
LARGE_IMAGE_SIDE = 36  # the least that the Nature CNN takes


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

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Spaces(Model):
    leaves: tuple[Leaf, ...]
    action_starts: tuple[int, ...]
    action_counts: tuple[int, ...]
    action_shape: tuple[int, ...]  # () for Discrete
    mask_in_info: bool = False
    stacked_frames: bool = False  # the observation is one image: the last few frames, oldest first

    @property
    def action_count(self) -> int:
        return math.prod(self.action_counts)

    @cached_property
    def actions(self) -> np.ndarray:
        """The environment's action for each of the agent's, which count from 0."""
        digits = np.unravel_index(np.arange(self.action_count), self.action_counts)
        table = np.stack(digits, axis=-1) + self.action_starts
        return table.reshape(-1, *self.action_shape).astype(np.int64)

    @property
    def masked(self) -> bool:
        return bool(self.of_kind("mask"))

    @property
    def has_large_images(self) -> bool:
        sides = [min(leaf.shape[axis] for axis in leaf.axes[:2]) for leaf in self.of_kind("image")]
        return max(sides, default=0) >= LARGE_IMAGE_SIDE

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

    def read(self, observation: Any, info: Mapping[str, Any]) -> dict[str, Any]:
        """Each leaf's value by name, as the environment gave it."""
        values = {}
        for leaf in self.leaves:
            if leaf.kind == "mask" and self.mask_in_info:
                values[MASK] = self._flat_mask(info.get(MASK))
                continue
            value = observation
            for key in leaf.path:
                value = value[key]
            values[leaf.name] = value
        return values

    def _flat_mask(self, mask: Any) -> Any:
        if mask is None:  # a step that gives no mask forbids nothing
            return np.ones(self.action_count, bool)
        if self.action_shape and isinstance(mask, tuple):  # Gymnasium's form: one mask a dimension
            return np.all(np.meshgrid(*mask, indexing="ij"), axis=0).ravel()
        if np.size(mask) != self.action_count:
            raise InputError(
                f"The action_mask has {np.size(mask)} entries for {self.action_count} actions. "
                "Mend it, or ignore it with --set action_mask=false."
            )
        return np.ravel(mask)
