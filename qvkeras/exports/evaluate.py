"""Scoring a trained policy on the real environment."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from qvkeras.envs.copies import LocalCopies
from qvkeras.envs.describe import describe_like
from qvkeras.envs.info_check import check_info_keys, with_info_keys
from qvkeras.envs.meter import Meter
from qvkeras.envs.probe import explain, probe
from qvkeras.envs.source import EnvFactory, EnvSource, time_limit
from qvkeras.envs.spaces import Spaces
from qvkeras.envs.user_code import WrapperLike
from qvkeras.envs.workers import check_worker_count, copies_of
from qvkeras.errors import InputError
from qvkeras.exports.card_env import env_of_card
from qvkeras.exports.policy import Policy, Stored, find
from qvkeras.exports.trajectories import check_table_path, tabulating
from qvkeras.exports.video import MAX_FRAMES, check_video_path, drawing_offscreen, filming
from qvkeras.runs.config import episode_cap
from qvkeras.runs.seeds import MAX_SEED
from qvkeras.spec.registry import PathLike
from qvkeras.spec.settings import Settings
from qvkeras.training.play import SIDE_BY_SIDE, GymnasiumPlayer

MAX_EPISODES = 1_000_000

log = logging.getLogger(__name__)


class Evaluation(NamedTuple):
    """A request that has been checked, without TensorFlow."""

    policy: Policy | Stored
    source: EnvSource
    spaces: Spaces
    settings: Settings
    env_workers: int
    seeds: range
    cap: int
    video: Path | None
    trajectories: Path | None = None

    def play(self) -> dict[str, Any]:
        policy = self.policy.load() if isinstance(self.policy, Stored) else self.policy
        if self.video is not None:
            self._film(policy, self.video)
        width = 1 if self.settings.single_env else SIDE_BY_SIDE
        copies = copies_of(self.source, self.spaces, self.settings, width, self.env_workers)
        player = GymnasiumPlayer(copies, policy.predict, self.settings, self.cap)
        player.meter = Meter(f"Playing {len(self.seeds):,} episodes")
        columns = self.settings.info_columns
        with closing(copies), ExitStack() as files:
            if self.trajectories is not None:
                table = tabulating(self.trajectories, self.spaces, columns, self.seeds[0])
                player.after_move = files.enter_context(table)
            played = player.play(self.seeds)
        return {
            "env": self.source.id,
            "episodes": len(self.seeds),
            "seed": self.seeds[0],
            "max_steps": self.cap,
            **played.score(columns),
        }

    def _film(self, policy: Policy, path: Path) -> None:
        with (
            drawing_offscreen(),
            self.source.opened(render_mode="rgb_array") as env,
            filming(env, path) as shoot,
        ):
            copies = LocalCopies(lambda: env, self.spaces, self.settings, 1)
            player = GymnasiumPlayer(
                copies, policy.predict, self.settings, min(self.cap, MAX_FRAMES - 1)
            )
            player.before_step = shoot
            player.meter = Meter("Filming")
            player.play(self.seeds[:1])
            shoot()


def evaluate(
    policy: Policy | PathLike,
    env: str | EnvFactory | None = None,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    env_args: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    video: PathLike | None = None,
    single_env: bool = False,
    env_workers: int = 1,
    wrappers: Sequence[WrapperLike] | None = None,
    on: str = "test",
    log_info: Sequence[str] = (),
    trajectories: PathLike | None = None,
) -> dict[str, Any]:
    """Play greedy episodes, seeded `seed`, `seed + 1`, and so on. `video` films the first.

    With no options, this repeats the final score of the run that made the policy.
    """
    request = (policy, env, episodes, seed, env_args, max_steps, video, single_env, env_workers)
    return plan_evaluation(*request, wrappers, on, log_info, trajectories).play()


def plan_evaluation(
    policy: Policy | PathLike,
    env: str | EnvFactory | None,
    episodes: int | None,
    seed: int | None,
    env_args: Mapping[str, Any] | None,
    max_steps: int | None,
    video: PathLike | None,
    single_env: bool,
    env_workers: int,
    wrappers: Sequence[WrapperLike] | None = None,
    on: str = "test",
    log_info: Sequence[str] = (),
    trajectories: PathLike | None = None,
) -> Evaluation:
    check_worker_count(env_workers)
    if video is not None:
        check_video_path(Path(video))
    if trajectories is not None:
        check_table_path(Path(trajectories))
    found = policy if isinstance(policy, Policy) else find(policy)
    card = found.card
    if episodes is None:  # the final score may have had to make do with fewer than it asked for
        episodes = len((card.score or {}).get("returns", card.settings.evaluation.final_seeds))
    seed = card.settings.evaluation.first_final_seed if seed is None else seed
    if not 1 <= episodes <= MAX_EPISODES or not 0 <= seed <= MAX_SEED:
        raise InputError(f"episodes must be 1 to {MAX_EPISODES:,}, and seed 0 to {MAX_SEED:,}.")
    if max_steps is not None and max_steps < 1:
        raise InputError("max_steps must be at least 1.")
    source = env_of_card(card, found.path, env, env_args or {}, wrappers, on)
    with source.opened() as made:
        if not (fitting := describe_like(made, card.spaces, card.settings)):
            raise InputError(
                f"{source.id} has other observations or actions than {card.env.id}, "
                "which this policy was trained on."
            )
        spaces, settings = fitting
        if video is not None and "rgb_array" not in made.metadata.get("render_modes", ()):
            raise InputError(f"{source.id} cannot be filmed: its render_modes lack 'rgb_array'.")
        limit = episode_cap(settings, time_limit(made))
    settings = settings.model_copy(update={"single_env": single_env or settings.single_env})
    # The run's own keys were checked for its own environment, and this may be another.
    asked = with_info_keys(settings.model_copy(update={"log_info": ()}), log_info, [source])
    check_info_keys(source, spaces, asked)
    settings = with_info_keys(settings, log_info, [source])
    obstacle, uses_global_random, _ = probe(source, spaces, settings, count=2)
    source = source.model_copy(update={"uses_global_random": uses_global_random})
    if obstacle:
        log.warning(explain(obstacle, source.id))
        settings = settings.model_copy(update={"single_env": True})
    seeds, film = range(seed, seed + episodes), Path(video) if video else None
    cap, table = max_steps or limit, Path(trajectories) if trajectories else None
    return Evaluation(found, source, spaces, settings, env_workers, seeds, cap, film, table)
