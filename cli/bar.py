"""Live progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import time
from typing import Self

from rich import progress

from qvkeras.cli.output import complain, console, visible

LINE_SECONDS = 5


class Bar:
    def __init__(self, *more_columns: progress.ProgressColumn) -> None:
        stderr = console(stderr=True)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.description}", markup=False),
            *more_columns,
            console=stderr,
            transient=True,
            refresh_per_second=4,
            disable=not stderr.is_terminal,
        )
        self._task: progress.TaskID | None = None
        self._printed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def start(self, heading: str, done: int, total: int) -> None:
        complain(heading)
        self._task = self._bar.add_task("compiling", completed=done, total=total)
        self._bar.start()
        self._printed_at = time.monotonic()

    def show(self, done: int, line: str) -> None:
        if self._task is not None:
            self._bar.update(self._task, completed=done, description=line)
        has_no_bar = self._bar.disable or self._task is None
        if has_no_bar and time.monotonic() - self._printed_at >= LINE_SECONDS:
            complain(line)
            self._printed_at = time.monotonic()

    def say(self, message: str) -> None:
        self._bar.console.print(visible(message))
