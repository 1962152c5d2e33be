"""Runs in TF-Agents' own environment, where there is no qvkeras. Reads jobs, writes answers."""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tf_agents.agents.dqn import dqn_agent
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.environments import suite_gym
from tf_agents.networks.sequential import Sequential
from tf_agents.policies.py_tf_eager_policy import SavedModelPyTFEagerPolicy
from tf_agents.specs import ArraySpec, BoundedArraySpec, BoundedTensorSpec
from tf_agents.trajectories import time_step, trajectory
from tf_agents.utils import common

LOSSES = {"squared": common.element_wise_squared_loss, "huber": common.element_wise_huber_loss}


def drive(export):
    env, steps = suite_gym.load("CartPole-v1"), []
    env.seed(0)
    policy = SavedModelPyTFEagerPolicy(export, env.time_step_spec(), env.action_spec())
    PyDriver(env, policy, [steps.append], max_episodes=3).run(
        env.reset(), policy.get_initial_state(1)
    )
    return {
        "observations": [step.observation.tolist() for step in steps],
        "actions": [step.action.item() for step in steps],
        "episodes": sum(bool(step.is_last()) for step in steps),
        "accessors": [int(policy.get_train_step()), policy.get_metadata(), len(policy.variables())],
    }


def act_masked(export, state, mask):
    observation = {"observation": np.int64(state), "action_mask": np.int32(mask)}
    return _act(export, observation)


def act_on_tuple(export, hand):
    return _act(export, tuple(np.int64(hand)))


def _act(export, observation):
    spec = time_step.time_step_spec(tf.nest.map_structure(ArraySpec.from_array, observation))
    policy = SavedModelPyTFEagerPolicy(export, spec, BoundedArraySpec((), np.int64, -1, 2))
    return policy.action(time_step.restart(observation)).action.item()


def loss(agent, loss, gamma, online, lagging, batch):
    def network(weights):
        arrays = [np.float32(array) for array in weights]
        layers = [
            tf.keras.layers.Dense(len(bias), activation, weights=[kernel, bias])
            for kernel, bias, activation in zip(
                arrays[::2], arrays[1::2], ["relu", None], strict=True
            )
        ]
        return Sequential(layers)

    size, observation_spec = len(batch["action"]), tf.TensorSpec([4], tf.float32)
    target = network(lagging)
    learner = getattr(dqn_agent, agent)(
        time_step.time_step_spec(observation_spec),
        BoundedTensorSpec((), tf.int64, 0, 1),
        q_network=network(online),
        target_q_network=target,
        optimizer=tf.keras.optimizers.SGD(),
        td_errors_loss_fn=LOSSES[loss],
        gamma=gamma,
    )
    target.set_weights([np.float32(array) for array in lagging])

    def pairs(first, second, dtype):
        return tf.constant(np.stack([first, second], axis=1), dtype)

    middle = np.full(size, time_step.StepType.MID)
    following = np.where(batch["goes_on"], middle, time_step.StepType.LAST)
    experience = trajectory.Trajectory(
        step_type=pairs(middle, following, tf.int32),
        observation=pairs(batch["observation"], batch["next_observation"], tf.float32),
        action=pairs(batch["action"], batch["action"], tf.int64),
        policy_info=(),
        next_step_type=pairs(following, middle, tf.int32),
        reward=pairs(batch["reward"], batch["reward"], tf.float32),
        discount=pairs(batch["goes_on"], batch["goes_on"], tf.float32),
    )
    return float(learner.train(experience).loss)  # its `loss` method ignores the agent's gamma


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (drive, act_masked, act_on_tuple, loss)}
    jobs = json.load(sys.stdin)
    answers = [tasks[task](**arguments) for task, arguments in jobs]
    Path(sys.argv[1]).write_text(json.dumps(answers))
