"""`qvkeras study` and `qvkeras report`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qvkeras.cli import options
from qvkeras.cli.output import print_fields, print_json, stdout_kept_clean
from qvkeras.cli.tune import tune
from qvkeras.errors import InputError, RunFailed
from qvkeras.files import slug
from qvkeras.spec.documents import Document, parse_assignments

if TYPE_CHECKING:
    from qvkeras.study.plan import Plan

# The key of an environment in a study file that each option stands for.
_ENV_KEYS = {
    "env_args": "args",
    **{key: key for key in ("wrappers", "eval_env", "eval_env_args", "test_env", "test_env_args")},
}


@click.command()
@click.argument("name", metavar="[NAME_OR_FILE]", required=False)
@click.option("--agent", "agents", multiple=True, help="With no file: an agent. Repeat it.")
@click.option("--env", "envs", multiple=True, help="With no file: an environment. Repeat it.")
@click.option("--grid", multiple=True, metavar="KEY=A,B", help="With no file: values to try.")
@options.task
@click.option("--stop-at", metavar="RETURN|solved", help="With no file: end each run here.")
@click.option(
    "--seeds", type=int, help="Seeds for each row, from 0 up. Default: the file's, or 10."
)
@options.preset
@options.steps
@options.episodes
@options.settings
@options.jobs
@options.scheduler
@click.option("--out", type=options.PATH, help="The study's folder. Default: studies/NAME.")
@click.option("--dry-run", is_flag=True, help="Check the study and list its rows. Train nothing.")
@options.registry
@options.plugins
@options.as_json
def study(
    name: str | None,
    agents: tuple[str, ...],
    envs: tuple[str, ...],
    grid: tuple[str, ...],
    stop_at: str | None,
    jobs: int | None,
    scheduler: str | None,
    out: Path | None,
    dry_run: bool,
    registry_folders: tuple[Path, ...],
    as_json: bool,
    **overrides: Any,
) -> None:
    """Compare agents over many seeds. Run it again to go on.

    NAME_OR_FILE is a JSON file, or a built-in such as thesis, comparative or defaults.
    """
    task = {key: value for option, key in _ENV_KEYS.items() if (value := overrides.pop(option))}
    if name is not None and (agents or envs or grid or task or stop_at):
        raise InputError(
            "Give a study file, or --agent, --grid, --stop-at and the options for environments: "
            "not both. A file has keys for these."
        )
    if not name and not (agents and envs):
        raise InputError("Name a study or its file, or give both --agent and --env.")
    from qvkeras.cli.study_progress import StudyProgress
    from qvkeras.spec.registry import Registry
    from qvkeras.study.executors import check_workers
    from qvkeras.study.folder import folder_for
    from qvkeras.study.plan import plan_study
    from qvkeras.study.runner import carry_out

    with stdout_kept_clean():
        request = name or _study_of(agents, envs, grid, task) | {"stop_at": stop_at}
        plan = plan_study(request, registry=Registry(registry_folders), **overrides)
    if dry_run:
        folder_for(plan.manifest.name, out)
        check_workers(jobs, scheduler)
        _print_plan(plan, as_json)
        return
    with StudyProgress() as progress:
        ended = carry_out(plan, jobs=jobs, scheduler=scheduler, out=out, callbacks=[progress])
    counts = {"trained": ended.trained, "reused": ended.reused}
    _report([ended.folder], as_json, {"study_dir": str(ended.folder.absolute()), **counts})
    if ended.failed:
        raise RunFailed(f"{len(ended.failed)} of {len(plan.jobs)} runs. The report names them.")


@click.command()
@click.argument("folders", nargs=-1, required=True, metavar="DIR...", type=options.PATH)
@click.option("--metric", "metrics", multiple=True, help="Show and test this metric. Repeat it.")
@click.option("--out", type=options.PATH, help="Default: report/, in the study or else here.")
@options.as_json
def report(folders: tuple[Path, ...], as_json: bool, **choices: Any) -> None:
    """Make tables, tests and figures from studies, runs, or folders of runs."""
    _report(list(folders), as_json, {}, **choices)


@click.command()
@click.argument("folders", nargs=-1, required=True, metavar="DIR...", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, help="A .pdf, .png or .svg file.")
@click.option(
    "--panel",
    default="training",
    show_default=True,
    help="finding, training, evaluation, best, loss, mean_q, test, seeds, predicted_q, "
    "predicted_v or v_minus_max_q.",
)
@click.option("--group", help="Its title in the report, if there are several.")
@click.option("--row", "rows", multiple=True, metavar="ROW[=LABEL]", help="Repeat it, in order.")
@click.option("--metric", help="What the finding panel ranks by.")
@click.option("--smooth", default=1, help="Average each run over this many logged points.")
@click.option("--size", metavar="WxH", help="In inches. Default: 3.4x2.6, one column of a paper.")
@click.option("--legend", default="below", metavar="below|inside|none", help="Where it goes.")
@click.option("--title", help="Default: the group's. An empty one leaves it out.")
@click.option("--x-label")
@click.option("--y-label")
def figure(folders: tuple[Path, ...], size: str | None, **choices: Any) -> None:
    """Write one panel of a report as a figure of its own."""
    from qvkeras.reports.panel import figure as draw

    try:
        inches = size and [float(side) for side in re.split("[xX×]", size)]
    except ValueError:
        raise InputError(
            f"--size must be a width and a height, as in 3.4x2.6, not {size!r}."
        ) from None
    draw(*folders, size=inches or None, **choices)
    print_fields({"Figure": choices["out"]})


def _study_of(
    agents: tuple[str, ...], envs: tuple[str, ...], grid: tuple[str, ...], task: Document
) -> Document:
    names = [*(Path(agent).stem for agent in agents), *(env.rpartition(":")[2] for env in envs)]
    return {
        "name": slug("-".join(names)),
        "agents": agents,
        "envs": [{"id": env, **task} for env in envs],
        "grid": {key: _listed(value) for key, value in parse_assignments(grid, "--grid").items()},
    }


def _listed(value: Any) -> list[Any]:
    """Take `0,0.1` and `huber,squared` as people type them, beside a JSON list."""
    if isinstance(value, str):
        return [parse_assignments([f"a={word}"], "--grid")["a"] for word in value.split(",")]
    return value if isinstance(value, list) else [value]


def _print_plan(plan: "Plan", as_json: bool) -> None:
    if as_json:
        print_json(plan.manifest.model_dump(mode="json") | {"runs": len(plan.jobs)})
        return
    rows = [
        f"{group.title}, {row.label}: {len(row.seeds)} seeds in {row.cell}"
        for group in plan.manifest.groups
        for row in group.rows
    ]
    fields = {f"Row {number}": row for number, row in enumerate(rows, 1)}
    print_fields(fields | {"Runs": f"{len(plan.jobs):,}"})


def _report(folders: list[Path], as_json: bool, extra: Document, **choices: Any) -> None:
    from qvkeras.cli.study_tables import print_report
    from qvkeras.reports.report import report as make_report

    made = make_report(*folders, **choices)
    if as_json:
        print_json(
            extra
            | {"report_dir": str(made.folder.absolute())}
            | made.data
            | {"findings": made.findings}
        )
    else:
        print_report(made)


COMMANDS = [study, report, figure, tune]
