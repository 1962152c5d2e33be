"""Whatever the episodes were, a sample is something that the agent saw."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import plan

from qvkeras.envs.spaces import Leaf, Spaces
from qvkeras.experience.priorities import Priorities
from qvkeras.experience.replay import Replay, Transition

GAMMA, DEPTH = 0.5, 3


def spaces_for(frames):
    leaf = {
        "name": "observation",
        "path": (),
        "kind": "continuous",
        "shape": (1,),
        "dtype": "float32",
    }
    if frames:
        leaf |= {"kind": "image", "shape": (DEPTH, 1, 1), "dtype": "uint8", "axes": (1, 2, 0)}
    actions = {"action_starts": (0,), "action_counts": (2,), "action_shape": ()}
    return Spaces(leaves=(Leaf(**leaf),), stacked_frames=frames, **actions)


def history(rng, depth, longest):
    """Transitions whose action is their number, and in which no frame appears twice."""
    labels, stack, transitions = iter(range(1, 256)), None, []
    for number in range(100):
        if stack is None:
            stack, left = [next(labels)] * depth, rng.integers(1, longest + 1)
        after, left = [*stack[1:], next(labels)], left - 1
        # A lost life is terminal without ending the episode.
        terminal = rng.random() < (0.1 if left else 0.5)
        transitions.append((stack, number, float(rng.integers(9)), terminal, not left, after))
        stack = after if left else None
    return transitions


def n_step(seen, first, n):
    reward, discount = 0.0, 1.0
    for _, last, r, terminal, ended, after in seen[first : first + n]:  # noqa: B007
        reward, discount = reward + discount * r, discount * GAMMA * (not terminal)
        if ended:
            break
    return seen[first][0], reward, discount, after, last + 1


def samples(frames, settings, longest, seed):
    """Feeds a replay one transition at a time, and yields a batch after each."""
    rng, spaces = np.random.default_rng(seed), spaces_for(frames)
    replay = Replay(spaces, plan("dqn", "CartPole-v1", settings).settings)
    [(name, (shape, dtype))] = spaces.parts.items()

    def seen(stack):
        return {name: tf.constant(np.reshape(stack, shape), dtype)}

    @tf.function(jit_compile=True, autograph=False)
    def step(number, transition, following, uniforms):
        replay.add(number, transition, following)
        return replay.batch(replay.choose(number + 1, uniforms), number + 1, GAMMA)

    transitions = history(rng, DEPTH if frames else 1, longest)
    replay.begin(seen(transitions[0][0]), np.int64(0))
    for (stack, number, *scalars, after), (following, *_) in zip(transitions, transitions[1:]):  # noqa: B905, RUF007
        scalars = map(tf.constant, (number, *scalars))
        transition = Transition(seen(stack), *scalars, seen(after), tf.constant(number + 1))
        batch = step(np.array(number), transition, seen(following), rng.random(64))
        stacks = [
            np.reshape(x[name], (len(batch.action), -1)).tolist() for x in (batch[0], batch[4])
        ]
        columns = [x.numpy().tolist() for x in (batch.reward, batch.discount)]
        columns = [
            stacks[0],
            *columns,
            stacks[1],
            batch.next_action.numpy(),
        ]
        yield transitions[: number + 1], batch.action.numpy(), list(zip(*columns, strict=True))


@pytest.mark.parametrize(
    ("frames", "kind", "n", "longest"),
    [
        (False, "uniform", 1, 3),
        (False, "uniform", 3, 6),
        (False, "prioritized", 4, 9),
        (True, "uniform", 1, 2),
        (True, "uniform", 3, 40),
        (True, "prioritized", 2, 4),
    ],
)
def test_every_sample_was_seen_and_never_crosses_an_episode_end(frames, kind, n, longest):
    settings = {"replay": {"type": kind, "capacity": 17}, "n_step": n}
    ages = set()
    for seen, numbers, rows in samples(frames, settings, longest, seed=longest):
        assert rows == [n_step(seen, number, n) for number in numbers]
        ages |= set(len(seen) - 1 - numbers)
    assert ages == set(range(max(ages) + 1))
    # Very short episodes of stacked frames push old transitions out early.
    assert max(ages) == 16 or (frames and longest < 5 and max(ages) < 16)


def test_a_cut_return_stops_before_the_first_later_action_that_strayed():
    settings = plan("dqn", "CartPole-v1", {"n_step": 3, "n_step_cut": True}).settings
    replay = Replay(spaces_for(frames=False), settings)
    for number, strayed in enumerate([True, False, False, True, True, False, False]):
        now, after = ({"vector": tf.constant([float(n)])} for n in (number, number + 1))
        replay.add(np.int64(number), Transition(now, 0, 1, False, False, after, 0, strayed), after)
    batch = replay.batch(tf.range(7, dtype=tf.int64), np.int64(7), GAMMA)
    assert batch.next_observation["vector"].numpy().ravel().tolist() == [3, 3, 3, 4, 7, 7, 7]
    assert batch.reward.numpy().tolist() == [1.75, 1.5, 1, 1, 1.75, 1.5, 1]
    assert batch.discount.numpy().tolist() == [0.125, 0.25, 0.5, 0.5, 0.125, 0.25, 0.5]


@pytest.mark.parametrize(("every", "n"), [(1, 1), (1, 3), (4, 2)])
def test_without_replay_each_transition_is_learned_once_with_its_whole_return(every, n):
    settings = {"replay.type": "none", "train_every": every, "n_step": n, "warmup_steps": 0}
    learns_at, learned = plan("dqn", "CartPole-v1", settings).settings.learns_at, []
    for seen, numbers, rows in samples(False, settings, longest=7, seed=0):
        if learns_at(len(seen)):
            assert rows == [n_step(seen, number, n) for number in numbers]
            assert max(numbers) == len(seen) - n
            learned += numbers.tolist()
    assert learned == list(range(learned[0], learned[-1] + 1))
    assert learned[0] < every


def test_priorities_sample_in_proportion_and_weigh_against_it():
    priorities, slots = Priorities(5000, 0.5, 4), tf.constant([0, 17, 300, 4999], tf.int64)
    priorities.update(slots, tf.constant([1.0, -4.0, 9.0, 16.0]))
    priorities.admit(tf.constant(2000, tf.int64))  # gets the highest yet, 4

    drawn = priorities.sample(tf.constant((np.arange(1400) + 0.5) / 1400)).numpy()

    counts = dict(zip(*np.unique(drawn, return_counts=True), strict=True))
    assert counts == {0: 100, 17: 200, 300: 300, 2000: 400, 4999: 400}
    assert priorities.importance(slots, 1.0).numpy() == pytest.approx(
        [1, 1 / 2, 1 / 3, 1 / 4], 1e-5
    )
    assert priorities.sample(tf.constant([0, 1 - 2**-53], tf.float64)).numpy().tolist() == [0, 4999]


def test_a_new_transition_does_not_inherit_the_priority_of_the_one_it_replaces():
    priorities, slots = Priorities(3, 1.0, 2), tf.constant([0, 1], tf.int64)
    priorities.update(slots, tf.constant([2.0, 8.0]))
    for slot in (0, 2):
        priorities.admit(tf.constant(slot, tf.int64))
    assert priorities.importance(tf.range(3, dtype=tf.int64), 1.0).numpy() == pytest.approx([1] * 3)
