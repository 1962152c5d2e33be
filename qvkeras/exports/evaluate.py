"""Scoring a trained policy on the real environment."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from qvkeras.envs.describe import describe
from qvkeras.envs.source import EnvFactory, EnvSource, time_limit
from qvkeras.errors import InputError
from qvkeras.exports.card import Card
from qvkeras.exports.card_env import env_of_card
from qvkeras.exports.policy import Policy, Stored, find
from qvkeras.exports.video import MAX_FRAMES, check_video_path, drawing_offscreen, filming
from qvkeras.runs.config import ENDLESS_EPISODE_CAP
from qvkeras.spec.registry import PathLike
from qvkeras.training.play import GymnasiumPlayer, check_separate
from qvkeras.training.seeds import MAX_SEED

MAX_EPISODES = 1_000_000


class Evaluation(NamedTuple):
    """A request that has been checked, without TensorFlow."""

    policy: Policy | Stored
    source: EnvSource
    seeds: range
    cap: int
    video: Path | None

    def play(self) -> dict[str, Any]:
        policy = self.policy.load() if isinstance(self.policy, Stored) else self.policy
        if self.video is not None:
            with (
                drawing_offscreen(),
                self.source.make(render_mode="rgb_array") as env,
                filming(env, self.video) as shoot,
            ):
                player = _player(policy, lambda: env, min(self.cap, MAX_FRAMES - 1))
                player.each_step = shoot
                player.play(self.seeds[:1])
                shoot()
        with closing(_player(policy, self.source.make, self.cap)) as player:
            played = player.play(self.seeds)
        return {
            "env": self.source.id,
            "episodes": len(self.seeds),
            "seed": self.seeds[0],
            "max_steps": self.cap,
            **played.score(),
        }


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
    return plan_evaluation(policy, env, episodes, seed, env_args, max_steps, video).play()


def plan_evaluation(
    policy: Policy | PathLike,
    env: str | EnvFactory | None,
    episodes: int | None,
    seed: int,
    env_args: Mapping[str, Any] | None,
    max_steps: int | None,
    video: PathLike | None,
) -> Evaluation:
    if video is not None:
        check_video_path(Path(video))
    found = policy if isinstance(policy, Policy) else find(policy)
    card = found.card
    episodes = card.settings.evaluation.final_episodes if episodes is None else episodes
    if not 1 <= episodes <= MAX_EPISODES or not 0 <= seed <= MAX_SEED:
        raise InputError(f"episodes must be 1 to {MAX_EPISODES:,}, and seed 0 to {MAX_SEED:,}.")
    if max_steps is not None and max_steps < 1:
        raise InputError("max_steps must be at least 1.")
    if env is not None:
        source = EnvSource.of(env, env_args)
    else:
        source = env_of_card(card, found.path, env_args or {})
    with source.make() as probe:
        _check_same_spaces(card, source, probe)
        if source.from_function:
            check_separate(source.make, probe)
        if video is not None and "rgb_array" not in probe.metadata.get("render_modes", ()):
            raise InputError(f"{source.id} cannot be filmed: its render_modes lack 'rgb_array'.")
        limit = card.settings.evaluation.max_steps or time_limit(probe) or ENDLESS_EPISODE_CAP
    seeds = range(seed, seed + episodes)
    return Evaluation(found, source, seeds, max_steps or limit, Path(video) if video else None)


def _player(policy: Policy, make_env: EnvFactory, cap: int) -> GymnasiumPlayer:
    return GymnasiumPlayer(make_env, policy.predict, policy.card.spaces, policy.card.settings, cap)


def _check_same_spaces(card: Card, source: EnvSource, env: gym.Env) -> None:
    found = describe(env, card.settings, stacked_frames=card.spaces.stacked_frames)
    if found.model_dump() != card.spaces.model_dump():
        raise InputError(
            f"{source.id} has other observations or actions than {card.env.id}, "
            "which this policy was trained on."
        )
