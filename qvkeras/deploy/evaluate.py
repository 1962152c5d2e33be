"""Scoring a trained policy on the real environment, and filming it."""

import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from qvkeras.deploy.policy import Policy, load
from qvkeras.envs.describe import describe
from qvkeras.envs.source import EnvFactory, EnvSource, time_limit
from qvkeras.errors import InputError, import_extra
from qvkeras.files import atomic_write
from qvkeras.spec.registry import PathLike
from qvkeras.training.config import ENDLESS_EPISODE_CAP
from qvkeras.training.play import GymnasiumPlayer
from qvkeras.training.seeds import MAX_SEED

MAX_EPISODES = 1_000_000
VIDEO_STEPS = {".mp4": 30_000, ".gif": 1000}  # a GIF is built in memory


def evaluate(
    policy: Policy | PathLike,
    env: str | EnvFactory | None = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    env_args: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    video: PathLike | None = None,
) -> dict[str, Any]:
    """Play greedy episodes, seeded `seed`, `seed + 1`, and so on. `video` films the first.

    With no options, this repeats the final score of the run that made the policy.
    """
    if video is not None:
        _check_video_path(Path(video))
    policy = policy if isinstance(policy, Policy) else load(policy)
    card, source = policy.card, policy.card.env
    episodes = card.settings.evaluation.final_episodes if episodes is None else episodes
    if not 1 <= episodes <= MAX_EPISODES or not 0 <= seed <= MAX_SEED:
        raise InputError(f"episodes must be 1 to {MAX_EPISODES:,}, and seed 0 to {MAX_SEED:,}.")
    if env is not None:
        source = EnvSource.of(env, env_args)
    elif env_args:
        source = source.model_copy(update={"args": source.args | dict(env_args)})
    with source.make() as probe:
        _check_same_spaces(policy, source, probe)
        limit = card.settings.evaluation.max_steps or time_limit(probe) or ENDLESS_EPISODE_CAP
    cap = max_steps or limit
    if video is not None:
        _film(policy, source, seed, cap, Path(video))
    with closing(
        GymnasiumPlayer(source.make, policy.predict, card.spaces, card.settings, cap)
    ) as player:
        played = player.play(range(seed, seed + episodes))
    return {
        "env": source.id,
        "episodes": episodes,
        "seed": seed,
        "max_steps": cap,
        **played.score(),
    }


def _check_same_spaces(policy: Policy, source: EnvSource, env: Any) -> None:
    trained = policy.card.spaces
    found = describe(env, policy.card.settings, stacked_frames=trained.stacked_frames)
    if found.model_dump() != trained.model_dump():
        raise InputError(
            f"{source.id} has other observations or actions than {policy.card.env.id}, "
            "which this policy was trained on."
        )


def _check_video_path(path: Path) -> None:
    if path.suffix.lower() not in VIDEO_STEPS:
        raise InputError(f"{path}: a video's name must end in .gif or .mp4.")
    if path.exists():
        raise InputError(f"{path} exists already. Choose another name, or remove it.")


def _film(policy: Policy, source: EnvSource, seed: int, cap: int, path: Path) -> None:
    imageio = import_extra("imageio.v3", "video")
    import_extra("imageio_ffmpeg", "video")
    for driver in ("SDL_AUDIODRIVER", "SDL_VIDEODRIVER"):  # pygame would look for real devices
        os.environ.setdefault(driver, "dummy")
    suffix, card = path.suffix.lower(), policy.card
    with source.make(render_mode="rgb_array") as env:
        if env.render_mode != "rgb_array" or "rgb_array" not in env.metadata["render_modes"]:
            raise InputError(f"{source.id} cannot be filmed: it needs render_mode='rgb_array'.")
        frames = []
        steps = min(cap, VIDEO_STEPS[suffix])
        player = GymnasiumPlayer(lambda: env, policy.predict, card.spaces, card.settings, steps)
        player.each_step = lambda: frames.append(env.render())
        player.play([seed])
        frames.append(env.render())
        fps = env.metadata.get("render_fps") or 30
    options = (
        {"duration": 1000 / fps, "loop": 0}
        if suffix == ".gif"
        else {"fps": fps, "macro_block_size": 2}
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(imageio.imwrite("<bytes>", frames, extension=suffix, **options))
