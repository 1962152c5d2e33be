"""Starting and resuming runs: training, then the export."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qvkeras.envs.probe import explain
from qvkeras.envs.source import EnvFactory
from qvkeras.envs.user_code import WrapperLike
from qvkeras.errors import InputError, RunFailed
from qvkeras.exports.card import RUN, Card
from qvkeras.exports.export import DEFAULT_PARENT, check_model_folder
from qvkeras.exports.export import export as export_run
from qvkeras.exports.policy import Policy
from qvkeras.exports.starting import find_start, starting_weights
from qvkeras.files import write_json
from qvkeras.networks.weights import Weights
from qvkeras.runs.code import code_digest, reload_if_edited, with_digest
from qvkeras.runs.config import RunConfig, library_versions
from qvkeras.runs.finished import Run
from qvkeras.runs.folder import RunFolder
from qvkeras.runs.planning import budget_layer, load_rules, plan_run, probed, refitted
from qvkeras.spec.layering import Layer, layer_settings
from qvkeras.spec.plugins import load_plugins
from qvkeras.spec.registry import PathLike, Reference, Registry
from qvkeras.training.events import Callback, Evaluated, Event, Notice, Progress
from qvkeras.xla.process import choose_kernels, onednn_came_too_late

if TYPE_CHECKING:
    import keras

    from qvkeras.training.engine import Engine


def train(
    agent: Reference | None,
    env: str | EnvFactory,
    *,
    preset: Reference | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    steps: int | None = None,
    episodes: int | None = None,
    stop_at: float | str | None = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Sequence[WrapperLike] = (),
    eval_env: str | EnvFactory | None = None,
    eval_env_args: Mapping[str, Any] | None = None,
    test_env: str | EnvFactory | None = None,
    test_env_args: Mapping[str, Any] | None = None,
    init_from: PathLike | None = None,
    log_info: Sequence[str] = (),
    engine: str = "auto",
    device: str = "auto",
    env_workers: int = 1,
    registry: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    trunk: "keras.Layer | None" = None,
    out: PathLike | None = None,
    export: bool | PathLike = True,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Train an agent into a new run folder, and export its best model.

    `trunk` replaces the layers between the encoded observation and each head's output. `export`
    may name the model's folder, or be False. `docs/python.md` has the rest.
    """
    load_plugins(plugins)
    config = plan_run(
        agent,
        env,
        preset=preset,
        settings=settings,
        seed=seed,
        steps=steps,
        episodes=episodes,
        stop_at=stop_at,
        env_args=env_args,
        wrappers=wrappers,
        eval_env=eval_env,
        eval_env_args=eval_env_args,
        test_env=test_env,
        test_env_args=test_env_args,
        init_from=find_start(init_from),
        log_info=log_info,
        engine=engine,
        device=device,
        registry=Registry([registry] if registry else []),
    )
    return start(
        config, env_workers=env_workers, trunk=trunk, out=out, export=export, callbacks=callbacks
    )


def start(
    config: RunConfig,
    *,
    env_workers: int = 1,
    trunk: "keras.Layer | None" = None,
    out: PathLike | None = None,
    export: bool | PathLike = True,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """`train`, from a resolved config. Nothing is written until the request has proved sound."""
    model_folder = _model_folder(export, config)
    if out is not None:
        RunFolder(out).check_unused()
        if model_folder and model_folder.resolve() == Path(out).resolve():
            raise InputError(f"The export needs a folder of its own, such as {out}/model.")
    _prepare_tensorflow(config, callbacks)
    import keras

    from qvkeras.training.engines import make_engine

    if trunk is not None:
        if not isinstance(trunk, keras.Layer):
            raise InputError(f"trunk must be a Keras layer or model, not {type(trunk).__name__}.")
        config = config.model_copy(update={"own_trunk": keras.saving.serialize_keras_object(trunk)})
    weights = trunk.get_weights() if trunk is not None else ()
    first = starting_weights(config)
    with closing(make_engine(config, weights, env_workers)) as engine:
        folder = RunFolder.new(config, out)
        with folder.locked():
            folder.check_unused()
            if model_folder:
                folder.remember_export(model_folder)
            if config.obstacle:
                _tell(callbacks, explain(config.obstacle, config.env.id))
            elif env_workers > config.settings.copies:
                _tell(
                    callbacks,
                    f"num_envs is {config.settings.copies}, so training leaves some of the "
                    f"{env_workers} workers idle. To use them all: --set num_envs={env_workers}",
                )
            return _complete(engine, folder, model_folder, callbacks, first)


def resume(
    run: PathLike,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    env: EnvFactory | None = None,
    eval_env: EnvFactory | None = None,
    test_env: EnvFactory | None = None,
    env_workers: int = 1,
    plugins: Sequence[PathLike] = (),
    export: bool | PathLike = True,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Go on from the last checkpoint. `steps` or `episodes` is the new total.

    An environment that came from a function needs that function again, under its keyword.
    """
    load_plugins(plugins)
    folder = RunFolder(run)
    if export is True:
        export = folder.remembered_export() or True
    model_folder = _model_folder(export, folder.read_config())  # before the lock makes any folder
    with folder.locked():
        stored, summary = folder.read_config(), folder.read_summary()
        config = _extended(stored, folder, budget_layer(steps, episodes))
        if summary and config.settings == stored.settings and _is_over(summary, config):
            for callback in callbacks:
                callback(Notice("This run has ended. Give it a larger budget to go on."))
            moved = {"run_dir": str(folder.path.absolute())}
            return _exported(folder, summary | moved, model_folder)
        if summary and not folder.checkpoint_file.exists():
            raise InputError(f"{folder.path} has no checkpoint to go on from. Start a new run.")
        config = _with_functions(config, env=env, eval_env=eval_env, test_env=test_env)
        _prepare_tensorflow(config, callbacks)
        from qvkeras.training.engines import make_engine

        config, changes = _under_present_code(config)
        first = None if folder.checkpoint_file.exists() else starting_weights(config)
        with closing(make_engine(config, (), env_workers)) as engine:
            for change in changes:
                _tell(callbacks, change)
            return _complete(engine, folder, model_folder, callbacks, first)


def _prepare_tensorflow(config: RunConfig, callbacks: Sequence[Callback]) -> None:
    choose_kernels()
    if config.spaces.has_large_images and onednn_came_too_late():
        _tell(
            callbacks,
            "TensorFlow was imported without oneDNN, which trains on images far faster on this "
            "CPU. Set the environment variable TF_ENABLE_ONEDNN_OPTS=1 before that import.",
        )


def _with_functions(config: RunConfig, **functions: EnvFactory | None) -> RunConfig:
    made = {name: source for name, source in config.envs.items() if source.from_function}
    for keyword, function in functions.items():
        if function is not None and all(x.function_keyword != keyword for x in made.values()):
            own = config.envs.get(keyword, config.env).id
            raise InputError(f"This run's environment is {own}. Leave {keyword} out.")
    update = {
        name: source.model_copy(update={"factory": functions[source.function_keyword]})
        for name, source in made.items()
    }
    return config.model_copy(update=update)


def _under_present_code(config: RunConfig) -> tuple[RunConfig, list[str]]:
    """The config to go on with, and what has changed since it was stored."""
    changes = []
    if config.versions != library_versions():
        changes.append("Library versions have changed, so results may differ in their last digits.")
    reload_if_edited(*(x.id for x in config.sources), *(x.name for x in config.env.wrappers))
    load_rules(config.agent)
    for source in config.sources:
        source.check_has_function()
    digest = code_digest(config.sources, config.agent.own_rules)
    if config.code[-1:] != (digest,):
        changes.append(
            "The environment's code or files, a plug-in, or the way that qvkeras learns have "
            "changed since the checkpoint. The best model is scored again. The replay keeps its "
            "old transitions, and reports will not pool this run with others."
        )
        config = refitted(config).model_copy(update={"code": with_digest(config.code, digest)})
        if not config.settings.single_env:
            config = _probed_again(config)
            if config.obstacle:
                changes.append(explain(config.obstacle, config.env.id))
    return config, changes


def _probed_again(config: RunConfig) -> RunConfig:
    checked = probed(config)
    if checked.settings.copies == config.settings.copies:
        return checked
    # The checkpoint holds that many copies. It is not stranded unless they would corrupt it.
    if checked.obstacle in ("limited", "entangled"):
        raise InputError(
            f"This run trains on {config.settings.copies} copies of {config.env.id}, which can no "
            "longer be played side by side. Restore that, or start a new run."
        )
    return config.model_copy(update=checked.envs)


def _tell(callbacks: Sequence[Callback], message: str) -> None:
    for callback in callbacks or [_warn]:
        callback(Notice(message))


def _model_folder(export: bool | PathLike, config: RunConfig) -> Path | None:
    if not export:
        return None
    folder = DEFAULT_PARENT / config.label if export is True else Path(export)
    check_model_folder(folder)
    return folder


def _extended(config: RunConfig, folder: RunFolder, budget: Layer) -> RunConfig:
    if not budget.values:
        return config
    settings = layer_settings(
        [Layer(str(folder.config_file), config.settings.model_dump()), budget]
    )
    summary = folder.read_summary()
    # Asking a run that reached its target for more would otherwise stop it again at once.
    stop_at = None if summary and summary["status"] == "stopped" else config.stop_at
    return config.model_copy(update={"settings": settings, "stop_at": stop_at})


def _is_over(summary: dict[str, Any], config: RunConfig) -> bool:
    return summary["status"] == "completed" or (
        summary["status"] == "stopped" and config.stop_at is not None
    )


def _complete(
    engine: "Engine",
    folder: RunFolder,
    model_folder: Path | None,
    callbacks: Sequence[Callback],
    first: Weights | None,
) -> Run:
    from qvkeras.training.recorder import ResumableRecorder

    told = [partial(_with_policy, engine, folder, callback) for callback in callbacks]
    try:
        summary = ResumableRecorder(engine, folder, told or [_warn], first).run()
    except OSError as error:
        mend = f"Mend that, then run: qvkeras resume {folder.path}"
        raise RunFailed(f"Cannot write {folder.path}: {error}. {mend}") from error
    except RunFailed as error:
        failed = folder.read_summary()
        if not (failed and failed["best"]):
            raise
        kept = _exported(folder, failed, model_folder).saved_model or folder.weights_file("best")
        raise RunFailed(f"{error} The best model until then is kept at {kept}.") from error
    return _exported(folder, summary, model_folder)


def _with_policy(engine: "Engine", folder: RunFolder, callback: Callback, event: Event) -> object:
    if isinstance(event, Progress | Evaluated):
        event = event._replace(policy=partial(_current_policy, engine, folder))
    return callback(event)


def _current_policy(engine: "Engine", folder: RunFolder) -> Policy:
    from qvkeras.exports.graphs import GraphRuntime, model_with

    card = Card.of(engine.config, format=RUN, weights="last", score=None)
    weights = engine.agent.heads.get_weights()
    return Policy(card, GraphRuntime(partial(model_with, card, weights), card), folder.path)


def _exported(folder: RunFolder, summary: dict[str, Any], model_folder: Path | None) -> Run:
    if model_folder and not summary["saved_model"]:
        path = export_run(folder.path, model_folder)
        summary = summary | {"saved_model": str(path.absolute())}
        write_json(folder.summary_file, summary)
    return Run(summary)


def _warn(event: Event) -> None:
    if isinstance(event, Notice):
        warnings.warn(event.message, stacklevel=2)
