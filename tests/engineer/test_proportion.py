"""What evaluation costs and what it chooses, with models whose returns are known."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import QUICK, plan

import qvkeras
from qvkeras.envs import meter
from qvkeras.runs.planning import plan_run
from qvkeras.runs.seeds import Seeds
from qvkeras.training import recorder
from qvkeras.training.play import Episodes
from qvkeras.training.selection import MeanRule
from qvkeras.training.tally import Counts

LIMITS = {"every": 1000, "episodes": 10, "confirm_episodes": 90, "share": 0.25, "final_share": 0.5}
LIMITED = QUICK | {"evaluation": LIMITS}


@cache
def config_of(budget, limit):
    args = {"max_episode_steps": limit} if limit else {}
    return plan("dqn", "plant:Signal", preset=LIMITED, steps=budget, env_args=args)


class KnownModels:
    """An engine whose model is its step. `outcome(model, seed)` gives a return and a length."""

    def __init__(self, config, outcome, *, seed=0, has_twin=False, fine_tunes=False):
        self.config, self.seeds, self.has_twin = config, Seeds(seed), has_twin
        self.selection_player, self._outcome, self.counts = self, outcome, Counts(0, 0, 0)
        heads = SimpleNamespace(get_weights=lambda: {"step": self.counts.steps})
        self.agent, self.played = SimpleNamespace(heads=heads), 0
        self.rule = rule = MeanRule(self)
        if fine_tunes:
            rule.start = {"step": 0}
            rule.first_look(self.counts, None)
        for step in range(1000, config.settings.steps + 1, 1000):
            self.counts = Counts(step, 0, 1)
            if (length := outcome(step, 0)[1]) <= step:
                rule.ledger.longest = max(rule.ledger.longest, length)
            rule.look(self.counts, None)
        rule.last_look(self.counts, None)
        self.kept, self.choosing = rule.best["step"], self.played
        self.play_with(rule.best)
        self.final = rule.final_score()

    def play_with(self, weights):
        self._model = weights["step"]

    def test_player(self):
        return self

    def play(self, seeds):
        returns, lengths = np.array([self._outcome(self._model, seed) for seed in seeds]).T
        self.played += lengths.sum()
        numbers = np.full((len(seeds), 1), np.nan)
        return Episodes(returns, lengths, lengths < 0, returns, returns, returns, numbers)


def noise(*key):
    return np.random.default_rng(key).normal()


@pytest.mark.parametrize("fine_tunes", [False, True])
@pytest.mark.parametrize(
    ("limit", "length"),
    [
        (5, lambda model, seed: 5),
        (1000, lambda model, seed: 1000),
        (500, lambda model, seed: 500 if model > 9000 and seed else 10),  # training shows no sign
        (None, lambda model, seed: 24),
        (None, lambda model, seed: 50 + seed % 50 + model // 100),
    ],
    ids=["short", "long", "suddenly long", "unlimited", "unlimited and growing"],
)
def test_choosing_takes_a_quarter_and_the_final_score_half(limit, length, fine_tunes):
    def improving(model, seed):
        return model, length(model, seed)

    run = KnownModels(config_of(20_000, limit), improving, fine_tunes=fine_tunes)
    assert 1000 < run.choosing == run.rule.ledger.spent <= 5000
    assert run.kept == 20_000
    episodes = len(run.final["returns"])
    assert episodes == 10 or (episodes > 10 and run.played - run.choosing <= 10_000)
    assert episodes == 100 or run.played - run.choosing > 9000


def test_endless_episodes_leave_the_last_model_and_ten_final_episodes():
    endless = KnownModels(config_of(20_000, None), lambda model, seed: (1, 10_000))
    assert (endless.choosing, endless.kept, len(endless.final["returns"])) == (0, 20_000, 10)
    # Only greedy play is endless, so one episode is played before that is known.
    stuck = KnownModels(config_of(20_000, None), lambda model, seed: (1, 10_000 if seed else 20))
    assert (stuck.choosing, stuck.kept) == (10_000, 20_000)


def test_twins_paper_presets_and_the_users_counts_are_exempt():
    twin = KnownModels(config_of(3000, 1000), lambda model, seed: (model, 1000), has_twin=True)
    assert (twin.choosing, len(twin.final["returns"])) == (300_000, 100)

    def shares(**options):
        evaluation = plan_run("dqn", "CartPole-v1", **options).settings.evaluation
        return evaluation.share, evaluation.final_share

    assert shares() == shares(preset="parallel") == (0.25, 0.5)
    assert shares(preset="thesis") == shares(preset="keras_rl") == (None, None)
    assert shares(settings={"evaluation.episodes": 7}) == (None, 0.5)
    assert shares(settings={"evaluation.final_episodes": 70}) == (0.25, None)


@pytest.mark.parametrize("luck", ["of the episode", "of the model"])
def test_noise_seldom_fools_the_choice_and_a_collapse_never_does(luck):
    """The noise is as large as all that training gains."""

    def kept(quality):
        def outcome(model, seed):
            key = (seed,) if luck == "of the episode" else (seed, model)
            return quality(model / 20_000) + noise(*key), 20

        return [KnownModels(config_of(20_000, 20), outcome, seed=n).kept for n in range(20)]

    assert np.mean(kept(lambda progress: progress)) >= 18_000
    after_collapse = kept(lambda progress: progress if progress <= 0.8 else -2)
    assert max(after_collapse) <= 16_000
    assert np.mean(after_collapse) >= 10_000


def test_a_tie_at_the_highest_return_does_not_hide_a_flaw():
    sound_episodes = set(Seeds(0).selection_episodes(0, 30))

    def outcome(model, seed):
        return float(model < 20_000 or seed in sound_episodes), 20

    assert KnownModels(config_of(20_000, 20), outcome).kept < 20_000


def test_fine_tuning_is_never_below_the_start_on_the_same_episodes():
    def no_gain(model, seed):
        return noise(seed, model), 20 if model else 5

    kept = set()
    for seed in range(15):
        run = KnownModels(config_of(10_000, 20), no_gain, seed=seed, fine_tunes=True)
        validation, start = run.rule.standing.validation, run.rule.start_score()
        seeds = run.seeds.selection_episodes(0, len(validation["returns"]))
        assert validation["returns"] == [noise(n, run.kept) for n in seeds]
        assert start["returns"] == [noise(n, 0) for n in seeds]
        assert validation["mean_return"] >= start["mean_return"]
        kept.add(run.kept > 0)
    assert kept == {False, True}


def test_a_real_run_keeps_the_limits_shows_progress_and_is_repeated_by_eval(monkeypatch, caplog):
    monkeypatch.setattr(recorder, "PLAYING_SECONDS", 0)
    monkeypatch.setattr(meter, "LOG_SECONDS", 0)
    caplog.set_level("INFO", "qvkeras")
    events, options = [], {"preset": LIMITED, "steps": 1500, "env_args": {"length": 20}}
    run = qvkeras.train("dqn", "plant:Signal", export=False, callbacks=[events.append], **options)
    assert 0 < run.summary["evaluation_steps"] <= 1500 / 4
    assert 10 < len(run.summary["best"]["returns"]) <= 750 / 20
    assert qvkeras.evaluate(run)["returns"] == run.summary["best"]["returns"]
    phases = {event.phase for event in events if isinstance(event, qvkeras.Playing)}
    assert phases == {"Validation", "Choosing the best model", "Final score"}
    assert "Probe: 90 steps" in caplog.text
    assert "episodes: 400 steps, 20 episodes done" in caplog.text
