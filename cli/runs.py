"""`qvkeras run` and `qvkeras resume`."""

import os
from pathlib import Path
from typing import Any

import click

from qvkeras.cli import options
from qvkeras.cli.output import (
    complain,
    describe_info,
    describe_score,
    print_fields,
    print_json,
    stdout_kept_clean,
)

export_to = click.option(
    "--export-to",
    type=options.PATH,
    help="The model's folder. Default: saved_models/AGENT-ENV, where the run began.",
)


@click.command()
@click.option(
    "--agent", help="A name from `agents list`, or a JSON file. Optional with --init-from."
)
@click.option("--env", required=True, help=options.ENV_HELP)
@options.preset
@click.option("--seed", default=0, show_default=True, help="Decides every random number.")
@options.steps
@options.episodes
@click.option("--stop-at", metavar="RETURN|solved", help="Stop once the best model clears this.")
@options.settings
@options.task
@click.option("--engine", default="auto", metavar="auto|compiled|gymnasium", help="How to step.")
@click.option("--device", default="auto", metavar="auto|cpu|gpu", help="Where to compute.")
@options.env_workers
@click.option("--out", type=options.PATH, help="The run folder. Default: a new one in runs/.")
@export_to
@options.registry
@options.plugins
@options.as_json
def run(
    env_workers: int,
    out: Path | None,
    export_to: Path | None,
    registry_folders: tuple[Path, ...],
    as_json: bool,
    **request: Any,
) -> None:
    """Train an agent, and export its best model."""
    from qvkeras.cli.progress import RunProgress
    from qvkeras.exports.starting import find_start
    from qvkeras.launch import start
    from qvkeras.runs.planning import plan_run
    from qvkeras.spec.registry import Registry

    with stdout_kept_clean(), RunProgress() as progress:
        request["init_from"] = find_start(request["init_from"])
        config = plan_run(registry=Registry(registry_folders), **request)
        for reason in filter(None, map(config.settings.why_unused, request["settings"])):
            complain(f"Note: {reason}")
        _start_tensorflow(config)
        finished = start(
            config, env_workers=env_workers, out=out, export=export_to or True, callbacks=[progress]
        )
    _report(finished.summary, as_json)


@click.command()
@click.argument("run_dir", metavar="RUN", type=options.PATH)
@options.steps
@options.episodes
@options.env_workers
@export_to
@options.plugins
@options.as_json
def resume(run_dir: Path, export_to: Path | None, as_json: bool, **request: Any) -> None:
    """Go on from a run's last checkpoint, or extend a finished run."""
    from qvkeras import launch
    from qvkeras.cli.progress import RunProgress
    from qvkeras.runs.folder import RunFolder

    _start_tensorflow(RunFolder(run_dir).read_config())
    with stdout_kept_clean(), RunProgress() as progress:
        finished = launch.resume(run_dir, export=export_to or True, callbacks=[progress], **request)
    _report(finished.summary, as_json)


def _start_tensorflow(config: Any) -> None:
    from qvkeras.xla.process import start_tensorflow_for

    start_tensorflow_for(large_images=config.spaces.has_large_images, large=config.is_large)


def _report(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
        return
    best = summary["best"]
    trained = "{steps:,} steps, {episodes:,} episodes in {train_seconds:.1f} s, {engine} engine"
    is_the_start = summary.get("start") and not best["step"]
    kept = (
        "the starting model: no later one beat it"
        if is_the_start
        else f"from step {best['step']:,}"
    )
    validated = (
        "the validation environment" if "eval_env" in summary else "the training environment"
    )
    tested = "the test environment" if "test_env" in summary else f"new episodes of {validated}"
    scores = {}
    if start := summary.get("start"):
        scores["Starting model"] = f"{describe_score(start)}, the same as in validation"
    if validation := summary.get("validation"):
        scores["Validation score"] = f"{describe_score(validation)} of {validated}"
    print_fields(
        {
            "Trained": trained.format(**summary),
            "Best model": kept,
            **scores,
            "Test score": f"{describe_score(best)}, on {tested}",
            **describe_info(best),
            "Run folder": _short(summary["run_dir"]),
            "SavedModel": _short(summary["saved_model"]),
        }
    )


def _short(path: str) -> str:
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path


COMMANDS = [run, resume]
