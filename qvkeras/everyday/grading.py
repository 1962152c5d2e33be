"""The exact grade of a policy on one of the tasks."""

import copy
import math
import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from qvkeras.errors import InputError, suggest
from qvkeras.everyday import TASKS, solver
from qvkeras.everyday.mdp import MDP
from qvkeras.everyday.models import model_of
from qvkeras.exports.policy import Policy, load

# These change no policy's rank, so tasks that differ only in them share a solution.
_NOT_IN_MODEL = ("unit", "bonus", "max_episode_steps")


class Grade(NamedTuple):
    """Scores are in the task's own units. The two shares depend on neither `unit` nor `bonus`."""

    score: float
    optimum: float
    best_constant: float
    gap_closed: float  # 0 at the best constant action, and 1 at the optimum
    cost_above_optimum: float  # what the score lacks, as a share of the optimum's size


class Solved(NamedTuple):
    """A task with a `unit` of 1 and no `bonus`."""

    model: MDP
    optimum: float
    best_constant: float


def grade(
    policy: Policy | str | os.PathLike[str] | Callable[..., Any],
    env: str | None = None,
    env_args: Mapping[str, Any] | None = None,
) -> Grade:
    """Grade a run folder, an export, a loaded policy or a function.

    A function needs `env`. It maps a batch of observations to their actions, and is also given
    `action_mask=` on a task with masks.
    """
    if isinstance(policy, str | os.PathLike):
        policy = load(policy)
    if isinstance(policy, Policy):
        act, takes_masks = policy.act, policy.card.spaces.mask_in_info
        if env is None:
            env, env_args = policy.card.env.id, policy.card.env.args | dict(env_args or {})
    elif env is None:
        raise InputError('A function does not say what its task is. Pass env="LostSales-v0".')
    else:
        act, takes_masks = policy, True
    args = dict(env_args or {})
    model, optimum, constant = solve(env, args)
    masks = {"action_mask": model.masks} if takes_masks and model.masks is not None else {}
    observations, masks = copy.deepcopy((model.observations, masks))  # the model is cached
    score = solver.score(model, _checked(act(observations, **masks), model))
    unit, bonus = args.get("unit", 1.0), args.get("bonus", 0.0)
    return Grade(
        score=score * unit + bonus,
        optimum=optimum * unit + bonus,
        best_constant=constant * unit + bonus,
        gap_closed=_share(score - constant, optimum - constant),
        cost_above_optimum=_share(optimum - score, abs(optimum)),
    )


def solve(env: str, env_args: Mapping[str, Any] | None = None) -> Solved:
    """The last 16 tasks are remembered."""
    name, args = env.removeprefix(f"{__package__}:"), env_args or {}
    if name not in TASKS:
        raise InputError(f"{env} is not an everyday task. {suggest(name, TASKS)}")
    try:
        gym.make(name, disable_env_checker=True, **args).close()
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot make the environment {env}: {error}") from error
    if args.get("unit", 1.0) <= 0:
        raise InputError("unit must be above 0.")
    solved = _solve(name, tuple(sorted(i for i in args.items() if i[0] not in _NOT_IN_MODEL)))
    horizon = solved.model.horizon
    if horizon and 0 < (args.get("max_episode_steps") or 0) < horizon:
        raise InputError(f"{name} is graded on whole episodes. Leave max_episode_steps out.")
    return solved


@lru_cache(maxsize=16)
def _solve(name: str, args: tuple[tuple[str, Any], ...]) -> Solved:
    model = model_of(gym.make(name, **dict(args)).unwrapped)
    optimum = solver.score(model, solver.optimal_policy(model))
    return Solved(model, optimum, solver.best_constant(model)[1])


def _checked(actions: Any, model: MDP) -> np.ndarray:
    actions, (states, count) = np.asarray(actions), model.rewards.shape
    if actions.shape != (states,) or not np.isin(actions, range(count)).all():
        raise InputError(
            f"The policy must give one action for each of the {states:,} observations: "
            f"a whole number, 0 to {count - 1}."
        )
    return actions.astype(np.int64)


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
