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


def _load_plugins(_: click.Context, __: click.Parameter, plugins: tuple[str, ...]) -> None:
    if plugins:
        from qvkeras.cli.output import stdout_kept_clean
        from qvkeras.spec.plugins import load_plugins
        from qvkeras.xla.process import prepare_import

        prepare_import()
        with stdout_kept_clean():
            load_plugins(plugins)
    click.get_current_context().meta["plugins"] = plugins


plugins = click.option(
    "--plugin",
    multiple=True,
    metavar="MODULE_OR_FILE",
    callback=_load_plugins,
    expose_value=False,
    help="Import your own targets. Repeat it.",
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
env_args = _assignment_option("--env-arg", "env_args", "An argument for the environment.")
ENV_HELP = "A Gymnasium id, my_module:MyEnv-v0, or a class or function as my_module:name."
wrappers = click.option(
    "--wrapper",
    "wrappers",
    multiple=True,
    metavar="MODULE:NAME[=JSON]",
    help="Wrap the environment. Repeat it, innermost first.",
)
wrappers_again = click.option(
    "--wrapper",
    "wrappers",
    multiple=True,
    metavar="MODULE:NAME[=JSON]",
    callback=lambda _, __, words: () if words == ("none",) else words or None,
    help="In place of the run's wrappers, or none. An export needs its own named again.",
)
log_info = click.option(
    "--log-info",
    multiple=True,
    metavar="KEY[:sum|:mean|:max|:min]",
    help="Log this number of info for each episode: by default its last value. Repeat it.",
)
_TASK = [
    env_args,
    wrappers,
    click.option("--eval-env", help="Where the best model is chosen. Default: --env."),
    _assignment_option("--eval-env-arg", "eval_env_args", "An argument that differs there."),
    click.option("--test-env", help="Where the final score is taken. Default: --eval-env."),
    _assignment_option("--test-env-arg", "test_env_args", "An argument that differs there."),
    click.option("--init-from", type=PATH, metavar="RUN_OR_MODEL", help="Fine-tune this model."),
    log_info,
]


def task(command: Callable[..., Any]) -> Callable[..., Any]:
    """All that says what to train on, beside `--env`."""
    for option in reversed(_TASK):
        command = option(command)
    return command


steps = click.option("--steps", type=int, help="The total budget, in environment steps.")
episodes = click.option("--episodes", type=int, help="The total budget, in episodes.")
env_workers = click.option(
    "--env-workers", default=1, help="Step the environment's copies in this many processes."
)
jobs = click.option("--jobs", type=int, help="Worker processes. Default: one for each core.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")
