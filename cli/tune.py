"""`qvkeras tune`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qvkeras.cli import options
from qvkeras.cli.output import complain, describe_mean, print_fields, print_json, stdout_kept_clean

if TYPE_CHECKING:
    from qvkeras.study.tune import Trial, Tuning


@click.command()
@click.option("--agent", required=True, help="A name from `agents list`, or a JSON file.")
@click.option("--env", required=True, help=options.ENV_HELP)
@click.option("--trials", default=20, show_default=True, help="The total, earlier ones included.")
@click.option("--seeds", default=4, show_default=True, help="Runs in each trial.")
@click.option("--space", type=options.PATH, help="A JSON file of the settings to vary.")
@click.option(
    "--metric",
    default="final_score",
    show_default=True,
    help="What to improve, as measured in validation.",
)
@options.preset
@options.steps
@options.episodes
@options.settings
@options.task
@options.jobs
@options.scheduler
@click.option("--out", type=options.PATH, help="The folder. Default: studies/tune-AGENT-ENV.")
@options.registry
@options.plugins
@options.as_json
def tune(registry_folders: tuple[Path, ...], as_json: bool, **request: Any) -> None:
    """Search for better settings, and write them as a preset. Run it again to go on."""
    from qvkeras.reports.labels import describe_values
    from qvkeras.spec.registry import Registry
    from qvkeras.study.tune import tune as search

    def show(trial: "Trial") -> None:
        outcome = (
            f"failed. {trial.error}"
            if trial.score is None
            else describe_mean(trial.score, trial.standard_error)
        )
        place = f"Trial {trial.number}/{request['trials']}"
        complain(f"{place}: {outcome}  ({describe_values(trial.settings)})")
        if trial.number == request["trials"]:
            complain("Checking the best trial against the start, on new seeds")

    with stdout_kept_clean():
        tuning = search(registry=Registry(registry_folders), callbacks=[show], **request)
    if as_json:
        print_json(
            {
                "preset": str(tuning.preset.absolute()),
                "overrides": tuning.overrides,
                "best": tuning.best._asdict(),
                "check": tuning.check,
                "trials": [trial._asdict() for trial in tuning.trials],
            }
        )
        return
    print_fields(
        {
            "Best trial": f"{tuning.best.number}: {describe_values(tuning.best.settings)}",
            "New seeds": _describe_check(tuning.check),
            "Preset": tuning.preset,
            "Use it": _command(tuning, request, registry_folders),
        }
    )


def _describe_check(check: dict[str, Any]) -> str:
    tuned, start = (
        "n/a" if check[key] is None else describe_mean(check[key], check[f"{key}_standard_error"])
        for key in ("tuned", "start")
    )
    p = "n/a" if check["p"] is None else f"{check['p']:.4g}"
    text = (
        f"{check['metric']} {tuned} tuned, {start} at the start ({check['seeds']} seeds, p = {p})"
    )
    return text + "".join(f"\nFailed: {failure}" for failure in check["failed"])


def _command(tuning: "Tuning", request: dict[str, Any], registry_folders: tuple[Path, ...]) -> str:
    words = ["qvkeras", "run", "--agent", request["agent"], "--env", request["env"]]
    words += ["--preset", str(tuning.preset)]
    for name in ("eval_env", "test_env", "init_from"):
        if request[name]:
            words += [f"--{name.replace('_', '-')}", str(request[name])]
    words += [word for wrapper in request["wrappers"] for word in ("--wrapper", wrapper)]
    assignments = {
        "--set": tuning.overrides,
        "--env-arg": request["env_args"],
        "--eval-env-arg": request["eval_env_args"],
        "--test-env-arg": request["test_env_args"],
    }
    for flag, values in assignments.items():
        for key, value in values.items():
            words += [flag, f"{key}={json.dumps(value)}"]
    for folder in registry_folders:
        words += ["--registry", str(folder)]
    for plugin in click.get_current_context().meta["plugins"]:
        words += ["--plugin", plugin]
    return shlex.join(words)
