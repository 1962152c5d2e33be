"""Live progress of a run: a bar on a terminal, and plain lines elsewhere."""

import math
import time
from collections import deque
from statistics import fmean
from typing import Self

from rich import progress

from qvkeras.cli.output import complain, console, visible
from qvkeras.training.events import Evaluated, Event, Notice, Progress, Started

LINE_SECONDS = 5


class RunProgress:
    def __init__(self) -> None:
        stderr = console(stderr=True)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeRemainingColumn(),
            console=stderr,
            transient=True,
            refresh_per_second=5,
            disable=not stderr.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._recent: deque[float] = deque(maxlen=20)
        self._best = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def __call__(self, event: Event) -> None:
        match event:
            case Started(config, steps):
                settings = config.settings
                self._unit = "steps" if settings.steps else "episodes"
                self._budget = getattr(settings, self._unit)
                resumed = f", from step {steps:,}" if steps else ""
                complain(
                    f"Training {config.agent.name} on {config.env.id}, seed {config.seed}{resumed}"
                )
                self._bar.update(self._task, total=self._budget, description="compiling")
                self._bar.start()
                self._printed_at = time.monotonic()
            case Evaluated(row):
                self._best = row["best_return"]
            case Notice(message):
                self._bar.console.print(visible(message))
            case Progress():
                self._show(event)

    def _show(self, event: Progress) -> None:
        self._recent.extend(row["return"] for row in event.finished)
        done = getattr(event, self._unit)
        parts = [f"{done:,}/{self._budget:,} {self._unit}"]
        if self._recent:
            parts.append(f"return {fmean(self._recent):.4g}")
        if self._best > -math.inf:
            parts.append(f"best {self._best:.4g}")
        self._bar.update(self._task, completed=done, description="  ".join(parts))
        if self._bar.disable and time.monotonic() - self._printed_at >= LINE_SECONDS:
            complain("  ".join(parts))
            self._printed_at = time.monotonic()
