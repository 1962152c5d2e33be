"""Live progress of a run."""

import math
from collections import deque
from statistics import fmean

from rich.progress import TimeRemainingColumn

from qvkeras.cli.bar import Bar
from qvkeras.training.events import Evaluated, Event, Notice, Progress, Started


class RunProgress(Bar):
    def __init__(self) -> None:
        super().__init__(TimeRemainingColumn())
        self._recent: deque[float] = deque(maxlen=20)
        self._best = -math.inf

    def __call__(self, event: Event) -> None:
        match event:
            case Started(config, steps):
                settings = config.settings
                self._unit = "steps" if settings.steps else "episodes"
                self._budget = getattr(settings, self._unit)
                resumed = f", from step {steps:,}" if steps else ""
                heading = f"Training {config.agent.name} on {config.env.id}, seed {config.seed}"
                self.start(heading + resumed, getattr(event, self._unit), self._budget)
            case Evaluated(row):
                self._best = row["best_return"]
            case Notice(message):
                self.say(message)
            case Progress():
                self._advance(event)

    def _advance(self, event: Progress) -> None:
        self._recent.extend(row["return"] for row in event.finished)
        done = getattr(event, self._unit)
        parts = [f"{done:,}/{self._budget:,} {self._unit}"]
        if self._recent:
            parts.append(f"return {fmean(self._recent):.4g}")
        if self._best > -math.inf:
            parts.append(f"best {self._best:.4g}")
        self.show(done, "  ".join(parts))
