"""Live progress of a study."""

import time
from datetime import timedelta

from qvkeras.cli.bar import LINE_SECONDS, Bar
from qvkeras.study.runner import RunEnded, StudyStarted


class StudyProgress(Bar):
    def __call__(self, event: StudyStarted | RunEnded) -> None:
        if isinstance(event, StudyStarted):
            self._total, self._reused, self._trained = event.total, event.reused, 0
            heading = f"{event.folder}: {event.total:,} runs, {event.reused:,} already done"
            self.start(heading, event.reused, event.total)
            return
        if event.summary.get("error"):
            self.say(f"Failed: {event.name}: {event.summary['error']}")
        self._trained += 1
        now, done = time.monotonic(), self._reused + self._trained
        line = f"{done:,}/{self._total:,} runs"
        if self._trained == 1:
            self._first_at = now  # the workers' start-up says nothing about the runs to come
        elif now - self._first_at >= LINE_SECONDS:
            left = (now - self._first_at) / (self._trained - 1) * (self._total - done)
            line += f", about {timedelta(seconds=round(left))} left"
        self.show(done, line)
