"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from qvkeras.spec.documents import Document, parse_assignments

PATH = click.Path(path_type=Path)


def _assignments(_: click.Context, option: click.Parameter, words: tuple[str, ...]) -> Document:
    return parse_assignments(words, option.opts[0])


def _assignment_option(flag: str, name: str, help_text: str) -> Callable[..., Any]:
    return click.option(
        flag, name, multiple=True, metavar="KEY=VALUE", callback=_assignments, help=help_text
    )


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
registry = click.option(
    "--registry",
    "registry_folders",
    multiple=True,
    type=PATH,
    help="A folder of your own agents. Default: $QVKERAS_REGISTRY.",
)
preset = click.option("--preset", help="default, parallel, thesis, keras_rl, atari, or a file.")
settings = _assignment_option("--set", "settings", "Change a setting, such as gamma=0.95.")
env_args = _assignment_option("--env-arg", "env_args", "An argument for gymnasium.make.")
steps = click.option("--steps", type=int, help="The total budget, in environment steps.")
episodes = click.option("--episodes", type=int, help="The total budget, in episodes.")
env_workers = click.option(
    "--env-workers", default=1, help="Step the environment's copies in this many processes."
)
jobs = click.option("--jobs", type=int, help="Worker processes. Default: one for each core.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")
