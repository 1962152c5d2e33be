"""Writing a report: its finding, tables, tests and figures. Never imports TensorFlow."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from qvkeras.errors import InputError
from qvkeras.files import make_folder, slug
from qvkeras.reports import formats
from qvkeras.reports.analysis import Analysis, Record
from qvkeras.reports.figures import draw_group
from qvkeras.reports.latex import as_latex
from qvkeras.reports.method import repeating_study, settings_tables, what_repeating_needs
from qvkeras.reports.pages import Opening, notebook_view
from qvkeras.reports.reading import Reading, read
from qvkeras.reports.sources import place_of
from qvkeras.reports.study_folder import StudyFolder, write_file
from qvkeras.reports.style import Drawn
from qvkeras.reports.tables import (
    Table,
    aggregate_table,
    failure_tables,
    group_tables,
    published_tables,
)
from qvkeras.reports.templates import render
from qvkeras.runs.folder import RunFolder
from qvkeras.spec.documents import read_document
from qvkeras.spec.registry import PathLike

DEFAULT_FOLDER = Path("report")
INDEX = "files.json"  # what a report wrote, and so what the next one may replace
PAGE = "report.html"


class Section(NamedTuple):
    title: str
    tables: list[Table]
    figures: Sequence[Drawn] = ()


@dataclass(frozen=True)
class Report:
    """`data` holds the records of each CSV file, with None where a number is missing."""

    folder: Path
    findings: dict[str, str]  # by the title of what each is about
    tables: list[Table] = field(repr=False)
    data: dict[str, list[Record]] = field(repr=False)
    _view: str = field(repr=False)

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    def _repr_html_(self) -> str:
        return self._view


def report(*folders: PathLike, metrics: Sequence[str] = (), out: PathLike | None = None) -> Report:
    """Report on studies, runs, or folders of runs. An earlier report in `out` is replaced."""
    given = [Path(folder) for folder in folders]
    target = Path(out) if out else DEFAULT_FOLDER
    if not out and len(given) == 1 and StudyFolder(given[0]).manifest_file.is_file():
        target = StudyFolder(given[0]).report
    reading = read(given, metrics)
    earlier = _earlier_files(target)
    # The files are made to be shared. The caller gets paths that work on this machine.
    runs = [
        run | {"run_dir": place_of(Path(run["run_dir"]), given)} for run in reading.analysis.runs
    ]
    shared = reading._replace(analysis=reading.analysis._replace(runs=runs))
    opening, sections = Opening.of(shared), _sections(shared)
    _write(target, dict(_files(shared, opening, sections)), earlier)
    findings = {finding.title: finding.text for finding in reading.findings}
    tables = [table for section in sections for table in section.tables]
    return Report(target, findings, tables, reading.data, notebook_view(shared, opening))


def _sections(reading: Reading) -> list[Section]:
    analysis = reading.analysis
    sections = [
        Section("Runs without results", failure_tables(analysis)),
        *(Section(suite.title, [aggregate_table(suite, analysis)]) for suite in reading.suites),
        Section("Published figures", list(published_tables(analysis))),
        *(
            Section(g.group.title, group_tables(g.group, analysis), [*draw_group(g)])
            for g in reading.groups
        ),
    ]
    return [section for section in sections if section.tables]


def _earlier_files(folder: Path) -> set[Path]:
    """The files of the report in a folder. Refuses a folder that holds something else."""
    if (folder / INDEX).is_file():
        listed = read_document(folder / INDEX).get("report_files")
        if isinstance(listed, list):
            present = (p for x in ("*.*", "figures/*.*", "repeat/*.*") for p in folder.glob(x))
            return {path for path in present if path.relative_to(folder).as_posix() in listed}
    if folder.is_dir() and any(folder.glob("[!.]*")):
        raise InputError(f"{folder} is not empty, and holds no report. Choose another with --out.")
    return set()


def _files(
    reading: Reading, opening: Opening, sections: Sequence[Section]
) -> Iterator[tuple[str, bytes]]:
    settings, stems = settings_tables(reading.groups), _stems([x.title for x in sections])
    tables = [table for section in sections for table in section.tables]
    yield from _csv_files(reading.analysis)
    yield "tables.md", _markdown(reading, [*tables, *settings]).encode()
    # A paper has no use for paths.
    yield "tables.tex", as_latex([table for table in tables if table.kind != "best"]).encode()
    figures = {f"{stems[s.title]}-{x.name}": x for s in sections for x in s.figures}
    for name, figure in (figures | {"finding": opening.figure}).items():
        if figure:
            yield from ((f"figures/{name}.png", figure.png), (f"figures/{name}.pdf", figure.pdf))
    commands = []
    for group in reading.groups:
        stem = stems[group.group.title]
        if study := repeating_study(group, stem):
            yield f"repeat/{stem}.json", study
            commands.append(f"qvkeras study repeat/{stem}.json")
    page = render(
        "report",
        name=reading.sources.name,
        description=reading.sources.description,
        opening=opening,
        sections=sections,
        folded=("pairs", "best"),
        settings=settings,
        commands=commands,
        needs=what_repeating_needs(reading.groups),
    )
    yield PAGE, page.encode(errors="replace")


def _csv_files(analysis: Analysis) -> Iterator[tuple[str, bytes]]:
    for name, records in analysis._asdict().items():
        if records:
            yield f"{name}.csv", formats.as_csv(records).encode()


def _markdown(reading: Reading, tables: Sequence[Table]) -> str:
    text = formats.markdown_text
    findings = [f"**{text(x.title)}:** {text(x.text)}\n" for x in reading.findings]
    heading = f"# {text(reading.sources.name)}\n"
    return "\n".join([heading, *findings, *map(formats.as_markdown, tables)])


def _stems(titles: Sequence[str]) -> dict[str, str]:
    """A file name for each, which differ even where letter case does not count."""
    stems: dict[str, str] = {}
    for number, title in enumerate(titles):
        is_taken = slug(title).casefold() in map(str.casefold, stems.values())
        stems[title] = f"{slug(title)}-{number}" if is_taken else slug(title)
    return stems


def _write(folder: Path, files: dict[str, bytes], earlier: set[Path]) -> None:
    def write_index(paths: set[Path]) -> None:
        names = sorted(path.relative_to(folder).as_posix() for path in paths)
        index = {"format_version": 1, "report_files": names}
        write_file(folder / INDEX, json.dumps(index, indent=2).encode())

    make_folder(folder)
    with RunFolder(folder).locked():
        current = {folder / name for name in files}
        write_index(current | earlier)  # first, so that a report cut short can be replaced
        for name, content in files.items():
            make_folder((folder / name).parent)
            write_file(folder / name, content)
        for stale in earlier - current:
            stale.unlink(missing_ok=True)
        write_index(current)
