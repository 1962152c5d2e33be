"""Whatever the episodes were, a sample is something that one copy of the environment saw."""

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf
from helpers import plan

from qvkeras.envs.spaces import Leaf, Spaces
from qvkeras.experience.priorities import Priorities
from qvkeras.experience.sampling import Sampler
from qvkeras.experience.store import Store, Transition

DEPTH, ROUNDS = 3, 70


class Seen(NamedTuple):
    """A stack is a list of frames, and a frame is two bytes that no other frame has."""

    stack: list
    reward: float
    terminal: bool
    ended: bool
    strayed: bool
    next_stack: list


def spaces_for(frames):
    leaf = {"name": "observation", "path": (), "kind": "continuous", "dtype": "float32"}
    leaf |= {"shape": (2,)}
    if frames:
        leaf |= {"kind": "image", "shape": (DEPTH, 1, 2), "dtype": "uint8", "axes": (1, 2, 0)}
    actions = {"action_starts": (0,), "action_counts": (2,), "action_shape": ()}
    return Spaces(leaves=(Leaf(**leaf),), stacked_frames=frames, **actions)


def one_copy(rng, frames, depth, longest):
    while True:
        stack = [next(frames)] * depth
        for left in reversed(range(rng.integers(1, longest + 1))):
            after = [*stack[1:], next(frames)]
            # A lost life is terminal without ending the episode.
            terminal, strayed = rng.random(2) < [0.1 if left else 0.5, 0.3]
            yield Seen(stack, float(rng.integers(9)), terminal, not left, strayed, after)
            stack = after


def history(rng, copies, depth, longest):
    frames = (list(divmod(label, 256)) for label in itertools.count(1))
    streams = [one_copy(rng, frames, depth, longest) for _ in range(copies)]
    return [next(stream) for _ in range(ROUNDS) for stream in streams]


def build(frames, settings):
    settings = plan("dqn", "CartPole-v1", settings | {"n_step_cut": True}).settings
    store = Store(spaces_for(frames), settings)
    return settings, store, Sampler(store, settings)


def samples(frames, settings, longest):
    """Feeds a store one transition at a time, whose action is its number, and samples after each.

    Yields the transitions so far, then the sampled steps' numbers, ends and `Seen`, as lists of
    [batch, time].
    """
    rng, (settings, store, sampler) = np.random.default_rng(longest), build(frames, settings)
    [(name, (shape, dtype))], copies = spaces_for(frames).parts.items(), settings.copies

    def shown(stack, *batch):
        return {name: np.reshape(stack, (*batch, *shape)).astype(dtype)}

    @tf.function(jit_compile=True, autograph=False)
    def step(number, transition, following, uniforms):
        store.add(number, transition, following)
        sampler.admit(number)
        slots = sampler.batch(number + 1, uniforms)
        if sampler.priorities:
            sampler.priorities.update(slots, tf.cast(uniforms, tf.float32) + 0.5)
        steps = store.trajectories(slots, settings.n_step, number + 1)
        return steps, store.before(steps.slots), store.after(steps.slots)

    seen = history(rng, copies, DEPTH if frames else 1, longest)
    store.begin(shown([first.stack for first in seen[:copies]], copies), np.int64(0))
    for number, (now, following) in enumerate(zip(seen, seen[copies:], strict=False)):
        facts = {"action": number, "next_action": number + 1} | now._asdict()
        before, after = shown(facts.pop("stack")), shown(facts.pop("next_stack"))
        facts = {key: np.array(value) for key, value in facts.items()}
        transition = Transition(observation=before, next_observation=after, **facts)
        batch = step(
            np.array(number), transition, shown(following.stack), rng.random(settings.batch_size)
        )
        if settings.learns_at(number + 1):
            steps, (before, numbers), (after, next_actions) = tf.nest.map_structure(np.array, batch)
            assert (next_actions == numbers + 1).all()
            stack, next_stack = (x[name].reshape(*numbers.shape, -1, 2) for x in (before, after))
            columns = stack, steps.reward, steps.terminal, steps.ended, steps.strayed, next_stack
            rows = zip(*(column.tolist() for column in columns), strict=True)
            trajectories = [list(map(Seen, *row)) for row in rows]
            yield seen[: number + 1], numbers[:, 0], list(map(until_its_end, trajectories))


def until_its_end(steps):
    return steps[: 1 + [step.ended for step in steps].index(True)]


def really_seen(seen, first, length, copies):
    """A trajectory also ends at its length, and where its copy has got to."""
    *steps, last = seen[first::copies][:length]
    return until_its_end([*steps, last._replace(ended=True)])


@pytest.mark.parametrize("copies", [1, 5])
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
def test_every_sample_was_seen_and_never_crosses_an_episode_end(frames, kind, n, longest, copies):
    capacity, ages = 16 * copies + 1, set()
    settings = {"replay": {"type": kind, "capacity": capacity}, "n_step": n, "num_envs": copies}
    for seen, numbers, rows in samples(frames, settings | {"warmup_steps": 0}, longest):
        assert rows == [really_seen(seen, number, n, copies) for number in numbers]
        ages |= set(len(seen) - 1 - numbers)
    assert ages == set(range(max(ages) + 1))
    # Very short episodes of stacked frames push old transitions out early.
    assert max(ages) == capacity - 1 or (frames and longest < 5 and max(ages) < capacity)


@pytest.mark.parametrize(
    ("every", "n", "copies"), [(1, 1, 1), (1, 3, 1), (4, 2, 1), (1, 3, 5), (4, 2, 5)]
)
def test_without_replay_each_transition_is_learned_once_with_its_whole_return(every, n, copies):
    settings = {"replay.type": "none", "train_every": every, "n_step": n, "num_envs": copies}
    learned = []
    for seen, numbers, rows in samples(False, settings | {"warmup_steps": 0}, longest=7):
        assert rows == [really_seen(seen, number, n, copies) for number in numbers]
        assert max(numbers) + (n - 1) * copies == len(seen) - 1
        learned += numbers.tolist()
    assert learned == list(range(learned[0], learned[-1] + 1))
    assert learned[0] < every


def test_an_abandoned_episode_does_not_run_on_into_the_next():
    _, store, _ = build(False, {"num_envs": 2})
    shown = {"vector": tf.zeros(2)}
    for number in map(np.int64, range(9)):
        if number == 5:
            store.begin({"vector": tf.zeros((2, 2))}, number)
        store.add(number, Transition(shown, 0, False, 0, False, False, shown, 0), shown)
    ended = store.trajectories(tf.constant([0, 1], tf.int64), 4, np.int64(9)).ended
    assert ended.numpy().argmax(axis=1).tolist() == [2, 1]  # steps 4 and 3


@pytest.mark.parametrize(("copies", "batch_size"), [(1, 4), (5, 4), (5, 7), (1, 40)])
def test_a_rollout_is_learned_evenly_in_a_number_of_updates_that_the_steps_decide(
    copies, batch_size
):
    rollout = {"type": "rollout", "rollout_steps": 8, "epochs": 3}
    _, _, sampler = build(False, {"replay": rollout, "num_envs": copies, "batch_size": batch_size})
    size, updates, orders = 8 * copies, 0, []
    for count in range(size, 11 * size, size):
        batches, due = sampler.rollout_batches(np.int64(count), np.float64(0.5))
        updates += int(due)
        assert updates == 3 * count // batch_size
        uses = Counter(batches[:due].numpy().ravel())
        assert max(uses.values(), default=0) - min(uses[slot] for slot in range(size)) <= 1
        assert set(uses) <= set(range(size))
        orders.append(batches.numpy().tobytes())
    assert len(set(orders)) == len(orders), "each is shuffled anew"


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
