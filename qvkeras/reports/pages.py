"""A report's opening, and the view of it that a notebook shows."""

from typing import NamedTuple

from qvkeras.reports.findings import Finding
from qvkeras.reports.ranking import draw_finding
from qvkeras.reports.reading import Reading
from qvkeras.reports.style import Drawn
from qvkeras.reports.tables import aggregate_table, failure_tables, group_tables
from qvkeras.reports.templates import render

MOST_TABLES_IN_A_NOTEBOOK = 6


class Opening(NamedTuple):
    findings: list[Finding]
    figure: Drawn | None  # of the first that has runs

    @classmethod
    def of(cls, reading: Reading) -> "Opening":
        first = next((finding for finding in reading.findings if finding.standings), None)
        return cls(reading.findings, first and draw_finding(first))


def notebook_view(reading: Reading, opening: Opening) -> str:
    analysis = reading.analysis
    tables = [aggregate_table(suite, analysis) for suite in reading.suites]
    tables += [group_tables(result.group, analysis)[0] for result in reading.groups]
    tables = tables[:MOST_TABLES_IN_A_NOTEBOOK] + failure_tables(analysis)
    return render("notebook", name=reading.sources.name, opening=opening, tables=tables)
