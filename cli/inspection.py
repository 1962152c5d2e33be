"""`qvkeras inspect` and `qvkeras play`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from qvkeras.cli import options
from qvkeras.cli.output import complain, print_fields, print_json, stdout_kept_clean
from qvkeras.cli.policies import _start_runtime, evaluate

_WHERE_TO_PLAY = ("policy", "on", "env", "env_args", "wrappers", "seed", "max_steps")


def _options_of_eval(*more: str) -> list[click.Parameter]:
    return [each for each in evaluate.params if each.name in (*_WHERE_TO_PLAY, *more)]


@click.command(params=_options_of_eval("single_env", "env_workers"))
@click.option("--episodes", type=int, help="Default: as in eval, or fewer if they take long.")
@click.option("--out", type=options.PATH, help="The page. Default: AGENT-ENV.html.")
@options.as_json
def inspect(policy: Path, out: Path | None, as_json: bool, **request: Any) -> None:
    """Write one HTML page that shows what a policy does."""
    from qvkeras.inspection.page import plan_inspection

    with stdout_kept_clean():
        inspection = plan_inspection(policy, out, **request)
        _start_runtime(inspection.evaluation.policy.card)
        found = inspection.write()
    if as_json:
        print_json(found)
    else:
        print_fields({"Finding": found["finding"], "Page": inspection.path})


@click.command(params=_options_of_eval())
@click.option("--episodes", type=int, help="Default: until the window is closed.")
@click.option("--fps", type=click.FloatRange(min=0.01), help="Default: the environment's own.")
def play(policy: Path, episodes: int | None, fps: float | None, **request: Any) -> None:
    """Watch a policy play, in a window."""
    from qvkeras.exports.evaluate import MAX_EPISODES
    from qvkeras.inspection.opening import plan
    from qvkeras.inspection.window import check_watchable, watch
    from qvkeras.inspection.wording import counted, number

    stdout = sys.stdout
    with stdout_kept_clean():
        request |= {"episodes": MAX_EPISODES if episodes is None else episodes, "single_env": True}
        evaluation = plan(policy, **request)
        check_watchable(evaluation)
        _start_runtime(evaluation.policy.card)
        complain("To stop, close the window or press Esc or Ctrl-C.")
        with closing(watch(evaluation, fps)) as watched:
            for seed, played in watched:
                line = f"Seed {seed}: {number(played.mean)} in {counted(played.steps, 'step')}"
                click.echo(f"{line}, cut there" if played.cut.any() else line, stdout)


COMMANDS = [inspect, play]
