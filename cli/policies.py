"""`qvkeras eval`, `qvkeras export` and `qvkeras serve`."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from qvkeras.cli import options
from qvkeras.cli.output import (
    describe_info,
    describe_score,
    logging_to_stderr,
    print_fields,
    print_json,
    stdout_kept_clean,
    visible,
)
from qvkeras.errors import InputError

if TYPE_CHECKING:
    from qvkeras.exports.card import Card

MEGABYTE = 1024 * 1024


@click.command("eval")
@click.argument("policy", metavar="RUN_OR_MODEL", type=options.PATH)
@click.option(
    "--on",
    default="test",
    metavar="test|validation|training",
    help="Which of the run's environments. Default: test.",
)
@click.option("--env", help="Another environment, or the one that an export names.")
@options.env_args
@options.wrappers_again
@options.log_info
@click.option("--trajectories", type=options.PATH, help="Write every step to this .csv file.")
@click.option("--episodes", type=int, help="Default: as many as in the run's final score.")
@click.option("--seed", type=int, help="Episode n is seeded with this plus n. Default: 0.")
@click.option("--max-steps", type=int, help="Cut each episode here.")
@click.option("--video", type=options.PATH, help="Film the first episode, as .gif or .mp4.")
@click.option("--single-env", is_flag=True, help="Open one copy only, and make no probe.")
@options.env_workers
@options.as_json
def evaluate(policy: Path, as_json: bool, **request: Any) -> None:
    """Score a run's best model, or an export, on the real environment."""
    from qvkeras.exports.evaluate import plan_evaluation

    with stdout_kept_clean():
        evaluation = plan_evaluation(policy, **request)
        _start_runtime(evaluation.policy.card)
        score = evaluation.play()
    if as_json:
        print_json(score)
    else:
        files = {name.title(): request[name] for name in ("video", "trajectories") if request[name]}
        title, envs = score["env"], evaluation.policy.card.envs
        if len(envs) > 1 and not (request["env"] or request["env_args"]):
            title += f" ({request['on']})"
        fields = {"Environment": title, "Mean return": describe_score(score)}
        print_fields(fields | describe_info(score) | files)


@click.command()
@click.argument("run", type=options.PATH)
@click.option(
    "--to",
    type=options.PATH,
    help="The model's folder. Default: saved_models/AGENT-ENV, plus -FORMAT if not savedmodel.",
)
@click.option(
    "--format",
    default="savedmodel",
    metavar="savedmodel|keras|tflite|onnx|tf-agents",
    help="Default: savedmodel.",
)
@click.option("--weights", default="best", metavar="best|last", help="Default: best.")
@options.as_json
def export(run: Path, to: Path | None, as_json: bool, **request: str) -> None:
    """Write a run's policy as the next version of a model."""
    from qvkeras.exports.export import plan_export

    with stdout_kept_clean():
        planned = plan_export(run, to, **request)
        _start_tensorflow_on_cpu(one_thread=True)
        path = planned.write()
    if as_json:
        card = planned.card
        print_json({"path": str(path.absolute()), "format": card.format, "weights": card.weights})
    else:
        print_fields({"Exported": path})


@click.command(context_settings={"show_default": True})
@click.argument("folder", metavar="[DIR]", type=options.PATH, default="saved_models")
@click.option("--name", help="A single model's name in URLs. Default: its folder's.")
@click.option("--host", default="127.0.0.1", help="0.0.0.0 opens it to the network.")
@click.option("--port", default=8501, type=click.IntRange(0, 65535), help="0 takes a free one.")
@click.option("--keep", default=3, type=click.IntRange(min=1), help="Versions to keep loaded.")
@click.option("--max-batch", default=1024, type=click.IntRange(min=1), help="Observations.")
@click.option("--max-body-mb", default=4, type=click.IntRange(min=1), help="A request's size.")
def serve(
    folder: Path,
    name: str | None,
    host: str,
    port: int,
    keep: int,
    max_batch: int,
    max_body_mb: int,
) -> None:
    """Serve exported policies over TF Serving's REST API.

    DIR is one model's folder, or a folder of models. Default: saved_models.
    """
    from qvkeras.serve.catalog import Catalog
    from qvkeras.serve.server import Limits, listen, make_app, make_server

    catalog = Catalog(folder, name, keep, before_loading=_start_runtime)
    with _as_a_service(), listen(host, port) as listener:
        catalog.refresh()
        if not catalog.models:
            raise InputError(f"No version in {folder} loads. Export one, or name another folder.")
        address = f"[{host}]" if ":" in host else host
        for model in catalog.models:
            url = f"http://{address}:{listener.getsockname()[1]}/v1/models/{quote(model)}"
            click.echo(visible(f"Serving {url}"))
        app = make_app(catalog, Limits(max_body_mb * MEGABYTE, max_batch))
        make_server(app).run([listener])


def _start_runtime(card: "Card") -> None:
    if card.needs_tensorflow:
        _start_tensorflow_on_cpu(one_thread=not card.is_large)


def _start_tensorflow_on_cpu(*, one_thread: bool) -> None:
    from qvkeras.xla.process import start_tensorflow

    start_tensorflow(one_thread=one_thread)
    from qvkeras.exports.graphs import hide_gpus

    hide_gpus()


@contextmanager
def _as_a_service() -> Iterator[None]:
    """Log to stderr, and take SIGTERM as an orderly request to stop."""
    with ExitStack() as undo:
        previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        undo.callback(signal.signal, signal.SIGTERM, previous)
        undo.enter_context(logging_to_stderr("uvicorn", logging.ERROR))
        yield


COMMANDS = [evaluate, export, serve]
