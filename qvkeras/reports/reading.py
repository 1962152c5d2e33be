"""Reading folders of runs into all that a report says. It writes and draws nothing."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from qvkeras.errors import InputError
from qvkeras.reports.aggregate import Suite, suites_of
from qvkeras.reports.analysis import Analysis, Record, analyse
from qvkeras.reports.findings import Finding, group_finding, suite_finding
from qvkeras.reports.metrics import is_users_own, metric_named
from qvkeras.reports.results import GroupResult, read_group
from qvkeras.reports.sources import Source, Sources, find_sources
from qvkeras.spec.registry import PathLike


class Reading(NamedTuple):
    sources: Sources
    groups: list[GroupResult]
    suites: list[Suite]
    analysis: Analysis
    findings: list[Finding]  # those over several environments first

    @property
    def data(self) -> dict[str, list[Record]]:
        """The analysis, with None where a number is missing."""
        return {name: list(map(_known, rows)) for name, rows in self.analysis._asdict().items()}


def read(folders: Sequence[PathLike], metrics: Sequence[str] = (), smooth: int = 1) -> Reading:
    if not folders:
        raise InputError("Give at least one study or run folder.")
    sources = find_sources([Path(folder) for folder in folders])
    groups = [read_group(_showing(source, metrics), smooth) for source in sources.groups]
    suites = suites_of(groups)
    analysis = analyse(groups, suites)
    for name in filter(is_users_own, metrics):
        if not any(name in run for run in analysis.runs):
            raise InputError(f"No run has the metric {name}. Train them with --log-info.")
    findings = [suite_finding(suite, analysis) for suite in suites]
    findings += [group_finding(group, analysis) for group in groups]
    return Reading(sources, groups, suites, analysis, findings)


def _showing(source: Source, metrics: Sequence[str]) -> Source:
    chosen = tuple(dict.fromkeys(map(metric_named, metrics))) or source.group.metrics
    return source._replace(group=source.group.model_copy(update={"metrics": chosen}))


def _known(record: Record) -> Record:
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
