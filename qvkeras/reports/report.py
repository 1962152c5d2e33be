"""Writing a report: tables, tests and figures in every format. Never imports TensorFlow."""

import base64
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from qvkeras.errors import InputError
from qvkeras.files import make_folder, slug
from qvkeras.reports import formats
from qvkeras.reports.analysis import Analysis, Record, analyse
from qvkeras.reports.figures import Drawn, draw_group
from qvkeras.reports.latex import as_latex
from qvkeras.reports.metrics import is_users_own, metric_named
from qvkeras.reports.results import read_group
from qvkeras.reports.sources import Source, Sources, find_sources, place_of
from qvkeras.reports.study_folder import StudyFolder, write_file
from qvkeras.reports.tables import Table, failure_tables, group_tables, published_tables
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
    tables: list[Table]
    data: dict[str, list[Record]]

    @property
    def page(self) -> Path:
        return self.folder / PAGE


def report(*folders: PathLike, metrics: Sequence[str] = (), out: PathLike | None = None) -> Report:
    """Report on studies, runs, or folders of runs. An earlier report in `out` is replaced."""
    if not folders:
        raise InputError("Give at least one study or run folder.")
    given = [Path(folder) for folder in folders]
    sources = find_sources(given)
    study = StudyFolder(folders[0])
    is_one_study = len(folders) == 1 and study.manifest_file.is_file()
    target = Path(out) if out else study.report if is_one_study else DEFAULT_FOLDER
    earlier = _earlier_files(target)
    groups = [read_group(_showing(source, metrics)) for source in sources.groups]
    own = analyse(groups)
    for name in filter(is_users_own, metrics):
        if not any(name in run for run in own.runs):
            raise InputError(f"No run has the metric {name}. Train them with --log-info.")
    # The files are made to be shared. The caller gets paths that work on this machine.
    runs = [run | {"run_dir": place_of(Path(run["run_dir"]), given)} for run in own.runs]
    analysis = own._replace(runs=runs)
    sections = [
        Section("Runs without results", failure_tables(analysis)),
        Section("Published figures", list(published_tables(analysis))),
        *(
            Section(g.group.title, group_tables(g.group, analysis), [*draw_group(g)])
            for g in groups
        ),
    ]
    sections = [section for section in sections if section.tables]
    _write(target, dict(_files(sources, sections, analysis)), earlier)
    data = {name: list(map(_without_nan, records)) for name, records in own._asdict().items()}
    return Report(target, [table for section in sections for table in section.tables], data)


def _earlier_files(folder: Path) -> set[Path]:
    """The files of the report in a folder. Refuses a folder that holds something else."""
    if (folder / INDEX).is_file():
        listed = read_document(folder / INDEX).get("report_files")
        if isinstance(listed, list):
            present = (*folder.glob("*.*"), *folder.glob("figures/*.*"))
            return {path for path in present if path.relative_to(folder).as_posix() in listed}
    if folder.is_dir() and any(folder.glob("[!.]*")):
        raise InputError(f"{folder} is not empty, and holds no report. Choose another with --out.")
    return set()


def _showing(source: Source, metrics: Sequence[str]) -> Source:
    chosen = tuple(dict.fromkeys(map(metric_named, metrics))) or source.group.metrics
    return source._replace(group=source.group.model_copy(update={"metrics": chosen}))


def _files(
    sources: Sources, sections: Sequence[Section], analysis: Analysis
) -> Iterator[tuple[str, bytes]]:
    for name, records in analysis._asdict().items():
        if records:
            yield f"{name}.csv", formats.as_csv(records).encode()
    tables = [table for section in sections for table in section.tables]
    markdown = [f"# {formats.markdown_text(sources.name)}\n", *map(formats.as_markdown, tables)]
    yield "tables.md", "\n".join(markdown).encode()
    # A paper has no use for paths.
    yield "tables.tex", as_latex([table for table in tables if table.kind != "best"]).encode()
    stems: set[str] = set()
    for number, section in enumerate(sections):
        stem = slug(section.title)
        if stem.casefold() in stems:
            stem += f"-{number}"
        stems.add(stem.casefold())
        for figure in section.figures:
            yield f"figures/{stem}-{figure.name}.png", figure.png
            yield f"figures/{stem}-{figure.name}.pdf", figure.pdf
    yield PAGE, _page(sources, sections).encode(errors="replace")


def _page(sources: Sources, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = resources.files("qvkeras.reports").joinpath("report.html.j2").read_text("utf-8")
    return environment.from_string(template).render(
        name=sources.name,
        description=sources.description,
        sections=sections,
        folded=("pairs", "best"),
    )


def _write(folder: Path, files: dict[str, bytes], earlier: set[Path]) -> None:
    def write_index(paths: set[Path]) -> None:
        names = sorted(path.relative_to(folder).as_posix() for path in paths)
        index = {"format_version": 1, "report_files": names}
        write_file(folder / INDEX, json.dumps(index, indent=2).encode())

    make_folder(folder)
    with RunFolder(folder).locked():
        current = {folder / name for name in files}
        write_index(current | earlier)  # first, so that a report cut short can be replaced
        make_folder(folder / "figures")
        for name, content in files.items():
            write_file(folder / name, content)
        for stale in earlier - current:
            stale.unlink(missing_ok=True)
        write_index(current)


def _without_nan(record: Record) -> dict[str, Any]:
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
