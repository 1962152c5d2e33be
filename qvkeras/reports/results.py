"""Reading runs back, one row at a time, into metrics and curves."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qvkeras.errors import InputError
from qvkeras.reports.curves import Curve, Series, average
from qvkeras.reports.metrics import METRICS, Logs
from qvkeras.reports.sources import Source
from qvkeras.runs.folder import RunFolder, read_columns
from qvkeras.study.folder import Group, Row, read_summary

_EPISODE_CURVES = ("return", "loss", "mean_q")
_EVALUATION_CURVES = (
    *("mean_return", "best_return"),
    *("predicted_q", "predicted_v", "obtained_return", "v_minus_max_q"),
)


class RunResult(NamedTuple):
    seed: int
    path: Path
    error: str | None  # why it has no metrics
    metrics: dict[str, float]


@dataclass(frozen=True)
class RowResult:
    row: Row
    runs: list[RunResult]
    curves: dict[str, Curve]  # by the log's column, and `test_return`

    @property
    def finished(self) -> list[RunResult]:
        return [run for run in self.runs if run.error is None]

    @property
    def best_run(self) -> RunResult | None:
        return max(self.finished, key=lambda run: run.metrics["final_score"], default=None)

    def values(self, metric: str) -> np.ndarray:
        values = np.array([run.metrics[metric] for run in self.finished], float)
        return values[~np.isnan(values)]


class GroupResult(NamedTuple):
    group: Group
    rows: list[RowResult]

    def ranked(self, metric: str) -> list[RowResult]:
        """The rows that have this metric, the best mean first."""
        rows = [row for row in self.rows if row.values(metric).size]
        sign = 1 if METRICS[metric].lower_is_better else -1
        return sorted(rows, key=lambda row: sign * row.values(metric).mean())


def read_group(source: Source) -> GroupResult:
    group = source.group
    rows = zip(group.rows, source.runs, strict=True)
    return GroupResult(group, [_read_row(row, runs, group) for row, runs in rows])


def _read_row(row: Row, folders: dict[int, RunFolder], group: Group) -> RowResult:
    runs: list[RunResult] = []
    series: list[dict[str, Series]] = []
    for seed, folder in sorted(folders.items()):
        error, metrics = None, {}
        try:
            summary = read_summary(folder)
            if summary is None or "error" in summary:
                error = summary["error"] if summary else "It has not finished."
            else:
                episodes = read_columns(folder.episodes_file)
                episodes["loss"] = episodes[f"loss_{row.actor}"]
                evaluations = read_columns(folder.evaluations_file)
                logs = Logs(summary, episodes, evaluations, group.solved_at)
                metrics = {name: metric.of(logs) for name, metric in METRICS.items()}
                series.append(_series(logs, group.x_axis.removesuffix("s")))
        except (InputError, OSError, ValueError, LookupError, TypeError) as damage:
            error, metrics = f"Its files cannot be read: {damage}", {}
        runs.append(RunResult(seed, folder.path, error, metrics))
    curves = {name: average([one[name] for one in series]) for name in next(iter(series), {})}
    return RowResult(row, runs, {name: curve for name, curve in curves.items() if curve})


def _series(logs: Logs, x: str) -> dict[str, Series]:
    tests = np.array(logs.summary["best"]["returns"], float)
    return {
        **{name: (logs.episodes[x], logs.episodes[name]) for name in _EPISODE_CURVES},
        **{name: (logs.evaluations[x], logs.evaluations[name]) for name in _EVALUATION_CURVES},
        "test_return": (np.arange(1.0, tests.size + 1), tests),
    }
