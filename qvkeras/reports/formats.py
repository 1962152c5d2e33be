"""Tables as CSV, Markdown and LaTeX. Whatever a name holds, it stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from qvkeras.reports.analysis import Record
from qvkeras.reports.tables import Table

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_LATEX = str.maketrans(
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
        "…": r"\ldots{}",
        "±": r"$\pm$",
        "−": "$-$",
        "μ": r"$\mu$",
        "σ": r"$\sigma$",
        "′": "$'$",
    }
)


def as_csv(records: Sequence[Record]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(records[0])
    writer.writerows(map(_csv_cell, record.values()) for record in records)
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = [":--" if i < table.text_columns else "--:" for i in range(len(table.header))]
    header, *rows = (line(map(markdown_text, row)) for row in [table.header, *table.rows])
    heading, note = f"## {markdown_text(table.title)}", markdown_text(table.note)
    return "\n".join([heading, "", header, line(rule), *rows, "", note, ""])


def as_latex(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = [latex_text(cell) for cell in cells]
        texts[table.text_columns :] = (t.replace("-", "$-$") for t in texts[table.text_columns :])
        return " & ".join(texts) + r" \\"

    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{latex_text(f'{table.title}. {table.note}')}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", one_line(text))


def latex_text(text: str) -> str:
    return one_line(text).translate(_LATEX).replace("$$'", "'")


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):  # a leading quote keeps a spreadsheet from running it
        return "'" * bool(_FORMULA.match(value)) + one_line(value)
    return "" if isinstance(value, float) and math.isnan(value) else value
