"""Tables as LaTeX that fits an article's page, and needs no package but booktabs.

Text wraps, and a table that is still too wide or too long is split. Widths are estimates, in em.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from qvkeras.reports.formats import one_line
from qvkeras.reports.tables import Table

PAGE_WIDTH, PAGE_LINES = 38.0, 44  # under \footnotesize, in the standard classes
GAP = 0.9
NARROWEST_TEXT = 6.0
MAX_CELL = 240  # characters
MAX_FLOATS = 16  # LaTeX fails when too many wait for a place

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
_ACCENTS = set("\u0300\u0301\u0302\u0303\u0308\u030a\u0327")  # those of Latin-1
_ESCAPES = (
    {character: rf"\{character}" for character in "&%$#_{}"}
    # After a line break, LaTeX would read these as its arguments.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "…": r"\ldots{}",
        "±": r"$\pm$",
        "≥": r"$\geq$",
        "×": r"$\times$",
        "−": "$-$",
        "′": "$'$",
        "λ": r"$\lambda$",
    }
    | {letter: letter for letter in "ßæÆøØ"}
)


def as_latex(tables: Sequence[Table]) -> str:
    parts = ["% Needs \\usepackage{booktabs}\n"]
    for number, part in enumerate((part for table in tables for part in _floats(table)), 1):
        parts.append(part)
        if number % MAX_FLOATS == 0:
            parts.append("\\clearpage\n")
    return "\n".join(parts)


def latex_text(text: str) -> str:
    return "".join(map(_escaped, one_line(text))).replace("$$'", "'")


def _escaped(character: str) -> str:
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].lower()
        return f"$\\{name.title() if character.isupper() else name}$"
    if ord(character) < 256 and set(unicodedata.normalize("NFD", character)) & _ACCENTS:
        return character
    return f"{{[}}U+{ord(character):04X}{{]}}"  # pdfLaTeX has no glyph for it


def _floats(table: Table) -> Iterator[str]:
    cells = [[_clipped(cell) for cell in row] for row in (table.header, *table.rows)]
    natural = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    title = _breakable(_clipped(table.title), PAGE_WIDTH / 3)
    caption = f"{title}. {latex_text(table.note)}"
    for columns in _column_sets(natural, table):
        widths = _fitted([natural[index] for index in columns], table.text_columns)
        header, *rows = ([row[index] for index in columns] for row in cells)
        kinds = [
            "r" if place >= table.text_columns else "l" if width is None else f"p{{{width:.1f}em}}"
            for place, width in enumerate(widths)
        ]
        room = PAGE_LINES - math.ceil(len(caption) / 50)
        for page in _pages(rows, widths, room):
            lines = [_line(row, widths, table.text_columns) for row in (header, *page)]
            yield "\n".join(
                [
                    r"\begin{table}[htbp]",
                    rf"\centering\sloppy\caption{{{caption}}}",
                    rf"\footnotesize\setlength{{\tabcolsep}}{{{GAP / 2}em}}",
                    rf"\begin{{tabular}}{{@{{}}{''.join(kinds)}@{{}}}}",
                    *(r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"),
                    r"\end{tabular}",
                    "\\end{table}\n",
                ]
            )
            caption = f"{title}, continued."


def _column_sets(natural: Sequence[float], table: Table) -> Iterator[list[int]]:
    """The text columns, each time with as many of the others as fit."""
    texts = list(range(table.text_columns))
    narrowest = NARROWEST_TEXT * 2 if len(texts) == 1 else NARROWEST_TEXT
    room = PAGE_WIDTH - sum(min(natural[index], narrowest) + GAP for index in texts)
    units = [[index] for index in range(len(texts), len(natural))]
    if (
        table.kind == "results"
    ):  # the seeds, and then each mean with its spread and any standard error
        units, index = [[1]], 2
        while index < len(natural):
            size = 3 if table.header[index + 2 : index + 3] == ["SE"] else 2
            units.append(list(range(index, index := index + size)))
    chosen: list[int] = []
    for unit in units:
        if chosen and sum(natural[index] + GAP for index in chosen + unit) - GAP > room:
            yield texts + chosen
            chosen = []
        chosen += unit
    yield texts + chosen


def _fitted(natural: Sequence[float], text_columns: int) -> list[float | None]:
    """The width at which each column wraps, or None."""
    widths: list[float | None] = [None] * len(natural)
    room = PAGE_WIDTH - GAP * (len(natural) - 1) - sum(natural[text_columns:])
    for done, index in enumerate(sorted(range(text_columns), key=natural.__getitem__)):
        share = max(room / (text_columns - done), NARROWEST_TEXT / 2)
        if natural[index] > share:
            widths[index] = share
        room -= min(natural[index], share)
    return widths


def _pages(
    rows: Sequence[list[str]], widths: Sequence[float | None], room: int
) -> Iterator[list[list[str]]]:
    page: list[list[str]] = []
    used = 0
    for row in rows:
        height = max(_height(cell, width) for cell, width in zip(row, widths, strict=True))
        if page and used + height > room:
            yield page
            page, used = [], 0
        page.append(row)
        used += height
    yield page


def _height(text: str, width: float | None) -> int:
    if width is None:
        return 1
    lines, used = 1, 0.0
    for size in map(_width, text.split()):
        if used and used + size > width:
            lines, used = lines + 1, 0.0
        lines += int(size / width)
        used += size % width + _width(" ")
    return lines


def _line(cells: Sequence[str], widths: Sequence[float | None], text_columns: int) -> str:
    texts = []
    for place, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        if place >= text_columns:
            texts.append(latex_text(re.sub(r"-(?=\d)", "−", cell)))
        elif width is None:
            texts.append(latex_text(cell))
        else:
            texts.append(r"\raggedright " + _breakable(cell, width))
    return " & ".join(texts) + (r" \\" if widths[-1] is None else r" \tabularnewline")


def _breakable(text: str, width: float) -> str:
    """A word that is wider than its line may break anywhere."""
    return " ".join(
        r"\hspace{0pt}".join(map(latex_text, word)) if _width(word) > width else latex_text(word)
        for word in one_line(text).split(" ")
    )


def _clipped(text: str) -> str:
    shown = one_line(text)
    while _width(shown) > MAX_CELL / 2:
        shown = shown[: min(len(shown) - 2, MAX_CELL)] + "…"
    return shown


def _width(text: str) -> float:
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if character in " .,:;'()[]iljft-":
        return 0.4
    if (
        character.isascii()
        and character not in "mw"
        and (character.islower() or character.isdigit())
    ):
        return 0.56
    if "U+" in _escaped(character):
        return 5.4
    return 1.25 if character in "MW…" else 0.87
