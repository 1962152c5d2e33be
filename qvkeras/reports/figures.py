"""A group's figures, at the width of a paper's page."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from qvkeras.reports import statistics
from qvkeras.reports.formats import one_line
from qvkeras.reports.results import GroupResult, RowResult
from qvkeras.reports.style import COLOURS, WIDTH, Drawn, add_legend, paper_style

PANEL_HEIGHT, LEGEND_LINE = 2.6, 0.17  # inches
LEGEND_CHARACTERS = 110
_BANDS = "Lines are means over finished seeds, and bands their 95% intervals, within their range."
_SEEDS = "final_score"  # the panel that shows each seed, where the others show curves

Coloured = Sequence[tuple[RowResult, str]]


class Panel(NamedTuple):
    column: str
    title: str
    y_label: str
    against: str | None = None  # a second column, dashed


class Layout(NamedTuple):
    caption: str
    panels: Sequence[str]


PANELS = {
    "training": Panel("return", "Training", "Return"),
    "evaluation": Panel("mean_return", "Greedy evaluation", "Return"),
    "best": Panel("best_return", "Best model so far", "Return"),
    "loss": Panel("loss", "Loss", "Loss"),
    "mean_q": Panel("mean_q", "Mean Q", "Mean of max Q"),
    "test": Panel("test_return", "Test reward", "Return"),
    "seeds": Panel(_SEEDS, "Final score of each seed", "Mean return"),
    "predicted_q": Panel("predicted_q", "Predicted Q", "Discounted return", "obtained_return"),
    "predicted_v": Panel("predicted_v", "Predicted V", "Discounted return", "obtained_return"),
    "v_minus_max_q": Panel("v_minus_max_q", "V − max Q", "Difference"),
}
LAYOUTS = {
    "learning": Layout(f"Returns during training. {_BANDS}", ["training", "evaluation", "best"]),
    "updates": Layout(
        f"The acting head's loss, and the batch mean of max Q, in each episode. {_BANDS}",
        ["loss", "mean_q"],
    ),
    "test": Layout(
        f"The kept models on fresh episodes. Left: {_BANDS.lower()} Right: each dot is a seed, "
        "beside the interquartile mean and its 95% interval.",
        ["test", "seeds"],
    ),
    "values": Layout(
        "What the heads predict in greedy episodes, against the discounted return then obtained. "
        f"A solid line above its dashed one is overestimation. {_BANDS}",
        ["predicted_q", "predicted_v", "v_minus_max_q"],
    ),
}


def draw_group(result: GroupResult) -> Iterator[Drawn]:
    """Each figure for which the group has data."""
    rows, crowded = rows_to_draw(result), ""
    if len(rows) < sum(bool(row.finished) for row in result.rows):
        crowded = f" Only the {len(rows)} rows with the highest final score are drawn."
    for name, layout in LAYOUTS.items():
        if panels := [PANELS[x] for x in layout.panels if _has_news(PANELS[x], rows)]:
            with paper_style():
                figure = Figure()
                entries = draw_panels(figure, result, [*zip(rows, COLOURS, strict=False)], panels)
                _arrange(figure, result.group.title, entries)
                drawn = Drawn.of(name, layout.caption + crowded, figure)
            yield drawn


def rows_to_draw(result: GroupResult) -> list[RowResult]:
    rows = [row for row in result.rows if row.finished]
    return rows if len(rows) <= len(COLOURS) else result.ranked("final_score")[: len(COLOURS)]


def _has_news(panel: Panel, rows: Sequence[RowResult]) -> bool:
    if panel.column == _SEEDS:
        return bool(rows)
    having = [row.curves for row in rows if panel.column in row.curves]
    if panel.column == "mean_return":  # the thesis's rule evaluates only the best model
        return any(not np.array_equal(c["mean_return"], c.get("best_return", ())) for c in having)
    return bool(having)


def draw_panels(
    figure: Figure, result: GroupResult, rows: Coloured, panels: Sequence[Panel]
) -> list[tuple[str, Line2D]]:
    """Side by side. Returns the entries for a legend."""
    keys: dict[str, Line2D] = {}  # what the legend explains beside the rows
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.set(title=panel.title, ylabel=panel.y_label)
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        if panel.column == _SEEDS:
            _draw_seeds(axes, rows, keys)
        else:
            _draw_curves(axes, panel, rows, result.group.x_axis, keys)
        if "return" in panel.column or panel.column == _SEEDS:
            _draw_threshold(axes, result.group.solved_at, keys)
    entries = [
        (_legend_label(row), Line2D([], [], color=colour, linewidth=2)) for row, colour in rows
    ]
    return [*entries, *keys.items()]


def _legend_label(row: RowResult) -> str:
    if len(row.finished) == len(row.runs):
        return row.row.label
    return f"{row.row.label} ({len(row.finished)} of {len(row.runs)} seeds)"


def _draw_curves(
    axes: Axes, panel: Panel, rows: Coloured, unit: str, keys: dict[str, Line2D]
) -> None:
    means = []
    for row, colour in rows:
        if curve := row.curves.get(panel.column):
            axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.16, lw=0)
            axes.plot(curve.x, curve.mean, color=colour, marker="o" if curve.x.size == 1 else "")
            means.append(curve.mean)
            if other := row.curves.get(panel.against or ""):
                axes.plot(other.x, other.mean, "--", color=colour, linewidth=0.9)
                keys["Obtained"] = Line2D([], [], color="0.3", linestyle="--", linewidth=0.9)
    if panel.y_label != "Return":
        _fit_scale(axes, means)
    unit = "test episodes" if panel.column == "test_return" else unit
    axes.set_xlabel(unit.capitalize())
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True))
    if unit == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.margins(x=0.01)


def _fit_scale(axes: Axes, means: Sequence[np.ndarray]) -> None:
    """Values that blow up for one row would flatten all others on a linear axis."""
    sizes = [size for mean in means if (size := np.nanmedian(np.abs(mean))) > 0]
    if sizes and max(np.nanmax(np.abs(mean)) for mean in means) > 200 * min(sizes):
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(min(sizes))))
        axes.yaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:.4g}".replace("e+0", "e"))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set_ylabel(f"{axes.get_ylabel()} (log scale)")


def _draw_seeds(axes: Axes, rows: Coloured, keys: dict[str, Line2D]) -> None:
    for place, (row, colour) in enumerate(rows):
        scores = row.values(_SEEDS)
        spread = place - 0.12 + np.linspace(-0.15, 0.15, scores.size + 2)[1:-1]
        axes.plot(spread, scores, "o", color=colour, ms=3, alpha=0.6, mew=0)
        axes.plot([place + 0.15] * 2, statistics.iqm_bounds(scores), color=colour)
        axes.plot(place + 0.15, statistics.iqm(scores), "_", color=colour, ms=7, mew=1.6)
        if row.row.published and _SEEDS in row.row.published.mean:
            published = row.row.published.mean[_SEEDS]
            [keys["Published"]] = axes.plot(place + 0.32, published, "kx", ms=4.5)
    labels = [row.row.label for row, _ in rows]
    fits = len(rows) * (max(map(len, labels)) + 1) <= 52  # otherwise the legend names them
    axes.set_xticks(range(len(rows)) if fits else [], labels if fits else [])
    axes.set_xlim(-0.6, len(rows) - 0.4)


def _draw_threshold(axes: Axes, solved_at: float | None, keys: dict[str, Line2D]) -> None:
    low, high = axes.get_ylim()
    # A threshold far from every curve would squash them.
    if solved_at is not None and 2 * low - high <= solved_at <= 2 * high - low:
        keys["Solved"] = axes.axhline(solved_at, color="0.45", linestyle=":", linewidth=0.9)


def _arrange(figure: Figure, title: str, entries: Sequence[tuple[str, Line2D]]) -> None:
    """Fixed margins and a legend below. A layout engine would draw everything twice."""
    labels = [textwrap.fill(one_line(label), LEGEND_CHARACTERS) for label, _ in entries]
    columns = max(1, LEGEND_CHARACTERS // (max(map(len, labels)) + 7))
    if sum(len(label) + 7 for label in labels) <= LEGEND_CHARACTERS:
        columns = len(labels)
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    legend_height = LEGEND_LINE * lines + 0.1
    height = PANEL_HEIGHT + legend_height
    figure.set_size_inches(WIDTH, height)
    figure.subplots_adjust(
        left=0.095,
        right=0.98,
        top=1 - 0.5 / height,
        bottom=(legend_height + 0.42) / height,
        wspace=0.14 * len(figure.axes),
    )
    heading = one_line(title if len(title) <= 80 else title[:79] + "…")
    figure.suptitle(heading, y=1 - 0.08 / height, fontsize=9.5, fontweight="bold")
    rows = math.ceil(len(labels) / columns)
    handles = [handle for _, handle in entries]
    add_legend(figure, labels, handles, loc="lower center", ncols=math.ceil(len(labels) / rows))
