"""The solver, on models small enough to work out on paper."""

import numpy as np
import pytest
from scipy import sparse

from qvkeras.everyday import solver
from qvkeras.everyday.mdp import MDP


def model(transitions, rewards, horizon=None):
    """It starts in state 0."""
    states = len(rewards)
    rows = sparse.csr_array(np.reshape(transitions, (-1, states)).astype(float))
    return MDP(rows, np.array(rewards, float), np.eye(states)[0], horizon)


def test_a_machine_that_is_worth_repairing():
    # Sound, it earns 10 and breaks one time in four. Broken, it earns 1, or is repaired for 5.
    machine = model([[[0.75, 0.25], [1, 0]], [[0, 1], [1, 0]]], [[10, -5], [1, -5]])
    assert solver.optimal_policy(machine).tolist() == [0, 1]
    assert solver.score(machine, np.array([0, 1])) == pytest.approx(0.8 * 10 - 0.2 * 5)
    assert solver.best_constant(machine) == (0, pytest.approx(1))
    assert solver.optimal_policy(machine, discount=0.1).tolist() == [0, 0]


def test_a_periodic_task():
    swing = model([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[1, 0], [1, 4]])
    assert solver.score(swing, solver.optimal_policy(swing)) == pytest.approx(2)


def test_a_policy_that_ends_in_one_of_two_traps():
    traps = model([[0.6, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [[100], [4], [8]])
    assert solver.score(traps, np.zeros(3, int)) == pytest.approx(0.25 * 4 + 0.75 * 8)


def test_a_task_that_terminates():
    # Take 1 now, or pay 1 for an even chance of a choice between 6 and 2.
    bet = model([[[0, 0], [0, 0.5]], [[0, 0], [0, 0]]], [[1, -1], [6, 2]], horizon=2)
    assert solver.score(bet, solver.optimal_policy(bet)) == pytest.approx(2)
    assert solver.best_constant(bet) == (0, 1)


@pytest.mark.parametrize("jump", [0, 0.5], ids=["iteration stalls", "iteration converges"])
def test_a_ring_too_large_to_solve_directly_at_first(jump):
    size = 3 * solver.FEW_STATES
    rng, states = np.random.default_rng(0), np.arange(size)
    eye = sparse.eye_array(size, format="csr")
    chain = (1 - jump) * eye[np.roll(states, 1)] + jump * eye[rng.permutation(size)]
    ring = MDP(chain, states[:, None].astype(float), (states == 0).astype(float))
    assert solver.score(ring, np.zeros(size, int)) == pytest.approx(states.mean())
