"""Live progress of a run."""

from collections import deque
from statistics import fmean

from rich.progress import TimeRemainingColumn

from qvkeras.cli.bar import Bar
from qvkeras.cli.output import describe_mean
from qvkeras.training.events import Evaluated, Event, Notice, Playing, Progress, Started


class RunProgress(Bar):
    def __init__(self) -> None:
        super().__init__(TimeRemainingColumn())
        self._recent: deque[float] = deque(maxlen=20)
        self._best, self._done, self._line = "", 0, ""

    def __call__(self, event: Event) -> None:
        match event:
            case Started(config, steps):
                settings = config.settings
                self._unit = "steps" if settings.steps else "episodes"
                self._budget = getattr(settings, self._unit)
                resumed = f", from step {steps:,}" if steps else ""
                heading = f"Training {config.agent.name} on {config.env.id}, seed {config.seed}"
                self._done = getattr(event, self._unit)
                self.start(heading + resumed, self._done, self._budget)
            case Playing():
                self.show(self._done, f"{self._line}  {event}".strip())
            case Evaluated(row):
                self._best = describe_mean(row["best_return"], row["best_standard_error"])
            case Notice(message):
                self.say(message)
            case Progress():
                self._advance(event)

    def _advance(self, event: Progress) -> None:
        self._recent.extend(row["return"] for row in event.finished)
        self._done = getattr(event, self._unit)
        self._line = f"{self._done:,}/{self._budget:,} {self._unit}"
        parts = [self._line]
        if self._recent:
            parts.append(f"return {fmean(self._recent):.4g}")
        if self._best:
            parts.append(f"best {self._best}")
        self.show(self._done, "  ".join(parts))
