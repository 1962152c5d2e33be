"""Evaluation during training, and the choice of the best model."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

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
    *("standard_error", "best_standard_error"),
)
NEVER = 2**62
SHARE_AT_THE_END = 1 / 3  # of the steps that choosing may take
SHARE_AT_THE_START = 1 / 5  # for the model that fine-tuning starts from
LEAST_FINAL_EPISODES = 10
CLEAR_LEAD, REMATCH_LEAD = 1.5, 0.5  # standard errors
FEW_EPISODES = 5  # fewer say little of their own spread

Score = dict[str, Any]  # as `Episodes.score` gives it


@dataclass
class Standing:
    """What a rule remembers, beside the best weights."""

    score: float = -math.inf
    sure_score: float = -math.inf  # the score less two standard errors
    step: int = 0
    episode: int = 0
    judged_at: int = 0  # the step of the last look
    judged_episodes: int = 0  # and the episodes until then
    played: int = 0  # the episodes behind the score; under the thesis's rule, all so far
    validation: Score | None = None  # of the best model
    start: list[list[Any]] = field(default_factory=list)  # the starting model's `Episodes`
    played_at: int = 0  # the step of the last look that could afford an episode


class MeanRule:
    """The best model has the highest mean return on one fixed sequence of greedy episodes.

    Models may play more or fewer of those. Two are compared on the ones that both have played.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._settings = engine, engine.config.settings.evaluation
        self._info_columns = engine.config.settings.info_columns
        self.standing = Standing()
        self.best: Weights | None = None
        self.start: Weights | None = None  # of a fine-tuning
        self.ledger = Ledger(engine.config.validation.cap, engine.config.validation.is_limited)
        self._is_closing = False

    def next_look(self) -> tuple[int, int]:
        """The totals of steps and of episodes, either of which makes `look` due."""
        every, standing = self._settings.every, self.standing
        if not every:
            return NEVER, NEVER
        if self._settings.unit == "steps":
            return (standing.judged_at // every + 1) * every, NEVER
        return NEVER, (standing.judged_episodes // every + 1) * every

    def first_look(self, counts: Counts, last_episode: Row | None) -> Row:
        """Score the starting model. Its episodes are all that later models can be compared on."""
        assert self.start
        budget, share = self._engine.config.settings, self._share(self._settings.share)
        part = SHARE_AT_THE_START * share
        steps = part * budget.steps if budget.steps else math.inf
        count = min(self._most, part * budget.episodes if budget.episodes else math.inf)
        self._engine.play_with(self.start)
        ledger, seeds = replace(self.ledger), self._seeds(0, max(1, int(count)))
        played = ledger.play(self._engine.selection_player, seeds, steps, least=1)
        assert played
        self.ledger, self.best = ledger, self.start
        self.standing.start = [column.tolist() for column in played]
        self._crown(played)
        return self._row(counts, played)

    def look(self, counts: Counts, last_episode: Row | None) -> Row | None:
        """Evaluate. An interruption leaves the standing and the ledger as they were."""
        if not self._settings.every or counts.steps == self._last_judged:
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
        if self.start and row is None and self.standing.step < counts.steps and self._is_limited:
            self._look(counts, None)  # again, with the steps that were kept back for it
        if self.best is None or self._last_prevails(self.best, counts):
            self.keep_current(counts)
        if self.standing.validation is None and self._engine.config.test_env:
            # Or runs could be compared by their test scores alone.
            self._engine.play_with(self.best or {})
            played = self._play(0, self._settings.episodes, self._credit, least=1)
            assert played
            self.standing.validation = played.score(self._info_columns)
        return row

    def score_best_again(self) -> None:
        """A score from before the environment changed could shut out every later model."""
        if self.best is None:
            return
        before = self._best_returns
        played = self._play_again(self.best, self.standing.played or self._most)
        self._crown(played)
        if self.start and not np.array_equal(before, played.returns):
            start = self._play_again(self.start, self._most)
            self.standing.start = [column.tolist() for column in start]
            if start.first(len(played.returns)).mean > played.mean:
                self.best, self.standing.step, self.standing.episode = self.start, 0, 0
                self._crown(start)

    def start_score(self) -> Score | None:
        """The starting model's, on the episodes of the best model's validation score."""
        start = self._start_episodes
        return start and start.first(self.standing.played).score(self._info_columns)

    def final_score(self) -> Score:
        """On the test environment, and on seeds that played no part in any choice."""
        config, share = self._engine.config, self._settings.final_share
        if not config.test_env:
            share = self._share(share)
        steps = math.inf if share is None else share * self._engine.counts.steps
        ledger = Ledger(config.test.cap, config.test.is_limited, longest=self.ledger.longest)
        player, seeds = self._engine.test_player(), self._settings.final_seeds
        played = ledger.play(player, seeds, steps, LEAST_FINAL_EPISODES)
        assert played
        return played.score(self._info_columns)

    def keep_current(self, counts: Counts) -> None:
        self.best = self._engine.agent.heads.get_weights()
        self.standing.step, self.standing.episode = counts.steps, counts.episodes

    def _look(self, counts: Counts, just_ended: Row | None) -> Row | None:
        if not counts.updates or self._credit < self._worth_waiting_for:
            return None
        self._engine.play_with(self._engine.agent.heads.get_weights())
        steps = self._half_of_the_credit if self._is_closing else self._credit  # more may follow
        least = int(self._is_closing and self.start is not None)  # or its training was for nothing
        if not (first := self._play(0, min(self._settings.episodes, self._most), steps, least)):
            return None
        played = self._confirmed(first)
        if self._beats_the_best(played.returns):
            self.keep_current(counts)
            self._crown(played)
        self.standing.played_at = counts.steps
        return self._row(counts, first)

    def _confirmed(self, played: Episodes) -> Episodes:
        """Double the episodes until all are played, the model is behind, or the steps run out."""
        while (count := len(played.returns)) < self._most and not self._is_behind(played.returns):
            wanted = min(count, self._most - count)
            # What is left must serve the later models too, or a rematch.
            is_last_use = self._is_closing and self.start is not None
            more = self._play(count, wanted, self._credit if is_last_use else self._credit / 2)
            played = Episodes.join([played, more]) if more else played
            if len(played.returns) < count + wanted:
                break
        return played

    def _is_behind(self, returns: np.ndarray) -> bool:
        best = self._best_returns
        if len(returns) >= len(best):
            return not self._beats_the_best(returns)
        # The best model may have been lucky in its first episodes. That must not shut others out.
        bar = min(best[: len(returns)].mean(), best.mean())
        return returns.mean() + standard_error(returns) < bar

    def _beats_the_best(self, returns: np.ndarray) -> bool:
        """A tie goes to the later model. One that has played fewer episodes needs a clear lead."""
        best, start = self._best_returns, self._start_episodes
        if start and returns.mean() < start.first(len(returns)).mean:
            return False
        if not len(best):
            return True
        if len(returns) >= len(best):
            shared = returns[: len(best)].mean()
            # Where both reach a task's highest return, further episodes may show a flaw.
            return (shared if shared != best.mean() else returns.mean()) >= best.mean()
        leads = returns - best[: len(returns)]
        noise = standard_error(leads)
        if len(leads) < FEW_EPISODES:
            noise = max(noise, best.std() / math.sqrt(len(leads)))
        return leads.mean() > CLEAR_LEAD * noise

    def _last_prevails(self, best: Weights, counts: Counts) -> bool:
        """The highest of many noisy scores is partly luck, and the last model has learned most.

        So an earlier one is kept only if it is still ahead on episodes that are new to both.
        A fine-tuning has no such rematch, as its result must match the start on the old ones.
        """
        if self.start or self.standing.step == counts.steps:
            return False
        if self.standing.played_at < counts.steps:  # one overlong episode has used up the steps
            self.standing.validation = None
            return True
        if not self._settings.confirm_episodes:
            return False
        self._engine.play_with(self._engine.agent.heads.get_weights())
        last = self._play(self._most, self._most, self._credit / 2)
        self._engine.play_with(best)
        earlier = self._play(self._most, len(last.returns), self._credit) if last else None
        if last is None or earlier is None:
            return False
        leads = earlier.returns - last.returns[: len(earlier.returns)]
        # With few episodes, the rematch cannot overturn the comparison that came before it.
        margin = REMATCH_LEAD * standard_error(leads) if len(leads) >= FEW_EPISODES else 0
        if leads.mean() > margin:
            return False
        self._crown(last)
        return True

    def _crown(self, played: Episodes) -> None:
        standing, count = self.standing, len(played.returns)
        standing.score, standing.played = played.mean, count
        standing.validation = played.score(self._info_columns)
        standing.sure_score = played.mean - 2 * played.standard_error
        if count < self._settings.episodes:
            standing.sure_score = -math.inf

    def _play(self, start: int, count: int, steps: float, least: int = 0) -> Episodes | None:
        player = self._engine.selection_player
        return self.ledger.play(player, self._seeds(start, count), steps, least)

    def _play_again(self, weights: Weights, count: int) -> Episodes:
        """Outside the ledger, which must stay that of an unbroken run."""
        self._engine.play_with(weights)
        return self._engine.selection_player.play(self._seeds(0, count))

    def _seeds(self, start: int, count: int) -> list[int]:
        return self._engine.seeds.selection_episodes(start, count)

    @property
    def _best_returns(self) -> np.ndarray:
        validation = self.standing.validation
        return np.array(validation["returns"] if validation else [])

    @property
    def _start_episodes(self) -> Episodes | None:
        return Episodes._make(map(np.array, self.standing.start)) if self.standing.start else None

    @property
    def _last_judged(self) -> int:
        """A look that was put off for want of steps is made up for at the end."""
        return self.standing.played_at if self._is_closing else self.standing.judged_at

    @property
    def _worth_waiting_for(self) -> float:
        """The steps of a whole first round, or of a smaller one where that would seldom come."""
        if self._is_closing:
            return -math.inf
        seldom = max(self._allowance / 6, self.ledger.room)
        return min(self.ledger.cost_of(self._settings.episodes), seldom)

    def _share(self, share: float | None) -> float:
        return math.inf if share is None or self._engine.has_twin else share

    @property
    def _is_limited(self) -> bool:
        return math.isfinite(self._share(self._settings.share))

    @property
    def _allowance(self) -> float:
        share = self._share(self._settings.share)
        return share * self._engine.counts.steps if self._is_limited else math.inf

    @property
    def _credit(self) -> float:
        """The steps that choosing may still take. Some are kept back for the last model."""
        if not self._is_limited:
            return math.inf
        allowance = self._allowance
        kept = 0 if self._is_closing else max(SHARE_AT_THE_END * allowance, self.ledger.room)
        return allowance - kept - self.ledger.spent

    @property
    def _half_of_the_credit(self) -> float:
        return max(self._credit / 2, min(self._credit, self.ledger.room))

    @property
    def _most(self) -> int:
        if self.standing.start:
            return len(self.standing.start[0])
        return self._settings.episodes + self._settings.confirm_episodes

    def _row(self, counts: Counts, played: Episodes) -> Row:
        values = (played.predicted_q, played.predicted_v, played.obtained)
        gap = played.predicted_v - played.predicted_q
        means = [None if np.isnan(mean := float(x.mean())) else mean for x in (*values, gap)]
        score, best = played.score(self._info_columns), self.standing.validation or {}
        scores = [played.mean, score["std_return"], len(played.cut), score["cut_episodes"]]
        errors = [score["standard_error"], best.get("standard_error")]
        cells = [*counts[:2], *scores, self.standing.score, *means, *errors]
        info = {
            name: score.get("info", {}).get(name, {}).get("mean") for name in self._info_columns
        }
        return dict(zip(COLUMNS, cells, strict=True)) | info
