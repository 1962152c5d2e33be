"""`python -m qvkeras.everyday FOLDER...` prints the grades of the runs in those folders."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from qvkeras.errors import InputError
from qvkeras.everyday import TASKS
from qvkeras.everyday.grading import Grade, grade
from qvkeras.reports.sources import find_sources
from qvkeras.runs.folder import RunFolder
from qvkeras.xla.process import start_tensorflow


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(folders: Sequence[Path]) -> None:
    """Grade the runs under FOLDERS exactly. Each figure is the median (range) over seeds."""
    try:
        runs = [run.path for folder in folders for run in _runs_in(folder)]
        if not runs:
            raise InputError("These folders hold no finished run on an everyday task.")
        start_tensorflow(one_thread=True)
        for group, runs_of_rows in find_sources(runs).groups:
            grades = [[grade(run.path) for run in seeds.values()] for seeds in runs_of_rows]
            first = grades[0][0]
            click.echo(
                f"{group.title}: optimum {first.optimum:.6g}, "
                f"best constant {first.best_constant:.6g}"
            )
            width = max(len(row.label) for row in group.rows)
            for row, of_row in zip(group.rows, grades, strict=True):
                click.echo(f"  {row.label:{width}}  {_figures(of_row)}")
    except InputError as error:
        raise click.UsageError(str(error)) from error


def _runs_in(folder: Path) -> list[RunFolder]:
    runs = []
    for config_file in sorted(folder.rglob("config.json")):
        run = RunFolder(config_file.parent)
        if not (run.summary_file.exists() and run.weights_file("best").exists()):
            click.echo(f"Left out {run.path}: it failed, or has not ended.", err=True)
        elif run.read_config().env.label in TASKS:
            runs.append(run)
    return runs


def _figures(grades: Sequence[Grade]) -> str:
    def spread(field: str, form: str) -> str:
        values = [getattr(each, field) for each in grades]
        return f"{np.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"

    return (
        f"seeds {len(grades)}  score {spread('score', '.5g')}  "
        f"gap closed {spread('gap_closed', '.1%')}  "
        f"cost above optimum {spread('cost_above_optimum', '.2%')}"
    )


if __name__ == "__main__":
    main()
