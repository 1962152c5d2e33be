"""The one place where these tests reach inside an Agent. "q-" names the lagging copy of "q"."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from qvkeras.agent.agent import Agent
from qvkeras.agent.clock import Clock
from qvkeras.agent.heads import Heads
from qvkeras.envs.spaces import VECTOR
from qvkeras.experience.store import Transition
from qvkeras.training.engine import blueprint_of
from qvkeras.xla.fusing import as_is, with_xla


class Step(NamedTuple):
    state: Any
    action: int
    reward: float
    next_state: Any
    next_action: int = 0
    terminal: bool = False
    ended: bool = False
    strayed: bool = False


def agent_with(config, steps, *, fused=False):
    """An agent that has stored `steps`, and whose lagging copies differ from its networks."""
    agent = Agent(blueprint_of(config), config.settings, 1, fuse=with_xla() if fused else as_is)
    other = agent.blueprint.build(seed=2).by_name
    for copy in agent.heads.copies.values():
        for block in copy.blocks:
            block.load(other[block.model.name])
    for number, step in enumerate(steps):
        before, after = _parts(step.state), _parts(step.next_state)
        facts = {
            name: tf.constant(getattr(step, name)) for name in Step._fields if "state" not in name
        }
        transition = Transition(observation=before, next_observation=after, **facts)
        agent.store.add(np.int64(number), transition, after)
        agent.clock.tick(step.ended)
    return agent


def stored(agent):
    """The steps in a store that has not wrapped, as one `Step` of arrays."""
    slots = tf.range(agent.clock.steps)
    (before, action), (after, next_action) = agent.store.before(slots), agent.store.after(slots)
    steps = agent.store.trajectories(slots, 1, agent.clock.steps)
    columns = before[VECTOR], action, steps.reward[:, 0], after[VECTOR], next_action
    return Step(*map(np.array, columns))


def targets(agent, head, length):
    """The head's target for each slot of a full store."""
    slots = tf.range(agent.store.capacity, dtype=tf.int64)
    trajectories = agent.store.trajectories(slots, length, agent.clock.steps)
    return agent.learner.targets.of(head, trajectories).mean.numpy()


def learn(agent, *, shares=None, jit_compile=False):
    """One update on every slot, whose `shares` of the draws are given. Returns each head's loss."""
    shares = np.ones(agent.store.capacity) if shares is None else shares
    uniforms = tf.constant((shares.cumsum() - shares / 2) / shares.sum())
    step = agent.learner.step
    if jit_compile:
        step = tf.function(step, jit_compile=True, autograph=False)
    updates, *losses, _ = step(uniforms).numpy()
    assert updates == 1
    return dict(zip(agent.blueprint.spec.heads, losses, strict=True))


def prioritize(agent, priorities):
    slots = tf.range(agent.store.capacity, dtype=tf.int64)
    agent.learner.sampler.priorities.update(slots, tf.constant(priorities, tf.float32))
    sampling_weights(agent)


def sampling_weights(agent):
    """Each slot's importance weight at beta 1. Slot 0 is admitted anew, so it weighs least."""
    priorities, slots = agent.learner.sampler.priorities, tf.range(agent.clock.steps)
    priorities.admit(slots[0])
    return priorities.importance(slots, 1.0).numpy()


def outputs(agent, head, states):
    lagging = head.endswith("-")
    return agent.heads.estimates(head.rstrip("-"), _parts(states), lagging=lagging).numpy()


def acting_values(config, weights, parts):
    """Q as training would compute it from these stored weights."""
    models = blueprint_of(config).build(0)
    models.set_weights(weights)
    heads = Heads(models, blueprint_of(config), config.settings, Clock(config.settings), as_is)
    scaling = iter(weights.get("encoder", []))
    for part, pair in heads.encoder.variables.items():
        centre, square = np.float64([next(scaling), next(scaling)])
        pair.assign([centre, square if part == VECTOR else centre + square**0.5])
    scale, shift = (number.item() for number in weights.get("units", np.array([1.0, 0.0])))
    return shift + scale * heads.q(config.agent.actor, parts).q.numpy()


def weights_of(agent):
    networks = agent.heads.online | {f"{name}-": x for name, x in agent.heads.copies.items()}
    return {
        name: [np.array(weight, float) for block in network.blocks for weight in block.weights()]
        for name, network in networks.items()
    }


def watch(agent, state, counts):
    """Show the input statistics `state` as each of these observations, and return their mean."""

    @tf.function(jit_compile=True, autograph=False)
    def show(first, stop):
        def once(count):
            agent.heads.encoder.watch(_parts(state), count)
            return [count + 1]

        tf.while_loop(lambda count: count < stop, once, [first])

    show(*tf.unstack(tf.constant([counts.start, counts.stop], tf.int64)))
    return agent.heads.get_weights()["encoder"][0]


def _parts(states):
    return {VECTOR: tf.constant(np.asarray(states, np.float32))}
