"""A finding as a figure: a line for each row, with the leader on top."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from qvkeras.reports.findings import Finding, Standing
from qvkeras.reports.formats import one_line
from qvkeras.reports.style import COLOURS, WIDTH, Drawn, paper_style

MOST_ROWS = 20
LINE, MARGINS = 0.3, 0.9  # inches


def draw_finding(finding: Finding) -> Drawn:
    shown = finding.standings[:MOST_ROWS]
    crowded = (
        f" Only the first {MOST_ROWS} rows are drawn." if finding.standings[MOST_ROWS:] else ""
    )
    with paper_style():
        figure = Figure((WIDTH, height_for(shown)), layout="constrained")
        draw_ranking(figure, finding, shown)
        return Drawn.of("finding", finding.caption + crowded, figure)


def height_for(standings: Sequence[Standing]) -> float:
    return MARGINS + LINE * len(standings)


def draw_ranking(figure: Figure, finding: Finding, standings: Sequence[Standing]) -> None:
    axes = figure.subplots()
    for place, (_, runs, centre, low, high, _) in enumerate(standings):
        spread = place + 0.22 + np.linspace(-0.08, 0.08, runs.size + 2)[1:-1]
        axes.plot(runs, spread, "o", color="0.45", ms=2.5, alpha=0.5, mew=0)
        axes.plot([low, high], [place] * 2, color=COLOURS[0], linewidth=2)
        axes.plot(centre, place, "o", color=COLOURS[0], ms=5)
    labels = [textwrap.fill(one_line(x.label), 45, max_lines=2) for x in standings]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.5)
    measure = one_line(finding.measure)
    axes.set_xlabel(measure.capitalize() if " " in measure and measure.islower() else measure)
    axes.set_title(textwrap.shorten(one_line(finding.title), 80), fontweight="bold")
    axes.grid(False, axis="y")
    axes.grid(True, axis="x")
