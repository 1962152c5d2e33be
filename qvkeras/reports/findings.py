"""What a report found: who is ahead, by how much, and whether the seeds can tell."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qvkeras.reports import statistics
from qvkeras.reports.aggregate import Suite
from qvkeras.reports.analysis import Analysis
from qvkeras.reports.metrics import metric_of
from qvkeras.reports.results import GroupResult, RowResult
from qvkeras.reports.tables import number, p_value, scale_of

MOST_NAMED = 4


class Standing(NamedTuple):
    label: str
    runs: np.ndarray
    centre: float
    low: float  # of its 95% interval, or NaN
    high: float
    p: float  # against the leader, corrected


class Finding(NamedTuple):
    title: str
    text: str
    measure: str  # what the standings are of
    caption: str
    standings: list[Standing]  # the leader first


def suite_finding(suite: Suite, analysis: Analysis) -> Finding:
    standings = [
        Standing(
            r["row"],
            np.concatenate(suite.scores[r["row"]]),
            *(r["iqm"], r["iqm_low"], r["iqm_high"], r["p_holm"]),
        )
        for r in analysis.aggregate
        if r["suite"] == suite.title
    ]
    measure = f"normalized {_in_a_sentence(suite.metric)}"
    caption = (
        "Each dot is a run, beside the interquartile mean and its 95% interval. "
        f"Scores are normalized: {scale_of(suite)}"
    )
    return Finding(suite.title, _verdict(standings, measure), measure, caption, standings)


def group_finding(result: GroupResult, analysis: Analysis) -> Finding:
    title, metric = result.group.title, result.group.metrics[0]
    ranked = result.ranked(metric)
    leader = ranked[0].row.label if ranked else None
    tests = {
        r["against"]: r["p_holm"]
        for r in analysis.pairs
        if (r["group"], r["metric"], r["row"]) == (title, metric, leader)
    }
    standings = [_standing(row, metric, tests.get(row.row.label, math.nan)) for row in ranked]
    measure = _in_a_sentence(metric)
    text = _verdict(standings, measure) if ranked else f"No run has a {measure}."
    failures = [
        f"{row.row.label} on {count} of {len(row.runs)}"
        for row in result.rows
        if (count := sum(run.failed for run in row.runs))
    ]
    if failures:
        text += f" Some seeds failed, which ranks a row lower: {_listed(failures)}."
    caption = "Each dot is a seed, beside the mean and its 95% interval."
    return Finding(title, text, measure, caption, standings)


def _standing(row: RowResult, metric: str, p: float) -> Standing:
    values = row.values(metric)
    moments, half = statistics.Moments.of(values), math.nan
    if moments.n > 1:
        half = float(statistics.half_interval(np.array(moments.sample_sd), np.array(moments.n)))
    mean = moments.mean
    return Standing(row.row.label, values, mean, mean - half, mean + half, p)


def _verdict(standings: Sequence[Standing], measure: str) -> str:
    leader, *others = standings
    if not others:
        runs = "one run" if leader.runs.size == 1 else f"{leader.runs.size} runs"
        return f"{leader.label} has a {measure} of {number(leader.centre)}, over {runs}."
    second, score = others[0], number(leader.centre)
    if gap := abs(leader.centre - second.centre):
        text = (
            f"{leader.label} is ahead in {measure}, with {score} against {number(second.centre)} "
            f"for {second.label}: a gap of {number(gap)}. {_trust(second.p)}"
        )
    else:
        text = f"{leader.label} and {second.label} are level in {measure}, at {score}."
    beaten = [other.label for other in others[1:] if other.p < statistics.LEVEL]
    if beaten:
        text += f" The seeds put {leader.label} clearly ahead of {_listed(beaten)}."
    return text


def _trust(p: float) -> str:
    if math.isnan(p):
        return "One seed cannot tell whether that is chance."
    shown = "p < 0.001" if p < 0.001 else f"p = {p_value(p, mark=False)}"
    if p < statistics.LEVEL:
        return f"That is more than chance would explain ({shown})."
    return f"These seeds cannot tell that from chance ({shown})."


def _in_a_sentence(metric: str) -> str:
    title = metric_of(metric).title
    own_words = {"solved": "share solved", "steps": "number of steps", "mean_q": "mean Q"}
    return own_words.get(metric, title if title == metric else title.lower())


def _listed(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
