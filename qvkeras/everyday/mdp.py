"""A task's exact model, and how to build one from the outcomes of a single step."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from scipy import sparse

# Each is a chance, a reward and the next state, which is None where the episode ends.
Outcomes = Iterable[tuple[float, float, Any]]


class MDP(NamedTuple):
    """Illegal actions have rows too, which say what the environment does with them."""

    transitions: sparse.csr_array  # row `state * actions + action`; what it lacks of 1 terminates
    rewards: np.ndarray  # the mean for each state and action
    start: np.ndarray  # the chance of each state
    horizon: int | None = None  # every episode terminates within it; None if none ever does
    observations: Any = None  # a batch, with one for each state
    masks: np.ndarray | None = None


def tabulate(
    env: Any,
    start: Mapping[Any, float],
    outcomes: Callable[[Any, int], Outcomes],
    horizon: int | None = None,
) -> MDP:
    """Visit every state that can be reached. `env` says what is observed in each."""
    states: list[Hashable] = list(start)
    numbers = {state: number for number, state in enumerate(states)}
    actions = int(env.action_space.n)
    rewards, rows, columns, chances = [], [], [], []
    for number, state in enumerate(states):  # the list grows as states are found
        for action in range(actions):
            mean = 0.0
            for chance, reward, following in outcomes(state, action):
                mean += chance * reward
                if following is None or chance == 0:
                    continue
                if following not in numbers:
                    numbers[following] = len(states)
                    states.append(following)
                rows.append(number * actions + action)
                columns.append(numbers[following])
                chances.append(chance)
            rewards.append(mean)
    return MDP(
        sparse.csr_array((chances, (rows, columns)), shape=(len(rewards), len(states))),
        np.reshape(rewards, (-1, actions)),
        np.array([start.get(state, 0.0) for state in states]),
        horizon,
        *_seen_in(env, states),
    )


def _seen_in(env: Any, states: list[Hashable]) -> tuple[Any, np.ndarray | None]:
    observations, masks = [], []
    for state in states:
        env.state = state
        observations.append(env.observe())
        if hasattr(env, "info"):
            masks.append(env.info()["action_mask"])
    space = env.observation_space
    batch: Any = create_empty_array(space, len(states))
    return concatenate(space, observations, batch), np.array(masks) if masks else None
