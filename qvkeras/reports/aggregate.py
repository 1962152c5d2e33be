"""Scores over several environments, each brought to a common scale."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from qvkeras.reports import statistics
from qvkeras.reports.labels import numbered
from qvkeras.reports.metrics import metric_of
from qvkeras.reports.results import GroupResult, RowResult


class Suite(NamedTuple):
    """Groups that have the same rows, and each row's normalized scores in each group."""

    title: str
    metric: str
    has_ranges: bool  # the study gave every group's 0 and 1
    scores: dict[str, list[np.ndarray]]


def suites_of(groups: Sequence[GroupResult]) -> list[Suite]:
    alike: dict[Any, list[GroupResult]] = {}
    for group in groups:
        rows = frozenset((r.row.label, r.config and r.config.agent.name) for r in group.rows)
        alike.setdefault(rows, []).append(group)
    suites = [_suite(members) for members in alike.values() if len(members) > 1]
    suites = [suite for suite in suites if len(suite.scores) > (0 if suite.has_ranges else 1)]
    titles = numbered(suite.title for suite in suites)
    return [suite._replace(title=title) for suite, title in zip(suites, titles, strict=True)]


def aggregate_records(suite: Suite) -> Iterator[dict[str, Any]]:
    """The best row first. Each other row is tested against it."""
    pooled = {label: np.concatenate(tasks) for label, tasks in suite.scores.items()}
    ranked = sorted(pooled, key=lambda label: -statistics.iqm(pooled[label]))
    best = suite.scores[ranked[0]]
    tests = [statistics.compare_stratified(best, suite.scores[label]) for label in ranked[1:]]
    # The best row was picked from the data, so every pair counts in the correction.
    tests = statistics.holm(tests, math.comb(len(ranked), 2))
    for label, p in zip(ranked, [math.nan, *tests], strict=True):
        tasks = suite.scores[label]
        low, high = statistics.stratified_iqm_interval(tasks)
        yield {
            "suite": suite.title,
            "row": label,
            "metric": suite.metric,
            "environments": len(tasks),
            "runs": pooled[label].size,
            "mean": float(np.mean([scores.mean() for scores in tasks])),
            "iqm": statistics.iqm(pooled[label]),
            "iqm_low": low,
            "iqm_high": high,
            "p_holm": p,
        }


def _suite(groups: Sequence[GroupResult]) -> Suite:
    leading = {group.group.metrics[0] for group in groups}
    metric = leading.pop() if len(leading) == 1 else "final_score"
    has_ranges = metric == "final_score" and all(group.group.score_range for group in groups)
    tasks = [_normalized(group, metric, has_ranges) for group in groups]
    labels = [label for label in tasks[0] if all(label in task for task in tasks)]
    scores = {label: [task[label] for task in tasks] for label in labels}
    title = "Both environments" if len(groups) == 2 else f"All {len(groups)} environments"
    return Suite(title, metric, has_ranges, scores)


def _normalized(group: GroupResult, metric: str, by_range: bool) -> dict[str, np.ndarray]:
    """Of each row that has runs. Higher is better, and a failed run is as bad as the worst."""
    sign = -1 if metric_of(metric).lower_is_better else 1
    every = sign * np.concatenate([row.values(metric) for row in group.rows])
    if not every.size:
        return {}
    low, high = every.min(), every.max()
    if by_range and group.group.score_range:
        low, high = group.group.score_range
    worst = min(0.0, (every.min() - low) / (high - low or 1))

    def scaled(row: RowResult) -> np.ndarray:
        values = sign * row.values(metric)
        scores = (values - low) / (high - low) if high > low else np.ones_like(values)
        return np.append(scores, [worst] * row.failures_outside(metric))

    return {row.row.label: scores for row in group.rows if (scores := scaled(row)).size}
