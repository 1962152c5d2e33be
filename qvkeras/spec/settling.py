"""Turning what settings leave open into values, once, so that `resume` can never change them."""

import math
from typing import Any

from qvkeras.cpu import instruction_sets
from qvkeras.spec.model import AUTO, Model
from qvkeras.spec.schedule import Schedule
from qvkeras.spec.settings import MAX_RETURN_STEPS, Settings

NEGLIGIBLE_WEIGHT = 0.01  # a λ-return is followed until no more than this is left of it
# `num_envs` auto takes a copy for each of these in the budget, so that each sees many episodes.
MAX_AUTO_COPIES, STEPS_A_COPY, TIME_LIMITS_A_COPY, EPISODES_A_COPY = 8, 10_000, 10, 50


def fitted_to_budget(settings: Settings) -> Settings:
    unit, budget = "steps", settings.steps
    if budget is None:
        unit, budget = "episodes", settings.episodes or 0

    def fitted(part: Any) -> Any:
        if isinstance(part, Schedule) and part.share:
            over = math.ceil(part.share * budget)
            if part.over and part.unit == unit:
                over = min(over, part.over)
            return part.model_copy(update={"share": None, "over": over, "unit": unit})
        if isinstance(part, Model):
            changes = {name: new for name, old in part if (new := fitted(old)) != old}
            return part.model_copy(update=changes)
        return part

    if not settings.least_updates:
        return fitted(settings)
    period = max(1, min(settings.train_every, budget // settings.least_updates))
    return fitted(settings).model_copy(update={"train_every": period, "least_updates": None})


def with_stable_q_weight(settings: Settings) -> Settings:
    """Above 1 − γ, DQV-Max2 diverges on tasks with a cycle, such as the hours of a day."""
    if not settings.stable_q_weight or isinstance(settings.q_weight, Schedule):
        return settings
    lowered = round(min(settings.q_weight, (1 - settings.gamma) / 2), 12)
    return settings.model_copy(update={"q_weight": lowered, "stable_q_weight": False})


def with_whole_trace(settings: Settings) -> Settings:
    """Where only `trace_lambda` is given, returns are as long as it needs."""
    if not settings.trace_lambda or "n_step" in settings.model_fields_set:
        return settings
    steps = MAX_RETURN_STEPS
    if settings.replay.type == "rollout":
        steps = settings.replay.rollout_steps
    elif settings.trace_lambda < 1:
        steps = math.ceil(math.log(NEGLIGIBLE_WEIGHT, settings.trace_lambda))
    if settings.replay.remembers:
        steps = min(steps, settings.replay.capacity // settings.copies)
    return settings.model_copy(update={"n_step": min(steps, MAX_RETURN_STEPS)})


def with_fitting_replay(settings: Settings, observation_bytes: int) -> Settings:
    replay = settings.replay
    if replay.gigabytes is None:
        return settings
    least = max(settings.batch_size, settings.n_step * settings.copies)
    fitting = int(replay.gigabytes * 1e9 / (2 * observation_bytes))
    capacity = min(replay.capacity, max(least, fitting))
    fitted = replay.model_copy(update={"capacity": capacity, "gigabytes": None})
    return settings.model_copy(update={"replay": fitted})


def with_copies(settings: Settings, time_limit: int | None) -> Settings:
    if settings.single_env:
        return settings.model_copy(update={"num_envs": 1})
    if settings.num_envs != AUTO:
        return settings
    if settings.steps:
        copies = settings.steps // max(STEPS_A_COPY, TIME_LIMITS_A_COPY * (time_limit or 0))
    else:
        copies = (settings.episodes or 0) // EPISODES_A_COPY
    if settings.replay.remembers:
        copies = min(copies, settings.replay.capacity // settings.n_step)
    return settings.model_copy(update={"num_envs": max(1, min(copies, MAX_AUTO_COPIES))})


def with_precision(settings: Settings, convolves_on_cpu: bool) -> Settings:
    """bfloat16 pays in large convolutions, on a CPU that has instructions for it."""
    if settings.network.precision != AUTO:
        return settings
    pays = convolves_on_cpu and "avx512_bf16" in instruction_sets()
    precision = "bfloat16" if pays else "float32"
    network = settings.network.model_copy(update={"precision": precision})
    return settings.model_copy(update={"network": network})
