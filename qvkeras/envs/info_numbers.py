"""Following the user's own numbers in `info` through an episode."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qvkeras.spec.info_keys import SUCCESS, InfoKey

Numbers = tuple[float | None, ...]  # one for each entry of `log_info`: None until it is seen

_JOIN: dict[str, Any] = {
    "last": lambda so_far, new, count: new,
    "sum": lambda so_far, new, count: so_far + new,
    "mean": lambda so_far, new, count: so_far + (new - so_far) / count,
    "max": lambda so_far, new, count: max(so_far, new),
    "min": lambda so_far, new, count: min(so_far, new),
}


class InfoNumbers:
    """Success is read from an episode's last step alone. What is no finite number is skipped."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._keys = [InfoKey.of(entry) for entry in entries]
        self.reads_every_step = any(key.column != SUCCESS for key in self._keys)
        self.restart()

    def restart(self) -> None:
        self._values: list[float | None] = [None] * len(self._keys)
        self._counts = [0] * len(self._keys)

    def read(self, info: Mapping[str, Any], ended: bool) -> Numbers:
        """Take in a step, and sum up the episode so far."""
        for index, key in enumerate(self._keys):
            new = as_number(look_up(info, key.key))
            if new is not None and (ended or key.column != SUCCESS):
                self._counts[index] += 1
                so_far, count = self._values[index], self._counts[index]
                self._values[index] = new if so_far is None else _JOIN[key.how](so_far, new, count)
        return tuple(self._values)


def look_up(info: Any, key: str) -> Any:
    if not isinstance(info, Mapping):
        return None
    if key in info or "." not in key:
        return info.get(key)
    first, _, rest = key.partition(".")
    return look_up(info.get(first), rest)


def as_number(value: Any) -> float | None:
    if value is None or isinstance(value, str | bytes):
        return None
    try:
        number = float(value if isinstance(value, float | int) else np.asarray(value).item())
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None
    return number if math.isfinite(number) else None


def known_values(column: str, values: Sequence[float | None] | np.ndarray) -> np.ndarray:
    """Those to average. Where some episodes report success, one that says nothing has failed."""
    array = np.array(values, float)
    missing = np.isnan(array)
    return np.nan_to_num(array) if column == SUCCESS and not missing.all() else array[~missing]
