"""`qvkeras eval` and `qvkeras export`."""

from pathlib import Path
from typing import Any

import click

from qvkeras.cli import options
from qvkeras.cli.output import describe_score, print_fields, print_json, stdout_kept_clean


@click.command("eval")
@click.argument("policy", metavar="RUN_OR_MODEL", type=options.PATH)
@click.option("--env", help="Default: the one it was trained on.")
@options.env_args
@click.option("--episodes", type=int, help="Default: as many as in the run's final score.")
@click.option("--seed", default=0, show_default=True, help="Episode n is seeded with this plus n.")
@click.option("--max-steps", type=click.IntRange(min=1), help="Cut each episode here.")
@click.option("--video", type=options.PATH, help="Film the first episode, as .gif or .mp4.")
@options.as_json
def evaluate(policy: Path, as_json: bool, **request: Any) -> None:
    """Score a run's best model, or an export, on the real environment."""
    import qvkeras
    from qvkeras.training.process import start_tensorflow

    start_tensorflow(one_thread=True)
    with stdout_kept_clean():
        score = qvkeras.evaluate(policy, **request)
    if as_json:
        print_json(score)
    else:
        video = {"Video": request["video"]} if request["video"] else {}
        print_fields({"Environment": score["env"], "Mean return": describe_score(score), **video})


@click.command()
@click.argument("run", type=options.PATH)
@click.option(
    "--to", type=options.PATH, help="The model's folder. Default: saved_models/AGENT-ENV."
)
@options.as_json
def export(run: Path, to: Path | None, as_json: bool) -> None:
    """Write a run's policy as the next version of a model."""
    import qvkeras
    from qvkeras.training.process import start_tensorflow

    start_tensorflow(one_thread=True)
    with stdout_kept_clean():
        path = qvkeras.export(run, to)
    if as_json:
        print_json({"path": str(path.absolute())})
    else:
        print_fields({"Exported": path})


COMMANDS = [evaluate, export]
