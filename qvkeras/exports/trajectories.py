"""Writing the steps of evaluation episodes as a CSV table."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from qvkeras.envs.spaces import Spaces
from qvkeras.errors import InputError
from qvkeras.files import atomic_write, make_folder
from qvkeras.training.play import Move


def check_table_path(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: the name of a table of trajectories must end in .csv.")
    if path.exists():
        raise InputError(f"{path} exists already. Choose another name, or remove it.")


@contextmanager
def tabulating(
    path: Path, spaces: Spaces, info_columns: Sequence[str], first_seed: int
) -> Iterator[Callable[[Move], None]]:
    make_folder(path.parent)
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        try:
            yield _Table(
                csv.writer(text, lineterminator="\n"), spaces, info_columns, first_seed
            ).add
        finally:
            text.detach()


class _Table:
    """Episodes are played side by side, so each waits for those before it."""

    def __init__(
        self, writer: Any, spaces: Spaces, info_columns: Sequence[str], first_seed: int
    ) -> None:
        self._writer, self._next_seed, self._first_seed = writer, first_seed, first_seed
        self._leaves = [x for x in spaces.without_history().leaves if x.kind != "image"]
        self._has_history, self._no_numbers = spaces.history > 1, [None] * len(info_columns)
        self._rows: dict[int, list[list[Any]]] = defaultdict(list)
        self._finished = set[int]()
        writer.writerow(
            [
                *("episode", "seed", "step"),
                *(name for leaf in self._leaves for name in _names(leaf.name, leaf.shape)),
                *_names("action", spaces.action_shape),
                *("reward", "terminated", "truncated"),
                *_names("q", (spaces.action_count,)),
                *info_columns,
            ]
        )

    def add(self, move: Move) -> None:
        seed, inputs, outputs, row, action, result, is_last = move
        cells: list[Any] = [seed - self._first_seed + 1, seed, len(self._rows[seed]) + 1]
        for leaf in self._leaves:
            seen = inputs[leaf.name][row]
            cells += list(
                np.ravel(seen[-1] if self._has_history and leaf.kind != "mask" else seen) * 1
            )
        terminated = is_last and result.terminal
        cells += [
            *np.ravel(action),
            result.reward,
            int(terminated),
            int(is_last and not terminated),
        ]
        self._rows[seed].append(
            [*cells, *outputs["q_values"][row], *(result.numbers or self._no_numbers)]
        )
        if is_last:
            self._finished.add(seed)
        while self._next_seed in self._finished:
            self._writer.writerows(self._rows.pop(self._next_seed))
            self._next_seed += 1


def _names(name: str, shape: tuple[int, ...]) -> list[str]:
    return ["_".join(map(str, (name, *index))) for index in np.ndindex(shape)]
