"""The rules for the best model, on scripted returns."""

from types import SimpleNamespace

import numpy as np
from helpers import plan

from qvkeras.runs.seeds import Seeds
from qvkeras.training.play import Episodes
from qvkeras.training.selection import MeanRule
from qvkeras.training.tally import Counts
from qvkeras.training.thesis_rule import ThesisRule


class ScriptedEngine:
    """Its weights are a label, and each call to play takes the next list of returns."""

    def __init__(self, config, *greedy_returns):
        self.config, self.seeds, self.selection_player = config, Seeds(0), self
        self.agent = SimpleNamespace(heads=SimpleNamespace(get_weights=lambda: self.weights))
        self.has_twin = False
        self.weights, self.played_with, self.unplayed = None, [], list(greedy_returns)

    def play_with(self, weights):
        self.played_with.append(weights)

    def play(self, seeds):
        returns = np.array(self.unplayed.pop(0), float)
        assert len(returns) == len(seeds)
        return Episodes(
            returns, returns, returns < 0, returns, returns, returns, np.empty((len(seeds), 0))
        )


def test_a_lucky_first_round_does_not_shut_out_a_better_model():
    settings = {"evaluation": {"every": 1, "episodes": 2, "confirm_episodes": 3}}
    lucky, better = ([10, 10], [0, 0], [0]), ([7, 7], [7, 7], [7])
    poor, fading = ([5, 6],), ([7, 8], [1, 1])  # neither plays all five
    engine = ScriptedEngine(plan("dqn", "CartPole-v1", settings), *lucky, *better, *poor, *fading)
    rule, trace = MeanRule(engine), []
    for step, engine.weights in enumerate(["lucky", "better", "poor", "fading"], start=1):
        rule.look(Counts(step, 0, 1), None)
        trace.append((rule.best, rule.standing.score))
    assert trace == [("lucky", 4), *[("better", 7)] * 3]
    assert not engine.unplayed


def test_the_thesis_rule_step_by_step():
    config = plan("dqn", "CartPole-v1", {"evaluation.every": 5}, preset="thesis")
    engine = ScriptedEngine(config, [4], [2], [30], [5, 6, 7], [9])
    rule, trace = ThesisRule(engine), []
    for episode, training_return in enumerate([10, 8, 20, 25, 7], start=1):
        engine.weights = episode
        row = rule.look(Counts(episode, episode, 1), {"step": episode, "return": training_return})
        trace.append((rule.best, rule.standing.score, row and row["mean_return"]))

    assert trace == [(1, 7, None), (1, 7, None), (3, 25, None), (3, 6, 6), (5, 8, None)]
    assert engine.played_with == [1, 2, 3, 3, 5]
