"""From a request to its `RunConfig`: resolving, checking and probing. Never imports TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym

from qvkeras.envs import minatar
from qvkeras.envs.describe import describe, describe_like
from qvkeras.envs.info_check import check_info_keys, with_info_keys
from qvkeras.envs.probe import Verdict, probe
from qvkeras.envs.source import EnvFactory, EnvSource, time_limit
from qvkeras.envs.spaces import Spaces
from qvkeras.envs.user_code import Wrapper, WrapperLike, wrappers_of
from qvkeras.errors import InputError
from qvkeras.runs.code import code_digest, reload_if_edited
from qvkeras.runs.config import RunConfig, episode_cap, library_versions
from qvkeras.runs.fine_tuning import Start, gentle
from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.layering import Layer
from qvkeras.spec.model import fold, validate
from qvkeras.spec.registry import Reference, Registry, check_trainable, with_head_settings
from qvkeras.spec.settings import Settings
from qvkeras.spec.settling import with_copies, with_fitting_replay, with_precision


def plan_run(
    agent: Reference | AgentSpec | None,
    env: str | EnvFactory,
    *,
    preset: Reference | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    steps: int | None = None,
    episodes: int | None = None,
    stop_at: float | str | None = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Sequence[WrapperLike | Wrapper] = (),
    eval_env: str | EnvFactory | None = None,
    eval_env_args: Mapping[str, Any] | None = None,
    test_env: str | EnvFactory | None = None,
    test_env_args: Mapping[str, Any] | None = None,
    init_from: Start | None = None,
    log_info: Sequence[str] = (),
    engine: str = "auto",
    device: str = "auto",
    registry: Registry | None = None,
    verdicts: dict[str, Verdict] | None = None,
) -> RunConfig:
    """Resolve and check a request. It writes nothing. `verdicts` keeps probes for later plans."""
    if steps is not None and episodes is not None:
        raise InputError("Give the budget as either steps or episodes, not both.")
    registry = registry or Registry()
    if agent is None:
        if init_from is None:
            raise InputError("Name an agent, or a model to start from with --init-from.")
        agent = init_from.agent
    spec = agent if isinstance(agent, AgentSpec) else registry.agent(agent)
    spec, settings = with_head_settings(spec, settings or {})
    load_rules(spec)
    reload_if_edited(env, eval_env, test_env, *(each.name for each in wrappers_of(wrappers)))
    envs = {"env": (source := EnvSource.of(env, env_args, wrappers))}
    if eval_env is not None or eval_env_args:
        envs["eval_env"] = source.varied(eval_env, eval_env_args, "eval_env")
    if test_env is not None or test_env_args:
        envs["test_env"] = envs.get("eval_env", source).varied(test_env, test_env_args, "test_env")
    # Raw memory is a vector, which the settings for images do not suit.
    frames = source.is_atari and source.args.get("obs_type") != "ram"
    overrides = [Layer("settings", settings), budget_layer(steps, episodes)]
    usual_preset = "atari" if frames else "default"
    if source.label.startswith(minatar.PREFIX):
        usual_preset = "minatar"
        overrides.insert(0, Layer("MinAtar", {"network.channels": "last"}))  # 10×10×10 is ambiguous
    if init_from:
        overrides.insert(0, init_from.layer(has_own_preset=preset is not None))
    preset = preset or spec.preset or usual_preset
    resolved = registry.settings(spec, preset, overrides)
    resolved = with_info_keys(resolved, log_info, list(envs.values()))
    if init_from:
        init_from.check_fits(spec, resolved)
        resolved = gentle(resolved, settings)
    with source.opened() as made:
        # After a wrapper, one stack of frames need not be the last one moved on by a frame.
        spaces = describe(made, resolved, stacked_frames=frames and not source.wrappers)
        if init_from:
            spaces, resolved = _like_the_start(made, spaces, resolved, init_from)
        limit = time_limit(made)
        solved_at = made.spec.reward_threshold if made.spec else None
    resolved = with_copies(with_fitting_replay(resolved, spaces.observation_bytes), limit)
    resolved = with_precision(resolved, spaces.has_large_images and device != "gpu")
    if isinstance(stop_at, str):
        stop_at = _target(stop_at, source, solved_at)
    if stop_at is not None and not resolved.evaluation.every:
        raise InputError("Stopping at a score needs evaluation. Set evaluation.every above 0.")
    config = {
        "agent": spec,
        **envs,
        "init_from": init_from and init_from.origin,
        "own_trunk": init_from and init_from.own_trunk,
        "seed": seed,
        "engine": engine,
        "device": device,
        "stop_at": stop_at,
        "solved_at": solved_at,
        "episode_cap": episode_cap(resolved, limit),
        "time_limit": limit,
        "settings": resolved,
        "spaces": spaces,
        "versions": library_versions(),
        "code": [code_digest(list(envs.values()), spec.own_rules)],
    }
    planned = probed(_with_held_out_limits(validate(RunConfig, config, "")), verdicts)
    _check_an_update_runs(planned.settings, limit)
    check_info_keys(planned.env, spaces, planned.settings)
    return planned


def probed(config: RunConfig, verdicts: dict[str, Verdict] | None = None) -> RunConfig:
    """The config, with one copy unless the probe finds many to be safe."""
    settings, verdicts = config.settings, {} if verdicts is None else verdicts
    found: dict[str, Verdict] = {}
    for name, source in config.envs.items():
        count = settings.copies + 1 if name == "env" else 2  # evaluation takes more only if it can
        key = f"{source!r}, {count}, {settings.single_env}"
        if key not in verdicts:
            verdicts[key] = probe(source, config.spaces, settings, count)
        found[name] = verdicts[key]
        if found[name].fault and not found["env"].fault:  # or it would show only after training
            raise InputError(f"{name}, under random actions: {found[name].fault}")
    obstacle = next((verdict.obstacle for verdict in found.values() if verdict.obstacle), None)
    if obstacle:
        settings = settings.model_copy(update={"num_envs": 1, "single_env": True})
    envs = {
        name: source.model_copy(update={"uses_global_random": found[name].uses_global_random})
        for name, source in config.envs.items()
    }
    return config.model_copy(update={**envs, "settings": settings, "obstacle": obstacle})


def refitted(config: RunConfig) -> RunConfig:
    """The config of a run that goes on in an environment that may have been edited."""
    with config.env.opened() as made:
        fitting, limit = describe_like(made, config.spaces, config.settings), time_limit(made)
    if not fitting:
        raise InputError(
            f"{config.env.id} now has other observations, actions or masks than this run's "
            "networks take. Restore them, or start a new run."
        )
    # How the environment is read follows the edit. How the networks scale their inputs stays.
    spaces = fitting[0].model_copy(update={"leaves": config.spaces.leaves})
    cap = episode_cap(config.settings, limit)
    update = {"spaces": spaces, "time_limit": limit, "episode_cap": cap}
    return _with_held_out_limits(config.model_copy(update=update))


def _with_held_out_limits(config: RunConfig) -> RunConfig:
    """Also checks that the environments for validation and the test suit the networks."""
    limits = {}
    for name, source in list(config.envs.items())[1:]:
        try:
            with source.opened() as made:
                found = describe(made, config.settings)
                limits[name.replace("_env", "_time_limit")] = time_limit(made)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        masks = {(each.mask_in_info, each.mask_from_method) for each in (found, config.spaces)}
        if not found.fits(config.spaces) or len(masks) > 1:
            raise InputError(
                f"{name}: {source.id} has other observations, actions or masks than the training "
                "environment. One policy must fit both."
            )
    return config.model_copy(update=limits)


def _like_the_start(
    made: gym.Env, own: Spaces, settings: Settings, start: Start
) -> tuple[Spaces, Settings]:
    if not (fitting := describe_like(made, start.spaces, settings)):
        raise InputError(
            "The environment has other observations, actions or masks than the model to start "
            "from. Give it the same wrappers and spaces, or leave init_from out."
        )
    # Its weights expect inputs that are scaled as its own were.
    update = {"leaves": start.spaces.leaves, "stacked_frames": own.stacked_frames}
    return fitting[0].model_copy(update=update), fitting[1]


def load_rules(spec: AgentSpec) -> None:
    """Make sure that this process has its targets, as their files now state them."""
    check_trainable(spec, f"agent {spec.name}")
    reload_if_edited(*(f"{rule.module}:" for rule in spec.own_rules.values()))


def budget_layer(steps: int | None, episodes: int | None) -> Layer:
    given = {"steps": steps, "episodes": episodes}
    return Layer("the budget", {unit: count for unit, count in given.items() if count is not None})


def _target(word: str, source: EnvSource, solved_at: float | None) -> float:
    if fold(word) == "solved":
        if solved_at is None:
            raise InputError(f"{source.id} has no reward_threshold. Give stop-at as a number.")
        return solved_at
    try:
        return float(word)
    except ValueError:
        raise InputError(f"stop_at must be a number or 'solved', not {word[:50]!r}.") from None


def _check_an_update_runs(settings: Settings, time_limit: int | None) -> None:
    most_steps = settings.steps or (settings.episodes or 0) * (time_limit or 0)
    if 0 < most_steps < settings.first_update:
        raise InputError(
            f"The budget ends by step {most_steps:,}, but the first update is at step "
            f"{settings.first_update:,}, so nothing would be learned. "
            "Raise the budget, or lower warmup_steps."
        )
