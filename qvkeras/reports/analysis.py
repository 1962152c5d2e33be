"""A report's numbers, as plain records: the rows of its CSV files."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from qvkeras.reports import statistics
from qvkeras.reports.aggregate import Suite, aggregate_records
from qvkeras.reports.metrics import METRICS, SCORES, metric_of
from qvkeras.reports.results import GroupResult, RowResult
from qvkeras.reports.statistics import Moments

MAX_ROWS_FOR_ALL_PAIRS = 12

Record = dict[str, Any]


class Analysis(NamedTuple):
    runs: list[Record]
    summary: list[Record]
    pairs: list[Record]
    published: list[Record]
    aggregate: list[Record]


def analyse(groups: Sequence[GroupResult], suites: Sequence[Suite] = ()) -> Analysis:
    rows = [(group, row) for group in groups for row in group.rows]
    own = (name for _, row in rows for run in row.runs for name in run.metrics)
    metrics = list(dict.fromkeys([*METRICS, *own]))
    runs = [record for group, row in rows for record in _runs(group, row, metrics)]
    summary = [record for group, row in rows for record in _summary(group, row)]
    pairs = [r for group in groups for metric in group.group.metrics for r in _pairs(group, metric)]
    published = [record for group, row in rows for record in _published(group, row)]
    # One family across all groups: does any row differ from its paper?
    for metric in {record["metric"] for record in published}:
        _adjust([record for record in published if record["metric"] == metric], "p")
    aggregate = [record for suite in suites for record in aggregate_records(suite)]
    return Analysis(runs, summary, pairs, published, aggregate)


def _place(group: GroupResult, row: RowResult) -> Record:
    return {"group": group.group.title, "row": row.row.label}


def _runs(group: GroupResult, row: RowResult, metrics: Sequence[str]) -> Iterator[Record]:
    for run in row.runs:
        yield {
            **_place(group, row),
            "seed": run.seed,
            **{metric: run.metrics.get(metric, math.nan) for metric in metrics},
            **{f"{score}_se": run.standard_errors.get(score, math.nan) for score in SCORES},
            "missed_target": run.missed_target,
            "best_of_row": run is row.best_run,
            "run_dir": str(run.path),
            "error": run.error,
        }


def _summary(group: GroupResult, row: RowResult) -> Iterator[Record]:
    for metric in group.group.metrics:
        values = row.values(metric)
        low, high = statistics.iqm_bounds(values)
        yield {
            **_place(group, row),
            "metric": metric,
            "seeds": len(row.runs),
            "failed": sum(run.failed for run in row.runs),
            **Moments.of(values)._asdict(),
            "se": _standard_error(row, metric),
            "iqm": statistics.iqm(values),
            "iqm_low": low,
            "iqm_high": high,
        }


def _standard_error(row: RowResult, metric: str) -> float:
    """Over seeds, or else over the episodes of the only run."""
    if len(row.finished) == 1:
        return row.finished[0].standard_errors.get(metric, math.nan)
    return Moments.of(row.values(metric)).se


def _pairs(group: GroupResult, metric: str) -> list[Record]:
    """`row` is the one that ranks higher."""
    ranked = [(row, row.values(metric)) for row in group.ranked(metric)]
    pairs: list[Any] = list(itertools.product(ranked[:1], ranked[1:]))
    if len(ranked) <= MAX_ROWS_FOR_ALL_PAIRS:
        pairs = list(itertools.combinations(ranked, 2))
    # The best row was picked from the data, so every pair counts in the correction.
    family = math.comb(sum(values.size > 1 for _, values in ranked), 2)
    spread_family = math.comb(sum(values.size > 2 for _, values in ranked), 2)
    records = []
    for (row, a), (other, b) in pairs:
        merits = merits_of(row, metric), merits_of(other, metric)
        can_tell = statistics.least_spread_p(a.size, b.size) * spread_family < statistics.LEVEL
        records.append(
            {
                **_place(group, row),
                "against": other.row.label,
                "metric": metric,
                "difference": float(a.mean() - b.mean()),
                "improvement": statistics.probability_of_improvement(*merits),
                "p": statistics.compare(*merits),
                "spread_p": statistics.brown_forsythe(a, b) if can_tell else math.nan,
            }
        )
    _adjust(records, "p", family)
    _adjust(records, "spread_p", spread_family)
    return records


def merits_of(row: RowResult, metric: str) -> np.ndarray:
    """Higher is better, and a failed run is below every other."""
    sign = -1 if metric_of(metric).lower_is_better else 1
    return np.append(sign * row.values(metric), [-np.inf] * row.failures_outside(metric))


def _published(group: GroupResult, row: RowResult) -> Iterator[Record]:
    if (figures := row.row.published) is None:
        return
    for metric, mean in figures.mean.items():
        values, sd = row.values(metric), figures.sd.get(metric, math.nan)
        ours, theirs = Moments.of(values), Moments(figures.seeds, mean, sd)
        testable = not math.isnan(sd) and not row.failures_outside(metric)
        yield {
            **_place(group, row),
            "metric": metric,
            **{f"published_{key}": value for key, value in theirs._asdict().items()},
            **ours._asdict(),
            # A mean over seeds has no place among single runs.
            "percentile": statistics.percentile(mean, values) if figures.seeds == 1 else math.nan,
            "p": statistics.welch(ours, theirs) if testable else math.nan,
            "failed": row.failures_outside(metric),
        }


def _adjust(records: Sequence[Record], key: str, family: int = 0) -> None:
    adjusted = statistics.holm([record[key] for record in records], family)
    for record, p in zip(records, adjusted, strict=True):
        record[f"{key}_holm"] = p
