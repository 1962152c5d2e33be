"""Predicted values beside the discounted returns that followed, as learning sees rewards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qvkeras.inspection.recording import Trace
from qvkeras.spec.settings import Settings

MOST_ESTIMATED = 0.05  # the weight that a return's estimated tail should stay under


class Returns(NamedTuple):
    """One entry a step."""

    predicted: np.ndarray
    obtained: np.ndarray
    estimated: np.ndarray  # the weight, in `obtained`, of the last state's predicted value


def returns_of(trace: Trace, settings: Settings) -> Returns:
    steps = len(trace.results)
    # The player asks for one more value only where the return goes on beyond the episode.
    rest, weight = (trace.values[-1], 1.0) if _was_cut(trace) else (0.0, 0.0)
    obtained, estimated = np.zeros(steps), np.zeros(steps)
    for step in reversed(range(steps)):
        result = trace.results[step]
        reward = max(-1, min(result.reward, 1)) if settings.clip_rewards else result.reward
        discount = 0.0 if result.terminal else settings.gamma
        obtained[step] = rest = reward + discount * rest
        estimated[step] = weight = discount * weight
    return Returns(np.array(trace.values[:steps]), obtained, estimated)


def comparable_returns(traces: Sequence[Trace], settings: Settings) -> Returns:
    """Without the steps near a time limit, where a prediction would be compared with itself.

    Every episode loses the same steps, or those that end early would count for more.
    """
    steps = None
    if limit := min((len(trace.results) for trace in traces if _was_cut(trace)), default=0):
        tails = settings.gamma ** np.arange(limit, 0, -1.0)
        steps = max(int(np.sum(tails <= MOST_ESTIMATED)), limit // 4, 1)
    columns = zip(*(returns_of(trace, settings) for trace in traces), strict=True)
    return Returns(*(np.concatenate([each[:steps] for each in column]) for column in columns))


def _was_cut(trace: Trace) -> bool:
    return len(trace.values) > len(trace.results)
