"""What a run tells its callbacks. A callback that returns True ends the training early."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qvkeras.runs.config import RunConfig

Row = dict[str, Any]


class Started(NamedTuple):
    """Training begins, or goes on from a checkpoint."""

    config: RunConfig
    steps: int
    episodes: int


class Progress(NamedTuple):
    """A stretch of training is done. `finished` holds its new rows of `episodes.csv`."""

    steps: int
    episodes: int
    finished: list[Row]


class Evaluated(NamedTuple):
    """A new row of `evaluations.csv`."""

    row: Row


class Notice(NamedTuple):
    """Something that the user should read."""

    message: str


Event = Started | Progress | Evaluated | Notice
Callback = Callable[[Event], object]
