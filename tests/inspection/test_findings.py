"""What the page says is true of policies whose behaviour is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from known_policies import Dice, by_sign, policy_for

from qvkeras.inspection import playing, wording
from qvkeras.inspection.calibration import comparable_returns, returns_of
from qvkeras.inspection.influence import Oracle, rank, varying_inputs
from qvkeras.inspection.maps import UNKNOWN, maps_of
from qvkeras.inspection.opening import plan
from qvkeras.training.play import Episodes

PAIR, TWO = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)


def play(policy, bounded=False, may_cut=False, **options):
    evaluation = plan(policy, **options)
    return playing.play_both(evaluation, policy.predict, bounded=bounded, may_cut=may_cut)


def ranking(policy, sample):
    oracle = Oracle(policy.predict, policy.card.spaces)
    return rank(varying_inputs(oracle.spaces, sample), sample, oracle), oracle


def test_two_inputs_are_found_among_ten_thousand_in_few_trials():
    policy = policy_for(
        lambda: Dice(spaces.Box(-1, 1, (100, 100)), TWO),
        lambda x: by_sign(x["observation"][:, 73, 21] + 0.4 * x["observation"][:, 2, 99]),
    )
    sample = {"observation": np.random.default_rng(0).standard_normal((100, 100, 100), "f")}
    ranked, _ = ranking(policy, sample)
    labels = [each.inputs[0].label for each in ranked if each.action]
    assert labels == ["observation[73][21]", "observation[2][99]"]
    assert policy._runtime.calls < 300


def test_an_earlier_observation_is_named_by_its_age():
    policy = policy_for(
        lambda: Dice(PAIR, TWO), lambda x: by_sign(x["observation"][:, 0, 1]), {"history": 3}
    )
    ranked, _ = ranking(policy, play(policy, episodes=4).recorder.sample())
    assert [each.inputs[0].label for each in ranked if each.action] == ["observation[1] at t−2"]


def test_a_map_shows_the_rule_and_marks_what_was_never_visited():
    policy = policy_for(lambda: Dice(PAIR, TWO), lambda x: by_sign(x["observation"][:, 0]))
    points = np.random.default_rng(0).uniform(-1, 1, (4000, 2)).astype("f")
    sample = {"observation": points[points.sum(axis=1) < 0]}
    before = sample["observation"].copy()
    ranked, oracle = ranking(policy, sample)
    [grid] = maps_of(ranked, sample, oracle)
    x, y = np.meshgrid(*(axis.values for axis in grid.axes), indexing="ij")
    cell = x[1, 0] - x[0, 0]
    assert (grid.actions == (x > 0))[abs(x) > cell / 2].all()
    np.testing.assert_allclose(grid.values, abs(x), atol=cell / 2)
    assert not grid.visited[x + y > 2 * cell].any()
    assert grid.visited[x + y < -2 * cell].mean() > 0.9
    assert grid.agreement > 0.95
    np.testing.assert_array_equal(sample["observation"], before)


def test_forbidden_actions_are_never_played_valued_or_guessed():
    states, actions = spaces.Discrete(50, start=3), spaces.Discrete(3, start=-1)
    policy = policy_for(lambda: Dice(states, actions, legal=[1, 1, 0]), lambda _: [1, 2, 9])
    played = play(policy, episodes=3)
    assert played.policy.mean == 0 > played.random.mean
    assert played.recorder.times_legal.tolist() == [24, 24, 0]
    sample = played.recorder.sample()
    ranked, oracle = ranking(policy, sample)
    [grid] = maps_of(ranked, sample, oracle)
    assert set(grid.axes[0].values[grid.visited]) == set(sample["observation"])
    assert (grid.actions == np.where(grid.visited, 1, UNKNOWN)).all()
    assert (grid.values[grid.visited] == 2).all()


@pytest.mark.parametrize(
    ("ends", "settings", "obtained"),
    [
        ("terminated", {}, [7, 6, 4]),
        ("truncated", {}, [9, 10, 12]),
        ("never", {}, [9, 10, 12]),
        ("truncated", {"truncation": "terminal"}, [7, 6, 4]),
        ("terminated", {"clip_rewards": True}, [1.75, 1.5, 1]),
    ],
)
def test_returns_are_those_that_learning_aims_at(ends, settings, obtained):
    policy = policy_for(
        lambda: Dice(PAIR, TWO, length=3, unit=4, ends=ends),
        lambda _: [0, 16],
        {"gamma": 0.5, **settings},
    )
    played = play(policy, episodes=1, max_steps=3)
    returns = returns_of(played.recorder.traces[0], policy.card.settings)
    assert returns.predicted.tolist() == [16] * 3
    assert returns.obtained.tolist() == obtained
    assert returns.obtained[0] == played.policy.obtained[0]


def test_a_prediction_is_not_compared_with_itself_near_a_time_limit():
    policy = policy_for(
        lambda: Dice(PAIR, TWO, length=20, ends="truncated"), lambda _: [0, 20], {"gamma": 0.5}
    )
    returns = comparable_returns(play(policy, episodes=2).recorder.traces, policy.card.settings)
    assert len(returns.obtained) == 2 * 16
    assert returns.obtained.max() < 3


def test_examples_are_the_extremes_and_other_episodes_keep_no_states():
    policy = policy_for(lambda: Dice(PAIR, TWO), lambda x: by_sign(x["observation"][:, 0]))
    played = play(policy, episodes=40)
    examples, returns = played.recorder.examples(), played.policy.returns
    assert [trace.total for trace in played.recorder.traces] == returns.tolist()
    assert [each.total for each in examples.values()] == [returns.min(), 4, returns.max()]
    assert sum(bool(trace.states) for trace in played.recorder.traces) == 3
    for trace in examples.values():
        assert trace.actions == (trace.seen()["observation"][:, 0] > 0).tolist()


def test_a_slow_endless_environment_gets_a_bounded_effort(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(playing, "time", clock)

    class Slow(Dice):
        def step(self, action):
            clock.now += 0.125
            return super().step(action)

    policy = policy_for(lambda: Slow(PAIR, TWO, ends="never"), lambda _: [0, 1])
    clock.now = 0.0
    played = play(policy, bounded=True, may_cut=True, single_env=True)
    assert clock.now <= 2 * playing.SECONDS
    assert played.policy.lengths.tolist() == played.random.lengths.tolist() == [100, 100]
    assert "cut at 100 steps" in wording.finding(played)


def scoring(*returns):
    return Episodes(np.array(returns, float), *[None] * (len(Episodes._fields) - 1))


@pytest.mark.parametrize(
    ("returns", "text"),
    [
        ((-1, -2), "−1.50 ± 0.50"),
        ((1_200_000, 1_280_100), "1,240,000 ± 40,000"),
        ((1e-9, 2e-9), "1.50e−09 ± 5.0e−10"),
        ((0.1, 0.1, 0.1), "0.1 ± 0"),
        ((7,), "7"),
    ],
)
def test_a_score_has_the_digits_that_its_error_allows(returns, text):
    assert wording.score(scoring(*returns)) == text


def test_the_verdict_claims_no_more_than_the_episodes_show():
    assert "better" in wording.verdict(scoring(9, 10, 11), scoring(0, 1, 2))
    assert "worse" in wording.verdict(scoring(0, 1, 2), scoring(9, 10, 11))
    assert "cannot tell" in wording.verdict(scoring(4, 6), scoring(0, 2))
    assert "cannot tell" in wording.verdict(scoring(0, 0), scoring(0, 0))
    assert "cannot tell" in wording.verdict(scoring(9), scoring(0))
