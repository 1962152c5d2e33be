"""A report on the terminal."""

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from qvkeras.cli.output import console, print_fields, visible
from qvkeras.reports.report import Report
from qvkeras.reports.tables import Table

# Failures come last, where they cannot scroll out of sight. The files have the other tables.
SHOWN = ("results", "aggregate", "pairs", "published", "failures")
MAX_PAIRS = 12


def print_report(report: Report) -> None:
    stdout, noted = console(), set()
    for kind in SHOWN:
        tables = [table for table in report.tables if table.kind == kind]
        if kind == "pairs" and sum(len(table.rows) for table in tables) > MAX_PAIRS:
            continue
        for table in tables:
            stdout.print(visible(table.title), style="bold")
            stdout.print(_drawn(table))
            if table.note not in noted:
                noted.add(table.note)
                stdout.print(table.note, style="dim")
            stdout.print()
    for title, text in report.findings.items():
        stdout.print(Text.assemble((f"{visible(title)}: ", "bold"), visible(text)))
    stdout.print()
    print_fields({"Report": report.page, "Best runs": "listed in the report, for `qvkeras export`"})


def _drawn(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(table.header):
        is_text = index < table.text_columns
        drawn.add_column(title, justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(visible, row))
    return drawn
