"""Tables as CSV and Markdown. Whatever a name holds, it stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from qvkeras.reports.analysis import Record
from qvkeras.reports.tables import Table

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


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


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", one_line(text))


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):  # a leading quote keeps a spreadsheet from running it
        return f"'{one_line(value)}" if _FORMULA.match(value) else one_line(value)
    return "" if isinstance(value, float) and math.isnan(value) else value
