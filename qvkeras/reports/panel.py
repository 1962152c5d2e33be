"""One panel of a report as a figure of its own, with the user's labels, order and size."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from qvkeras.errors import InputError, suggest
from qvkeras.files import make_folder
from qvkeras.reports.figures import PANELS, draw_panels, rows_to_draw
from qvkeras.reports.findings import Finding
from qvkeras.reports.formats import one_line
from qvkeras.reports.ranking import MOST_ROWS, draw_ranking, height_for
from qvkeras.reports.reading import Reading, read
from qvkeras.reports.results import GroupResult, RowResult
from qvkeras.reports.study_folder import write_file
from qvkeras.reports.style import COLOURS, FORMATS, add_legend, paper_style, saved
from qvkeras.spec.model import fold
from qvkeras.spec.registry import PathLike

FINDING = "finding"
LEGENDS = ("below", "inside", "none")
COLUMN = (3.4, 2.6)  # inches, of one of a paper's two columns
LEAST_INCHES, MOST_INCHES = 1, 40
CHARACTERS_AN_INCH = 15
MOST_SMOOTHING = 1_000_000

Rows = Mapping[str, str] | Sequence[str]


class PaperFigure(Figure):
    """A notebook shows it, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        with paper_style():
            return saved(self, "png")


def figure(
    *folders: PathLike,
    panel: str = "training",
    group: str | None = None,
    rows: Rows = (),
    metric: str | None = None,
    smooth: int = 1,
    size: Sequence[float] | None = None,
    legend: str = "below",
    title: str | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    out: PathLike | None = None,
) -> Figure:
    """Draw one panel of the report on these folders, and write it to `out` if that is given.

    `rows` lists the rows to draw, in order. As a dict, it also gives each its label.
    """
    name = _match(panel, [FINDING, *PANELS], "panel")
    legend = _match(legend, LEGENDS, "place for a legend")
    kind = _check_request(smooth, size, out)
    reading = read(folders, [metric] if metric else [], smooth)
    with paper_style():
        drawn = PaperFigure(tuple(size or COLUMN), layout="constrained")  # type: ignore[arg-type]
        if name == FINDING:
            _draw_finding(drawn, _finding_of(reading, group), rows, fit_height=size is None)
        else:
            _draw_panel(drawn, _group_of(reading, group), rows, name, legend)
        texts = {"title": title, "xlabel": x_label, "ylabel": y_label}
        drawn.axes[0].set(**{key: text for key, text in texts.items() if text is not None})
        if out:
            make_folder(Path(out).parent)
            write_file(Path(out), saved(drawn, kind))
    return drawn


def _check_request(smooth: int, size: Sequence[float] | None, out: PathLike | None) -> str:
    """Returns the file's format."""
    if not (isinstance(smooth, int) and 1 <= smooth <= MOST_SMOOTHING):
        raise InputError(f"smooth must be a whole number from 1 to {MOST_SMOOTHING:,}.")
    fits = [isinstance(x, int | float) and LEAST_INCHES <= x <= MOST_INCHES for x in size or COLUMN]
    if fits != [True, True]:
        raise InputError(
            f"size must be a width and a height, each from {LEAST_INCHES} to {MOST_INCHES} inches."
        )
    kind = Path(out or "figure.png").suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"{out} must end in one of: {', '.join(f'.{x}' for x in FORMATS)}.")
    return kind


def _finding_of(reading: Reading, title: str | None) -> Finding:
    findings = {finding.title: finding for finding in reading.findings if finding.standings}
    if not findings:
        raise InputError("No run has finished, so there is nothing to draw.")
    return findings[_match(title, findings, "group") if title else next(iter(findings))]


def _group_of(reading: Reading, title: str | None) -> GroupResult:
    groups = {result.group.title: result for result in reading.groups}
    if title is None and len(groups) > 1:
        raise InputError(f"Choose with --group, from: {'; '.join(groups)}.")
    return groups[_match(title, groups, "group") if title else next(iter(groups))]


def _draw_finding(drawn: Figure, finding: Finding, rows: Rows, fit_height: bool) -> None:
    standings = {standing.label: standing for standing in finding.standings}
    labels = _labels(rows or list(standings)[:MOST_ROWS], standings, MOST_ROWS)
    shown = [standings[row]._replace(label=label) for row, label in labels.items()]
    if fit_height:
        drawn.set_figheight(height_for(shown))
    draw_ranking(drawn, finding, shown)


def _draw_panel(drawn: Figure, result: GroupResult, rows: Rows, name: str, legend: str) -> None:
    finished = {row.row.label: row for row in result.rows if row.finished}
    labels = _labels(rows or [x.row.label for x in rows_to_draw(result)], finished, len(COLOURS))
    # A row keeps its colour in every figure, whatever their order.
    colours = dict(
        zip(finished if len(finished) <= len(COLOURS) else labels, COLOURS, strict=False)
    )
    shown = [(_labelled(finished[row], label), colours[row]) for row, label in labels.items()]
    panel = PANELS[name]._replace(title=one_line(result.group.title))
    if not any(name == "seeds" or panel.column in row.curves for row, _ in shown):
        raise InputError(f"These runs logged nothing for the panel {name}. Choose another.")
    entries = draw_panels(drawn, result, shown, [panel])
    names, handles = [one_line(label) for label, _ in entries], [line for _, line in entries]
    if legend == "inside":
        add_legend(drawn.axes[0], names, handles, loc="best")
    elif legend == "below":
        columns = max(
            1, int(CHARACTERS_AN_INCH * drawn.get_figwidth()) // (max(map(len, names)) + 6)
        )
        columns = math.ceil(len(names) / math.ceil(len(names) / columns))
        add_legend(drawn, names, handles, loc="outside lower center", ncols=columns)


def _labelled(result: RowResult, label: str) -> RowResult:
    return replace(result, row=result.row.model_copy(update={"label": label}))


def _labels(rows: Rows, known: Iterable[str], most: int) -> dict[str, str]:
    """Each row's label. In a list an entry may be ROW=LABEL, and a row's name may hold = too."""
    if isinstance(rows, Mapping):
        labels = {_match(row, known, "row"): label for row, label in rows.items()}
    else:
        labels = dict(_split(entry, known) for entry in ([rows] if isinstance(rows, str) else rows))
    if len(labels) > most:
        raise InputError(f"A figure can tell at most {most} rows apart. Name fewer.")
    return labels


def _split(entry: str, known: Iterable[str]) -> tuple[str, str]:
    by_fold = {fold(name): name for name in known}
    cuts = [at for at, character in enumerate(f"{entry}=") if character == "="]
    cut = max((at for at in cuts if fold(entry[:at]) in by_fold), default=cuts[0])
    row = _match(entry[:cut], known, "row")
    return row, entry[cut + 1 :].strip() or row


def _match(name: str, known: Iterable[str], what: str) -> str:
    names = list(known)
    for candidate in sorted(names, key=lambda candidate: candidate != name):
        if fold(candidate) == fold(name):
            return candidate
    raise InputError(f"There is no {what} {name!r}. {suggest(name, names)}")
