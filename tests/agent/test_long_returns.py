"""Where a return of several steps stops, and what it bootstraps from. Step t goes t -> t + 1."""

import numpy as np
from agent_internals import Step, agent_with, outputs, targets
from helpers import plan

STRAYED = [True, False, False, True, True, False, False]
STATES = np.arange(8)[:, None] * [0.3, -0.2]
STEPS = [Step(STATES[t], 0, 1.0, STATES[t + 1], strayed=x) for t, x in enumerate(STRAYED)]
SETTINGS = {"gamma": 0.5, "n_step": 3, "n_step_cut": True, "batch_size": 1, "replay.capacity": 7}


def make_agent(name):
    return agent_with(plan(name, "MountainCar-v0", SETTINGS), STEPS)


def assert_returns(agent, head, stops, values):
    """The return from step t stops in state `stops[t]`, and bootstraps from `values[t]` there."""
    discount = 0.5 ** (np.array(stops) - np.arange(7))
    bootstraps = [value[stop] for value, stop in zip(values, stops, strict=True)]
    expected = 2 * (1 - discount) + discount * bootstraps
    np.testing.assert_allclose(targets(agent, head, 3), expected, atol=1e-6)


def test_a_cut_return_stops_before_the_first_later_action_that_strayed():
    agent = make_agent("dqn")
    assert_returns(agent, "q", [3, 3, 3, 4, 7, 7, 7], [outputs(agent, "q-", STATES).max(1)] * 7)


def test_a_limit_on_the_steps_ends_returns_as_its_schedule_has_it_now():
    for end, length in ((3, 3), (1.5, 2), (1, 1)):
        limit = {"n_step_limit": {"start": 3, "end": end, "over": 5}, "n_step_cut": False}
        agent = agent_with(plan("dqn", "MountainCar-v0", SETTINGS | limit), STEPS)
        stops = [min(start + length, 7) for start in range(7)]
        assert_returns(agent, "q", stops, [outputs(agent, "q-", STATES).max(1)] * 7)


def test_the_cut_spares_a_rule_that_values_the_actions_taken():
    agent = make_agent("dqv")
    for head in "qv":
        assert_returns(agent, head, [3, 4, 5, 6, 7, 7, 7], [outputs(agent, "v-", STATES)[:, 0]] * 7)


def test_heads_that_read_each_other_take_turns_and_only_a_max_is_cut():
    agent = make_agent("dqv_max")
    q, v = outputs(agent, "q-", STATES).max(1), outputs(agent, "v", STATES)[:, 0]
    assert_returns(agent, "v", [3, 4, 3, 4, 7, 7, 7], [q, q, q, q, q, v, q])
    assert_returns(agent, "q", [3, 3, 4, 6, 7, 7, 7], [v, q, q, v, v, q, v])


def test_a_v_that_mirrors_the_best_q_is_cut_as_that_max_is():
    agent = make_agent("bc_dqv_max")
    assert_returns(agent, "q", [3, 3, 3, 4, 7, 7, 7], [outputs(agent, "v-", STATES)[:, 0]] * 7)
    np.testing.assert_allclose(targets(agent, "v", 3), outputs(agent, "q", STATES[:7]).max(1))
