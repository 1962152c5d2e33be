"""Evaluation during training, and the choice of the best model."""

import math
from dataclasses import dataclass

import numpy as np

from qvkeras.networks.weights import Weights
from qvkeras.training.engine import Engine
from qvkeras.training.events import Row
from qvkeras.training.play import Episodes
from qvkeras.training.tally import Counts

COLUMNS = (
    *("step", "episode", "mean_return", "std_return", "episodes", "cut_episodes", "best_return"),
    *("predicted_q", "predicted_v", "obtained_return", "v_minus_max_q"),
)
NEVER = 2**62


@dataclass
class Standing:
    """What a rule remembers, beside the best weights."""

    score: float = -math.inf
    sure_score: float = -math.inf  # the score less two standard errors
    first_round: float = -math.inf  # the best model's mean before its confirming episodes
    step: int = 0
    episode: int = 0
    judged_at: int = 0  # the step of the last look
    judged_episodes: int = 0  # and the episodes until then
    played: int = 0


class MeanRule:
    """The best model has the highest mean return on one fixed set of greedy episodes."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._settings = engine, engine.config.settings.evaluation
        self.standing = Standing()
        self.best: Weights | None = None

    def next_look(self) -> tuple[int, int]:
        """The totals of steps and of episodes, either of which makes `look` due."""
        every, standing = self._settings.every, self.standing
        if not every:
            return NEVER, NEVER
        if self._settings.unit == "steps":
            return (standing.judged_at // every + 1) * every, NEVER
        return NEVER, (standing.judged_episodes // every + 1) * every

    def look(self, counts: Counts, last_episode: Row | None) -> Row | None:
        """Evaluate. An interruption leaves the standing as it was."""
        if not self._settings.every or counts.steps == self.standing.judged_at:
            return None
        episode_ended = last_episode is not None and last_episode["step"] == counts.steps
        row = self._look(counts, last_episode if episode_ended else None)
        self.standing.judged_at, self.standing.judged_episodes = counts.steps, counts.episodes
        return row

    def score_best_again(self) -> None:
        """A score from before the environment changed could shut out every later model."""
        if self.best is not None:
            self._engine.play_with(self.best)
            first = self._play(0, self._settings.episodes)
            self._crown(first, self._confirmed(first, bars=(-math.inf, -math.inf)) or first)

    def keep_current(self, counts: Counts) -> None:
        self.best = self._engine.agent.heads.get_weights()
        self.standing.step, self.standing.episode = counts.steps, counts.episodes

    def _look(self, counts: Counts, just_ended: Row | None) -> Row | None:
        if not counts.updates:
            return None
        standing = self.standing
        self._engine.play_with(self._engine.agent.heads.get_weights())
        first = self._play(0, self._settings.episodes)
        # The best model may have been lucky in its first round. That must not shut others out.
        played = self._confirmed(first, (min(standing.first_round, standing.score), standing.score))
        if played is not None and played.mean >= standing.score:
            self.keep_current(counts)
            self._crown(first, played)
        return self._row(counts, first)

    def _confirmed(self, played: Episodes, bars: tuple[float, float]) -> Episodes | None:
        """Double the episodes until all are played. None once the model has fallen behind.

        `bars` are what it must stay near in the first round, and in later ones.
        """
        total, bar = self._settings.episodes + self._settings.confirm_episodes, bars[0]
        while (count := len(played.returns)) < total:
            if played.mean + played.standard_error < bar:
                return None
            played = Episodes.join([played, self._play(count, min(count, total - count))])
            bar = bars[1]
        return played

    def _crown(self, first: Episodes, played: Episodes) -> None:
        self.standing.score, self.standing.first_round = played.mean, first.mean
        self.standing.sure_score = played.mean - 2 * played.standard_error

    def _play(self, start: int, count: int) -> Episodes:
        seeds = self._engine.seeds.selection_episodes(start, count)
        return self._engine.selection_player.play(seeds)

    def _row(self, counts: Counts, played: Episodes) -> Row:
        values = (played.predicted_q, played.predicted_v, played.obtained)
        gap = played.predicted_v - played.predicted_q
        means = [None if np.isnan(mean := float(x.mean())) else mean for x in (*values, gap)]
        scores = [played.mean, float(played.returns.std()), len(played.cut), int(played.cut.sum())]
        return dict(zip(COLUMNS, [*counts[:2], *scores, self.standing.score, *means], strict=True))


class ThesisRule(MeanRule):
    """The thesis's rule: a training episode that beats the score earns one greedy episode."""

    def next_look(self) -> tuple[int, int]:
        return NEVER, self.standing.judged_episodes + 1 if self._settings.every else NEVER

    def score_best_again(self) -> None:
        """The rule itself does so within `evaluation.every` episodes."""

    def _look(self, counts: Counts, just_ended: Row | None) -> Row | None:
        if just_ended is None:
            return None
        standing, settings = self.standing, self._settings
        score, best, played, recorded = standing.score, self.best, standing.played, None
        if just_ended["return"] > score:
            self._engine.play_with(current := self._engine.agent.heads.get_weights())
            challenge = (just_ended["return"] + self._play(played, 1).mean) / 2
            played += 1
            if challenge > score:
                score, best = challenge, current
        # Before every tenth episode, the best model's score is measured anew.
        if best is not None and (counts.episodes + 1) % settings.every == 0:
            self._engine.play_with(best)
            recorded = self._play(played, settings.episodes)
            score, played = recorded.mean, played + settings.episodes
            standing.sure_score = score - 2 * recorded.standard_error
        if best is not self.best:
            self.keep_current(counts)
        standing.score, standing.played = score, played
        return None if recorded is None else self._row(counts, recorded)


RULES = {"mean": MeanRule, "thesis": ThesisRule}
