"""What a run tells its callbacks. A callback that returns True ends the training early."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qvkeras.envs.meter import Playing
from qvkeras.runs.config import RunConfig

__all__ = ["Callback", "Evaluated", "Event", "Notice", "Playing", "Progress", "Row", "Started"]

Row = dict[str, Any]
GetPolicy = Callable[[], Any]  # gives a `Policy` with the weights that training has at the call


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
    policy: GetPolicy | None = None


class Evaluated(NamedTuple):
    """A new row of `evaluations.csv`."""

    row: Row
    policy: GetPolicy | None = None


class Notice(NamedTuple):
    """Something that the user should read."""

    message: str


Event = Started | Progress | Evaluated | Playing | Notice
Callback = Callable[[Event], object]
