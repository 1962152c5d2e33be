"""Reading runs back, one row at a time, into metrics and curves."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qvkeras.errors import InputError
from qvkeras.reports.curves import Curve, Series, average
from qvkeras.reports.manifest import Group, Row
from qvkeras.reports.metrics import METRICS, Logs, metric_of
from qvkeras.reports.redaction import redacted
from qvkeras.reports.sources import Source, config_of
from qvkeras.reports.statistics import Moments
from qvkeras.reports.study_folder import read_summary
from qvkeras.runs.config import RunConfig
from qvkeras.runs.folder import RunFolder, read_columns

_EPISODE_CURVES = ("return", "loss", "mean_q")
_EVALUATION_CURVES = (
    *("mean_return", "best_return"),
    *("predicted_q", "predicted_v", "obtained_return", "v_minus_max_q"),
)


@dataclass
class RunResult:
    seed: int
    path: Path
    error: str | None = None  # why it has no score, fit to be shared
    failed: bool = False  # rather than unfinished or unreadable, which says nothing of the agent
    missed_target: bool = False  # under stop_at
    metrics: dict[str, float] = field(default_factory=dict)
    in_validation: dict[str, float] = field(default_factory=dict)  # the metrics, to choose by
    standard_errors: dict[str, float] = field(default_factory=dict)  # of its scores
    counts: dict[str, int] = field(default_factory=dict)  # of steps, episodes and evaluations
    step_budget: int | None = None


@dataclass(frozen=True)
class RowResult:
    row: Row
    runs: list[RunResult]
    curves: dict[str, Curve]  # by the log's column, and `test_return`
    config: RunConfig | None  # of one of its runs

    @property
    def finished(self) -> list[RunResult]:
        return [run for run in self.runs if run.error is None]

    @property
    def best_run(self) -> RunResult | None:
        return max(self.finished, key=lambda run: run.in_validation["final_score"], default=None)

    def values(self, metric: str, *, in_validation: bool = False) -> np.ndarray:
        each = [run.in_validation if in_validation else run.metrics for run in self.runs]
        values = np.array([metrics.get(metric, np.nan) for metrics in each], float)
        return values[~np.isnan(values)]

    def failures_outside(self, metric: str) -> int:
        """How many runs failed, and are not among `values`."""
        return sum(run.failed and metric not in run.metrics for run in self.runs)


class GroupResult(NamedTuple):
    group: Group
    rows: list[RowResult]

    def ranked(self, metric: str) -> list[RowResult]:
        """The rows that have this metric, the best first. No row gains by losing its bad runs."""
        sign = 1 if metric_of(metric).lower_is_better else -1

        def badness(row: RowResult) -> tuple[float, float]:
            return row.failures_outside(metric) / len(row.runs), sign * row.values(metric).mean()

        return sorted((row for row in self.rows if row.values(metric).size), key=badness)


def read_group(source: Source, smooth: int = 1) -> GroupResult:
    """`smooth` is how many of a run's logged points each point of its curves averages."""
    group, pairs = source.group, zip(source.group.rows, source.runs, strict=True)
    rows = [_read_row(row, runs, group, smooth) for row, runs in pairs]
    runs = [run for row in rows for run in row.runs]
    _count_failures(runs, group.solved_at)
    _keep_comparable(runs, "mu", ("steps", "episodes"))
    _keep_comparable(runs, "mu_prime", ("evaluations",))
    return GroupResult(group, rows)


def _count_failures(runs: Sequence[RunResult], solved_at: float | None) -> None:
    # A budget in episodes has no number of steps, and the worst agents may spend the fewest.
    longest = max((run.counts.get("steps", 0) for run in runs), default=0)
    for run in runs:
        if run.failed and solved_at is not None:
            run.metrics["solved"] = 0.0
        if (run.failed or run.missed_target) and (budget := run.step_budget or longest):
            run.metrics["steps"] = max(budget, run.counts.get("steps", 0))


def _keep_comparable(runs: Sequence[RunResult], total: str, units: Sequence[str]) -> None:
    """A sum grows with its terms, so the runs must have equally many of one of the `units`."""
    having = [run for run in runs if not np.isnan(run.metrics.get(total, np.nan))]
    if all(len({run.counts[unit] for run in having}) > 1 for unit in units):
        for run in having:
            run.metrics[total] = np.nan


def _read_row(row: Row, folders: dict[int, RunFolder], group: Group, smooth: int) -> RowResult:
    config = next(filter(None, map(config_of, folders.values())), None)
    runs: list[RunResult] = []
    series: list[dict[str, Series]] = []
    for seed, folder in sorted(folders.items()):
        run = RunResult(seed, folder.path, step_budget=config.settings.steps if config else None)
        try:
            if logs := _read_run(run, row, config, group.solved_at):
                series.append(_series(logs, group.x_axis.removesuffix("s")))
        except (InputError, OSError, ValueError, LookupError, TypeError) as damage:
            run = RunResult(seed, folder.path, f"Its files cannot be read: {damage}")
        if run.error and config:
            run.error = redacted(run.error.replace(str(folder.path), "RUN"), config.all_args)
        elif run.failed:  # with no config, nothing says which words are private
            run.error = "It failed: see its summary.json."
        elif run.error:
            run.error = redacted(run.error.replace(str(folder.path), "RUN"), {})
        runs.append(run)
    names = next(iter(series), {})
    curves = {name: average([one[name] for one in series], smooth) for name in names}
    return RowResult(row, runs, {name: curve for name, curve in curves.items() if curve}, config)


def _read_run(
    run: RunResult, row: Row, config: RunConfig | None, solved_at: float | None
) -> Logs | None:
    """Fills in `run`. Only one that finished has logs to draw."""
    folder = RunFolder(run.path)
    summary = read_summary(folder)
    if summary is None:
        run.error = "It has not finished."
        return None
    run.counts["steps"] = summary.get("steps", 0)
    if summary.get("error") or "mean_return" not in (summary["best"] or {}):
        run.error, run.failed = summary.get("error") or "It has no final score.", True
        return None
    episodes = read_columns(folder.episodes_file)
    episodes["loss"] = episodes[f"loss_{row.actor}"]
    logs = Logs(summary, episodes, read_columns(folder.evaluations_file), solved_at)
    scores = {"final_score": summary["best"], "validation_score": summary.get("validation") or {}}
    names = [*METRICS, *(name for score in scores.values() for name in score.get("info", {}))]
    run.metrics = {name: metric_of(name).of(logs) for name in names}
    run.in_validation = {name: metric_of(name).of(logs.in_validation()) for name in names}
    run.standard_errors = {
        name: Moments.of(np.array(score.get("returns", []))).se for name, score in scores.items()
    }
    run.counts["episodes"] = episodes["return"].size
    run.counts["evaluations"] = logs.evaluations["mean_return"].size
    has_target = config is not None and config.stop_at is not None
    run.missed_target = has_target and summary["status"] != "stopped"
    return logs


def _series(logs: Logs, x: str) -> dict[str, Series]:
    tests = np.array(logs.summary["best"]["returns"], float)
    return {
        **{name: (logs.episodes[x], logs.episodes[name]) for name in _EPISODE_CURVES},
        **{name: (logs.evaluations[x], logs.evaluations[name]) for name in _EVALUATION_CURVES},
        "test_return": (np.arange(1.0, tests.size + 1), tests),
    }
