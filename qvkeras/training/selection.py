"""Evaluation during training, and the choice of the best model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from qvkeras.networks.weights import Weights
from qvkeras.training.allowance import Ledger
from qvkeras.training.engine import Engine
from qvkeras.training.events import Row
from qvkeras.training.play import Episodes, standard_error
from qvkeras.training.tally import Counts

COLUMNS = (
    *("step", "episode", "mean_return", "std_return", "episodes", "cut_episodes", "best_return"),
    *("predicted_q", "predicted_v", "obtained_return", "v_minus_max_q"),
)
NEVER = 2**62
SHARE_BEFORE_THE_END = 2 / 3  # of the steps that choosing may take
LEAST_FINAL_EPISODES = 10
CLEAR_LEAD = 1.5  # standard errors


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
    played: int = 0  # the episodes behind the score; under the thesis's rule, all so far


class MeanRule:
    """The best model has the highest mean return on one fixed set of greedy episodes."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._settings = engine, engine.config.settings.evaluation
        self.standing = Standing()
        self.best: Weights | None = None
        self.ledger = Ledger(engine.config.episode_cap)
        self._is_closing = False

    def next_look(self) -> tuple[int, int]:
        """The totals of steps and of episodes, either of which makes `look` due."""
        every, standing = self._settings.every, self.standing
        if not every:
            return NEVER, NEVER
        if self._settings.unit == "steps":
            return (standing.judged_at // every + 1) * every, NEVER
        return NEVER, (standing.judged_episodes // every + 1) * every

    def look(self, counts: Counts, last_episode: Row | None) -> Row | None:
        """Evaluate. An interruption leaves the standing and the ledger as they were."""
        if not self._settings.every or counts.steps == self.standing.judged_at:
            return None
        episode_ended = last_episode is not None and last_episode["step"] == counts.steps
        before = replace(self.ledger)
        try:
            row = self._look(counts, last_episode if episode_ended else None)
        except BaseException:
            self.ledger = before
            raise
        self.standing.judged_at, self.standing.judged_episodes = counts.steps, counts.episodes
        return row

    def last_look(self, counts: Counts, last_episode: Row | None) -> Row | None:
        """Evaluate the last model, and settle which one is kept."""
        self._is_closing = True
        row = self.look(counts, last_episode)
        if self.best is None or (self._has_rematch(counts) and not self._wins_rematch(self.best)):
            self.keep_current(counts)
        return row

    def score_best_again(self) -> None:
        """A score from before the environment changed could shut out every later model."""
        if self.best is not None:
            self._engine.play_with(self.best)
            seeds = self._engine.seeds.selection_episodes(0, self.standing.played or self._most)
            played = self._engine.selection_player.play(seeds)
            self._crown(played.first(self._settings.episodes), played)

    def final_score(self) -> Episodes:
        """On the real environment, and on seeds that played no part in any choice."""
        engine, seeds = self._engine, self._settings.final_seeds
        steps = self._allowance(self._settings.final_share)
        played = replace(self.ledger).play(engine.real_player, seeds, steps, LEAST_FINAL_EPISODES)
        assert played
        return played

    def keep_current(self, counts: Counts) -> None:
        self.best = self._engine.agent.heads.get_weights()
        self.standing.step, self.standing.episode = counts.steps, counts.episodes

    def _look(self, counts: Counts, just_ended: Row | None) -> Row | None:
        standing, episodes = self.standing, self._settings.episodes
        if not counts.updates or self._credit < self._worth_waiting_for:
            return None
        self._engine.play_with(self._engine.agent.heads.get_weights())
        steps = self._credit / 2 if self._is_closing else self._credit  # a rematch may follow
        if (first := self._play(0, episodes, steps)) is None:
            return None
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
        bar = bars[0]
        while (count := len(played.returns)) < self._most:
            if played.mean + played.standard_error < bar:
                return None
            # What is left must serve the later models too.
            more = self._play(count, min(count, self._most - count), self._credit / 2)
            if more is None or len(more.returns) < min(count, self._most - count):
                return Episodes.join([played, more]) if more else played
            played, bar = Episodes.join([played, more]), bars[1]
        return played

    def _has_rematch(self, counts: Counts) -> bool:
        return self._settings.confirm_episodes > 0 and self.standing.step < counts.steps

    def _wins_rematch(self, best: Weights) -> bool:
        """The highest of many noisy scores is partly luck, and the last model has learned most.

        So an earlier one is kept only if it is clearly ahead on episodes that are new to both.
        """
        self._engine.play_with(self._engine.agent.heads.get_weights())
        last = self._play(self._most, self._most, self._credit / 2)
        self._engine.play_with(best)
        earlier = self._play(self._most, len(last.returns), self._credit) if last else None
        if last is None or earlier is None:
            return True
        leads = earlier.returns - last.returns[: len(earlier.returns)]
        if leads.mean() > CLEAR_LEAD * standard_error(leads):
            return True
        self._crown(last, last)
        return False

    def _crown(self, first: Episodes, played: Episodes) -> None:
        standing, count = self.standing, len(played.returns)
        standing.score, standing.first_round, standing.played = played.mean, first.mean, count
        standing.sure_score = played.mean - 2 * played.standard_error
        if count < self._settings.episodes:
            standing.sure_score = -math.inf

    def _play(self, start: int, count: int, steps: float) -> Episodes | None:
        seeds = self._engine.seeds.selection_episodes(start, count)
        return self.ledger.play(self._engine.selection_player, seeds, steps)

    @property
    def _worth_waiting_for(self) -> float:
        """The steps of a whole first round, or of a smaller one where that would seldom come."""
        seldom = max(self._allowance(self._settings.share) / 6, 2 * self.ledger.room)
        return 0 if self._is_closing else min(self.ledger.cost_of(self._settings.episodes), seldom)

    def _allowance(self, share: float | None) -> float:
        if share is None or self._engine.has_twin:
            return math.inf
        return share * self._engine.counts.steps

    @property
    def _credit(self) -> float:
        """The steps that choosing may still take."""
        part = 1 if self._is_closing else SHARE_BEFORE_THE_END
        return part * self._allowance(self._settings.share) - self.ledger.spent

    @property
    def _most(self) -> int:
        return self._settings.episodes + self._settings.confirm_episodes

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

    def _has_rematch(self, counts: Counts) -> bool:
        return False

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


RULES = {"mean": MeanRule, "thesis": ThesisRule}
