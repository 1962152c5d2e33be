"""On tiny environments, Q and V reach the values worked out by hand. Gamma is 0.9."""

import numpy as np
import pytest
from helpers import last_weights, predict, started, trained

from qvkeras.training.trainer import Trainer

SETTLING = {"optimizer.learning_rate": {"start": 0.02, "end": 0.0002, "over": 2500}, "steps": 3000}
FIVE = {"num_envs": 5}
ROLLOUT = FIVE | {"replay": {"type": "rollout", "rollout_steps": 4, "epochs": 16}}
# Chain: quitting pays 0.5, and going on to the end pays 1.
OPTIMAL_Q = [[0.5, 0.81], [0.5, 0.9], [0.5, 1]]
# Under random play V = 0.75, 0.5875, 0.514375 from the end backward, and Q(s, 1) = 0.9 V(s + 1).
RANDOM_Q = [[0.5, 0.52875], [0.5, 0.675], [0.5, 1]]
RANDOM_V = [0.514375, 0.5875, 0.75]
USERS_OWN = {
    "heads": {
        "value": {"type": "v", "target": "w_mixed", "base": "double_q"},
        "policy": {"type": "dueling", "aggregation": "max", "target": "v", "target_network": True},
    }
}


@pytest.mark.parametrize(
    ("agent", "extra"),
    [
        ("dqn", {}),
        ("double_dqn", {"replay.type": "prioritized"}),
        ("dueling_dqn", {"target_network.period": 20}),
        ("bc_dqv_max", {}),
        ("dqn", {"n_step": 3, "n_step_cut": True}),
    ],
)
def test_off_policy_agents_learn_optimal_values_from_random_play(agent, extra):
    engine = trained(agent, "toy_envs:Chain-v0", SETTLING | extra | {"exploration.epsilon": 1})
    np.testing.assert_allclose(
        predict(engine, observation=[0, 1, 2])["q_values"], OPTIMAL_Q, atol=0.02
    )


def test_dqv_max_shows_its_known_off_policy_bias():
    # V averages over the actions taken: V(1) = (0.5 + 0.9 max Q(2)) / 2, and Q(0, 1) = 0.9 V(1).
    settings = SETTLING | {"exploration.epsilon": 1, "replay.capacity": 3000}
    q = predict(trained("dqv_max", "toy_envs:Chain-v0", settings), observation=[0, 1, 2])[
        "q_values"
    ]
    np.testing.assert_allclose(q, [[0.5, 0.63], [0.5, 0.675], [0.5, 1]], atol=0.04)


@pytest.mark.parametrize(
    ("agent", "extra"),
    [
        ("sarsa", {}),
        ("expected_sarsa", {}),
        ("dqv", {}),
        ("dqv2", {}),
        ("dueling_dqv", {"n_step": 2}),
    ],
)
def test_on_policy_agents_learn_the_values_of_random_play(agent, extra):
    settings = SETTLING | extra | {"exploration.epsilon": 1, "replay.capacity": 3000}
    engine = trained(agent, "toy_envs:Chain-v0", settings)
    outputs = predict(engine, observation=[0, 1, 2])
    np.testing.assert_allclose(outputs["q_values"], RANDOM_Q, atol=0.05)
    if "state_value" in outputs:
        np.testing.assert_allclose(outputs["state_value"], RANDOM_V, atol=0.05)
    # Evaluation is greedy, although training never was.
    assert len(set(engine.real_player.play(range(20)).returns)) == 1


@pytest.mark.parametrize(
    ("agent", "settings", "value"),
    [
        ("dqv_max2", {}, 10),
        ("dqv_max2", FIVE | {"trace_lambda": 0.7}, 10),
        ("dqv", ROLLOUT | {"trace_lambda": 0.7}, 10),
        (USERS_OWN, {"n_step": 3}, 10),
        # One step in five ends the world: x = 1 + 0.9 × 0.8 x.
        ("dqv", {"truncation": "terminal"}, 1 / (1 - 0.72)),
    ],
    ids=["bootstrap", "five copies", "rollout", "own agent with n-step returns", "terminal"],
)
def test_time_limits(agent, settings, value):
    outputs = predict(trained(agent, "toy_envs:Loop-v0", SETTLING | settings), observation=[0])
    assert outputs["state_value"][0] == pytest.approx(value, abs=0.15)
    assert outputs["q_values"].mean() == pytest.approx(value, abs=0.15)


@pytest.mark.parametrize(
    ("agent", "env", "name", "settings"),
    [
        ("double_dqn", "Masked", "observation", {}),
        ("dqn", "Masked", "observation", ROLLOUT | {"trace_lambda": 0.5}),
        ("expected_sarsa", "MaskInObservation", "observation_t", FIVE),
    ],
)
def test_masks_hold_in_exploring_targets_and_evaluation(agent, env, name, settings):
    # The toy refuses illegal actions.
    engine = trained(agent, f"toy_envs:{env}-v0", settings, steps=800)
    outputs = predict(engine, **{name: [0, 1]}, action_mask=[[1, 1, 0], [0, 0, 1]])
    np.testing.assert_allclose(outputs["q_values"][0, :2], -9, atol=0.05)
    assert outputs["action"][1] == 2
    assert engine.real_player.play(range(3)).returns.tolist() == [-10] * 3


@pytest.mark.parametrize(
    ("mask", "settings", "value"),
    [
        ([1, 0], FIVE | {"n_step": 3}, -5),
        ([1, 0], ROLLOUT, -5),
        ([0, 0], ROLLOUT, 0),
        (None, {}, 0),
    ],
    ids=["true mask", "true mask on rollouts", "empty mask on rollouts", "no mask"],
)
def test_a_time_limit_bootstraps_under_its_mask_and_teaches_nothing_without(mask, settings, value):
    table = {"gamma": 0.5, "network.type": "table", "optimizer": {"name": "sgd"}, "steps": 600}
    settings = table | settings | {"optimizer.learning_rate": 0.5, "exploration.epsilon": 1}
    engine = trained("dqn", "toy_envs:MaskAtTheLimit-v0", settings, env_args={"mask": mask})
    q = predict(engine, observation=[0, 1], action_mask=[[1, 1], [1, 0]])["q_values"]
    # A table starts at 0. Bootstrapping from the illegal action, or from nothing, would give -1.
    np.testing.assert_allclose([*q[0], q[1, 0]], [value, value, -8], atol=1e-3)


@pytest.mark.slow
def test_the_cnn_learns_from_pixels():
    settings = {"optimizer.learning_rate": 0.001, "network.hidden": [], "exploration.epsilon": 1}
    engine = trained("dqn", "toy_envs:Pixels-v0", settings, steps=400)
    assert engine.real_player.play(range(100)).mean > 0.9  # guessing earns 0.25


def test_diagnostics_complete_a_cut_off_episode_with_the_last_value():
    engine = started("dqv", "toy_envs:Loop-v0", {"evaluation.every": 20}, steps=20)
    row = list(Trainer(engine).train())[-1].row
    assert row["obtained_return"] == pytest.approx(4.0951 + 0.9**5 * row["predicted_q"], abs=1e-5)
    assert row["v_minus_max_q"] == pytest.approx(row["predicted_v"] - row["predicted_q"], abs=1e-6)


@pytest.mark.slow
def test_at_w_zero_a_whole_run_is_its_base_agents():
    runs = [trained(name, "CartPole-v1", {"q_weight": 0}) for name in ("dqv_max2", "dqv_max")]
    np.testing.assert_equal(*map(last_weights, runs))
