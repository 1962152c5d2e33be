"""Telling how far a phase of play has come, so that a slow environment never looks stuck."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

LOG_SECONDS = 3

log = logging.getLogger(__name__)


class Playing(NamedTuple):
    """Episodes are being played, and not learned from. The counts are of this phase."""

    phase: str
    episodes: int
    steps: int

    def __str__(self) -> str:
        return f"{self.phase}: {self.steps:,} steps, {self.episodes:,} episodes done"


class Meter:
    def __init__(
        self,
        phase: str = "",
        tell: Callable[[Playing], object] = log.info,
        seconds: float | None = None,
    ) -> None:
        self._tell, self._seconds = tell, LOG_SECONDS if seconds is None else seconds
        self.begin(phase)

    def begin(self, phase: str) -> None:
        self._phase, self._episodes, self._steps = phase, 0, 0
        self._told_at = time.monotonic()

    def count(self, steps: int, episodes: int) -> None:
        self._steps += steps
        self._episodes += episodes
        if (now := time.monotonic()) - self._told_at >= self._seconds:
            self._told_at = now
            self._tell(Playing(self._phase, self._episodes, self._steps))
