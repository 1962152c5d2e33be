"""Action masks in the forms that environments give them, as one entry for each action."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

METHOD = "action_masks"  # sb3-contrib's convention


def flat_mask(mask: Any, counts: Sequence[int], layout: str) -> np.ndarray:
    """Which actions are legal. `counts` has the size of each dimension of the action space.

    With several dimensions, a mask has an entry for each combination, or a mask for each
    dimension, apart or joined. `layout` settles what the sizes leave open. Raises `ValueError`.
    """
    if len(counts) == 1:
        return _entries(mask, counts[0]).ravel()
    if isinstance(mask, tuple | list) and [np.shape(x) for x in mask] == [(n,) for n in counts]:
        is_also_a_grid = isinstance(mask, list) and list(counts) == [2, 2]
        if not is_also_a_grid or _layout(4, counts, layout) == "dimensions":
            return _combined([_entries(part, n) for part, n in zip(mask, counts, strict=True)])
    entries = _entries(mask, math.prod(counts), sum(counts)).ravel()
    if _layout(entries.size, counts, layout) == "combinations":
        return entries
    return _combined(np.split(entries, np.cumsum(counts)[:-1]))


def _layout(size: int, counts: Sequence[int], layout: str) -> str:
    if sum(counts) != math.prod(counts):
        return "dimensions" if size == sum(counts) else "combinations"
    if layout == "auto":
        raise ValueError(
            f"its {size} entries could be one for each combination of actions, or the masks of "
            "each dimension, joined. Say which, with --set mask_layout=combinations or "
            "--set mask_layout=dimensions"
        )
    return layout


def _entries(mask: Any, *sizes: int) -> np.ndarray:
    try:
        array = np.asarray(mask)
    except ValueError:
        raise ValueError("its parts do not fit the dimensions of the action space") from None
    # Floats may be meant to be added to logits, where 0 is the legal one.
    if array.dtype.kind not in "biuf" or (array.dtype.kind == "f" and not (array >= 0).all()):
        raise ValueError("it must hold 1 for each legal action and 0 for the others")
    if array.size not in sizes:
        raise ValueError(
            f"it has {array.size} entries for {sizes[0]} actions. "
            "Mend it, or ignore it with --set action_mask=false"
        )
    return array != 0


def _combined(masks: Sequence[np.ndarray]) -> np.ndarray:
    return np.all(np.meshgrid(*masks, indexing="ij"), axis=0).ravel()
