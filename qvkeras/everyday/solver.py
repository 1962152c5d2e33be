"""Exact scores and optimal policies of a model. A policy is an action for each state."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from qvkeras.errors import RunFailed
from qvkeras.everyday.mdp import MDP

TOLERANCE = 1e-9  # as a share of the largest reward
MAX_SWEEPS = 100_000
DAMPING = 0.9  # a whole step would never settle on a periodic task
FEW_STATES = 1000  # with more, a direct solve can fill its matrix in and take minutes


def score(model: MDP, actions: np.ndarray) -> float:
    """The expected return if the task terminates, and else the long-run reward per step."""
    rows = np.arange(len(actions)) * model.rewards.shape[1] + actions
    chain, rewards = model.transitions[rows], model.rewards.ravel()[rows]
    if model.horizon is None:
        return _average_reward(chain, rewards, model.start)
    values = np.zeros(len(actions))
    for _ in range(model.horizon):
        values = rewards + chain @ values
    return float(model.start @ values)


def best_constant(model: MDP) -> tuple[int, float]:
    """The best action to take at every step, and its score."""
    states, actions = model.rewards.shape
    scores = [score(model, np.full(states, action)) for action in range(actions)]
    return int(np.argmax(scores)), max(scores)


def optimal_policy(model: MDP, discount: float = 1.0) -> np.ndarray:
    """By value iteration. If the task never ends, its optimum must not depend on the start."""
    values = np.zeros(len(model.start))
    tolerance = TOLERANCE * np.abs(model.rewards).max()
    for sweep in range(1, MAX_SWEEPS):
        q = model.rewards + (model.transitions @ (discount * values)).reshape(model.rewards.shape)
        actions = q.argmax(axis=1)
        change = q[np.arange(len(q)), actions] - values
        if model.horizon is None:
            # The optimum and the greedy policy's score both lie within the range of `change`.
            if np.ptp(change) <= tolerance:
                return actions
            values += DAMPING * (change - change[0])
        elif sweep == model.horizon:
            return actions
        else:
            values += change
    raise RunFailed(f"Value iteration did not settle in {MAX_SWEEPS:,} sweeps.")


def _average_reward(chain: sparse.csr_array, rewards: np.ndarray, start: np.ndarray) -> float:
    """A poor policy can be periodic, or end up in one of several closed sets of states."""
    steps = csgraph.dijkstra(chain, indices=np.flatnonzero(start), unweighted=True, min_only=True)
    reached = np.flatnonzero(np.isfinite(steps))
    chain, rewards, start = chain[reached][:, reached], rewards[reached], start[reached]
    _, labels = csgraph.connected_components(chain, connection="strong")
    origins, ends = (labels[states] for states in chain.nonzero())
    passing = np.isin(labels, origins[origins != ends])
    gains = np.zeros(len(reached))
    for label in np.unique(labels[~passing]):
        inside = np.flatnonzero(labels == label)
        gains[inside] = _gain(chain[inside][:, inside], rewards[inside])
    if np.ptp(gains[~passing]) == 0:
        return float(gains[~passing][0])
    if passing.any():
        leaving = chain[passing]
        system = sparse.eye_array(passing.sum()) - leaving[:, passing]
        gains[passing] = linalg.spsolve(system.tocsc(), leaving @ gains)
    return float(start @ gains)


def _gain(chain: sparse.csr_array, rewards: np.ndarray) -> float:
    """Solve gain + bias = rewards + chain @ bias. The gain takes the place of a first bias of 0."""
    size = len(rewards)
    biases = (sparse.eye_array(size) - chain).tocsc()[:, 1:]
    system = sparse.hstack([sparse.csc_array(np.ones((size, 1))), biases], format="csc")
    if size > FEW_STATES:
        # The gain's error is at most the largest residual.
        tolerance = TOLERANCE * np.abs(rewards).max()
        solution, failed = linalg.gmres(
            system, rewards, rtol=0, atol=tolerance, restart=100, maxiter=20
        )
        if not failed:
            return float(solution[0])
    return float(linalg.spsolve(system, rewards)[0])
