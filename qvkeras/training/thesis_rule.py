"""The thesis's way to choose the best model."""

import math

from qvkeras.networks.weights import Weights
from qvkeras.training.events import Row
from qvkeras.training.play import Episodes
from qvkeras.training.selection import NEVER, MeanRule
from qvkeras.training.tally import Counts


class ThesisRule(MeanRule):
    """A training episode that beats the score earns one greedy episode."""

    def next_look(self) -> tuple[int, int]:
        return NEVER, self.standing.judged_episodes + 1 if self._settings.every else NEVER

    def _last_prevails(self, best: Weights, counts: Counts) -> bool:
        return False

    @property
    def _last_judged(self) -> int:
        return self.standing.judged_at

    def score_best_again(self) -> None:
        """The rule itself does so within `evaluation.every` episodes."""

    def _look(self, counts: Counts, just_ended: Row | None) -> Row | None:
        if just_ended is None:
            return None
        standing, settings = self.standing, self._settings
        score, best, played, recorded = standing.score, self.best, standing.played, None
        if just_ended["return"] > score:
            self._engine.play_with(current := self._engine.agent.heads.get_weights())
            challenge = (just_ended["return"] + self._play_all(played, 1).mean) / 2
            played += 1
            if challenge > score:
                score, best = challenge, current
        # Before every tenth episode, the best model's score is measured anew.
        if best is not None and (counts.episodes + 1) % settings.every == 0:
            self._engine.play_with(best)
            recorded = self._play_all(played, settings.episodes)
            score, played = recorded.mean, played + settings.episodes
            standing.sure_score = score - 2 * recorded.standard_error
        if best is not self.best:
            self.keep_current(counts)
        standing.score, standing.played = score, played
        return None if recorded is None else self._row(counts, recorded)

    def _play_all(self, start: int, count: int) -> Episodes:
        played = self._play(start, count, math.inf)
        assert played
        return played
