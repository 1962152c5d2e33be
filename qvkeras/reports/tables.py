"""A report's tables, as plain text that every format then escapes in its own way."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from qvkeras.reports.aggregate import Suite
from qvkeras.reports.analysis import MAX_ROWS_FOR_ALL_PAIRS, Analysis, Record
from qvkeras.reports.manifest import Group
from qvkeras.reports.metrics import SCORES, metric_of
from qvkeras.reports.statistics import LEVEL

MISSING = "n/a"


class Table(NamedTuple):
    kind: str  # failures, aggregate, results, iqm, pairs, best, published or settings
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the columns after these hold numbers


def group_tables(group: Group, analysis: Analysis) -> list[Table]:
    def own(records: Sequence[Record]) -> list[Record]:
        return [record for record in records if record["group"] == group.title]

    summary, runs = own(analysis.summary), own(analysis.runs)
    tables = [
        _results(group, summary, runs),
        _iqm(group, summary),
        _pairs(group, own(analysis.pairs)),
        _best(group, runs),
    ]
    return [table for table in tables if table.rows]


def failure_tables(analysis: Analysis) -> list[Table]:
    rows = [
        [run["group"], run["row"], str(run["seed"]), run["error"]]
        for run in analysis.runs
        if run["error"] is not None
    ]
    note = (
        "A run that failed counts as unsolved, as having spent its whole budget, and in the tests "
        "as worse than any that finished. It has no other metric."
    )
    header = ["Group", "Row", "Seed", "Cause"]
    return [Table("failures", "Runs without results", note, header, rows, 4)] if rows else []


def aggregate_table(suite: Suite, analysis: Analysis) -> Table:
    rows = [
        [
            *(r["row"], str(r["runs"]), _fixed(r["iqm"], 2)),
            f"[{_fixed(r['iqm_low'], 2)}, {_fixed(r['iqm_high'], 2)}]",
            *(_fixed(r["mean"], 2), p_value(r["p_holm"])),
        ]
        for r in analysis.aggregate
        if r["suite"] == suite.title
    ]
    note = (
        f"{metric_of(suite.metric).title}, normalized: {scale_of(suite)} A failed run counts as "
        "the worst. IQM is the mean of the middle half of all runs, with its stratified bootstrap "
        "interval. Each row is tested against the first by permuting runs within environments, "
        f"with Holm's correction. * marks a difference at {LEVEL:.0%}."
    )
    header = ["Row", "Runs", "IQM", "95% interval", "Mean", "p"]
    return Table("aggregate", suite.title, note, header, rows)


def scale_of(suite: Suite) -> str:
    if suite.has_ranges:
        return "0 and 1 are the ends of each environment's score_range."
    return "in each environment, 0 is the worst run and 1 the best."


def published_tables(analysis: Analysis) -> Iterator[Table]:
    for metric in dict.fromkeys(record["metric"] for record in analysis.published):
        records = [record for record in analysis.published if record["metric"] == metric]
        header, notes = ["Group", "Row", "Published", "Ours", "Seeds"], []
        rows = [
            [
                *(r["group"], r["row"], _with_spread(r["published_mean"], r["published_sd"])),
                *(_with_spread(r["mean"], r["sd"]), _count(r["n"], r["n"] + r["failed"])),
            ]
            for r in records
        ]
        if tested := [r["p_holm"] for r in records if not math.isnan(r["p_holm"])]:
            header += ["p", "p (Holm)"]
            for row, r in zip(rows, records, strict=True):
                row += [p_value(r["p"], mark=False), p_value(r["p_holm"])]
            notes.append(
                f"Rows that differ at {LEVEL:.0%} (*) under Welch tests with Holm's correction: "
                f"{sum(p < LEVEL for p in tested)} of {len(tested)}."
            )
        if any(r["published_n"] == 1 for r in records):
            header.append("Percentile")
            for row, r in zip(rows, records, strict=True):
                row.append(_fixed(r["percentile"], 1))
            notes.append(
                "Percentile: the share of our seeds below a published single run, "
                "with ties counted as half."
            )
        title = f"Published against ours: {metric_of(metric).title}"
        yield Table("published", title, " ".join(notes), header, rows, 2)


def number(value: float, like: float | None = None) -> str:
    """With as many decimals as suit `like`, or else the value itself."""
    size = abs(value if like is None else like)
    if size >= 1e10 or 0 < size < 0.1:
        return MISSING if math.isnan(value) else f"{value:.3g}"
    return _fixed(value, 0 if size >= 1000 else 1 if size >= 100 else 2 if size >= 1 else 3)


def p_value(p: float, mark: bool = True) -> str:
    text = "<0.001" if p < 0.001 else _fixed(p, 3)
    return f"{text}*" if mark and p < LEVEL else text


def _count(some: int, of: int) -> str:
    return str(some) if some == of else f"{some} of {of}"


def _fixed(value: float, decimals: int) -> str:
    return MISSING if math.isnan(value) else f"{value:z,.{decimals}f}"


def _with_spread(mean: float, sd: float) -> str:
    return number(mean) + ("" if math.isnan(sd) else f" ± {number(sd, mean or sd)}")


def _results(group: Group, summary: Sequence[Record], runs: Sequence[Record]) -> Table:
    metrics = [metric_of(name) for name in group.metrics]
    finished = [run["row"] for run in runs if run["error"] is None]
    rows = {}
    for row in group.rows:
        rows[row.label] = [row.label, _count(finished.count(row.label), len(row.seeds))]
    missed = [run["row"] for run in runs if run["missed_target"]]
    for r in summary:
        mean, done = number(r["mean"]), finished.count(r["row"])
        if r["metric"] == "steps" and (missed.count(r["row"]) or r["failed"]) and r["n"]:
            mean = f"≥ {mean} ({done - missed.count(r['row'])} of {r['n']} got there)"
        elif 0 < r["n"] < done + r["failed"]:  # a run may lack this number
            mean += f" ({r['n']} of {done + r['failed']})"
        spread = number(r["sd"], r["mean"] or r["sd"]) if r["n"] > 1 else MISSING
        rows[r["row"]] += [mean, spread]
        if r["metric"] in SCORES:
            rows[r["row"]].append(number(r["se"], r["mean"] or r["se"]))
    meanings = " ".join(f"{metric.title}: {metric.meaning}." for metric in metrics)
    note = f"Mean and population standard deviation over seeds. {meanings}"
    titles = []
    for name, metric in zip(group.metrics, metrics, strict=True):
        titles += [metric.title, metric.spread_title, *["SE"] * (name in SCORES)]
    if "SE" in titles:
        note += " SE: the mean's standard error over seeds, or over a single run's episodes."
    return Table("results", group.title, note, ["Row", "Seeds", *titles], list(rows.values()))


def _iqm(group: Group, summary: Sequence[Record]) -> Table:
    rows = {row.label: [row.label] for row in group.rows}
    for r in summary:
        low, high = (number(r[key], r["iqm"] or None) for key in ("iqm_low", "iqm_high"))
        cell = f"{number(r['iqm'])} [{low}, {high}]" if r["n"] > 1 else number(r["iqm"])
        if 0 < r["n"] < r["seeds"]:
            cell += f" ({r['n']} of {r['seeds']})"
        rows[r["row"]].append(cell)
    header = ["Row", *(metric_of(name).title for name in group.metrics)]
    note = "The mean of the middle half of the seeds, with its 95% interval."
    return Table("iqm", f"{group.title}: interquartile means", note, header, list(rows.values()))


def _pairs(group: Group, pairs: Sequence[Record]) -> Table:
    rows = [
        [
            *(metric_of(r["metric"]).title, r["row"], r["against"], number(r["difference"])),
            *(_fixed(r["improvement"], 2), p_value(r["p_holm"])),
        ]
        for r in pairs
    ]
    header = ["Metric", "A", "B", "A − B", "P(A better)", "p, mean"]
    note = (
        "A has fewer failed runs, or else the better mean: the higher, or for loss and steps the "
        "lower. P(A better) is the chance that a run of A beats a run of B. Means are compared by "
        "Welch's test, or where runs failed by Mann and Whitney's, with Holm's correction within "
        f"a metric. * marks a difference at {LEVEL:.0%}."
    )
    if any(not math.isnan(r["spread_p_holm"]) for r in pairs):
        header.append("p, spread")
        for row, r in zip(rows, pairs, strict=True):
            row.append(p_value(r["spread_p_holm"]))
        note += " Spreads are compared by Brown and Forsythe's test."
    if len(group.rows) > MAX_ROWS_FOR_ALL_PAIRS:
        note += f" With over {MAX_ROWS_FOR_ALL_PAIRS} rows, only the best row's pairs are listed."
    return Table("pairs", f"{group.title}: pairwise tests", note, header, rows, 3)


def _best(group: Group, runs: Sequence[Record]) -> Table:
    # Without its score, which the choice would flatter.
    rows = [[r["row"], r["run_dir"]] for r in runs if r["best_of_row"]]
    note = "The run with the highest validation score. Export its model with: qvkeras export RUN"
    return Table("best", f"{group.title}: best runs", note, ["Row", "Run"], rows, 2)
