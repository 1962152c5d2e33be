"""Live progress of a study: a bar on a terminal, and plain lines elsewhere."""

import time
from datetime import timedelta
from typing import Self

from rich import progress

from qvkeras.cli.output import complain, console, visible
from qvkeras.cli.progress import LINE_SECONDS
from qvkeras.study.runner import RunEnded, StudyStarted


class StudyProgress:
    def __init__(self) -> None:
        stderr = console(stderr=True)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.description}", markup=False),
            console=stderr,
            transient=True,
            refresh_per_second=2,
            disable=not stderr.is_terminal,
        )
        self._task = self._bar.add_task("starting workers", total=None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def __call__(self, event: StudyStarted | RunEnded) -> None:
        if isinstance(event, StudyStarted):
            self._total, self._reused, self._trained = event.total, event.reused, 0
            complain(f"{event.folder}: {event.total:,} runs, {event.reused:,} already done")
            self._bar.update(self._task, total=event.total, completed=event.reused)
            self._bar.start()
            self._printed_at = time.monotonic()
            return
        if "error" in event.summary:
            self._bar.console.print(visible(f"Failed: {event.name}: {event.summary['error']}"))
        self._trained += 1
        now, done = time.monotonic(), self._reused + self._trained
        line = f"{done:,}/{self._total:,} runs"
        if self._trained == 1:
            self._first_at = now  # the workers' start-up says nothing about the runs to come
        elif now - self._first_at >= LINE_SECONDS:
            left = (now - self._first_at) / (self._trained - 1) * (self._total - done)
            line += f", about {timedelta(seconds=round(left))} left"
        self._bar.update(self._task, completed=done, description=line)
        if self._bar.disable and now - self._printed_at >= LINE_SECONDS:
            complain(line)
            self._printed_at = now
