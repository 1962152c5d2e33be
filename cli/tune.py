"""`qvkeras tune`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qvkeras.cli import options
from qvkeras.cli.output import complain, print_fields, print_json, stdout_kept_clean

if TYPE_CHECKING:
    from qvkeras.study.tune import Trial, Tuning


@click.command()
@click.option("--agent", required=True, help="A name from `agents list`, or a JSON file.")
@click.option("--env", required=True, help="A Gymnasium id, or my_module:MyEnv-v0.")
@click.option("--trials", default=20, show_default=True, help="The total, earlier ones included.")
@click.option("--seeds", default=4, show_default=True, help="Runs in each trial.")
@click.option("--space", type=options.PATH, help="A JSON file of the settings to vary.")
@click.option("--metric", default="final_score", show_default=True, help="What to improve.")
@options.preset
@options.steps
@options.episodes
@options.settings
@options.env_args
@options.jobs
@options.scheduler
@click.option("--out", type=options.PATH, help="The folder. Default: studies/tune-AGENT-ENV.")
@options.registry
@options.as_json
def tune(registry_folders: tuple[Path, ...], as_json: bool, **request: Any) -> None:
    """Search for better settings, and write them as a preset. Run it again to go on."""
    from qvkeras.reports.labels import describe_values
    from qvkeras.spec.registry import Registry
    from qvkeras.study.tune import tune as search

    def show(trial: "Trial") -> None:
        outcome = f"failed. {trial.error}" if trial.score is None else f"{trial.score:.5g}"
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
    tuned, start, p = (
        "n/a" if check[key] is None else f"{check[key]:.4g}" for key in ("tuned", "start", "p")
    )
    text = (
        f"{check['metric']} {tuned} tuned, {start} at the start ({check['seeds']} seeds, p = {p})"
    )
    return text + "".join(f"\nFailed: {failure}" for failure in check["failed"])


def _command(tuning: "Tuning", request: dict[str, Any], registry_folders: tuple[Path, ...]) -> str:
    words = ["qvkeras", "run", "--agent", request["agent"], "--env", request["env"]]
    words += ["--preset", str(tuning.preset)]
    for flag, values in (("--set", tuning.overrides), ("--env-arg", request["env_args"])):
        for key, value in values.items():
            words += [flag, f"{key}={json.dumps(value)}"]
    for folder in registry_folders:
        words += ["--registry", str(folder)]
    return shlex.join(words)
