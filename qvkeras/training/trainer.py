"""The run loop: train, pause to evaluate, and report both as events."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qvkeras.errors import RunFailed
from qvkeras.networks.weights import Weights
from qvkeras.training.engine import Engine
from qvkeras.training.events import Evaluated, Event, Progress, Row
from qvkeras.training.selection import NEVER, RULES


@dataclass
class Totals:
    train_seconds: float = 0.0
    compile_seconds: float = 0.0
    evaluation_seconds: float = 0.0
    train_return_total: float = 0.0
    last_episode: Row | None = None


class Trainer:
    """Between any two events, its state and the engine's can be checkpointed."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.config = engine, engine.config
        self.rule = RULES[self.config.settings.evaluation.rule](engine)
        self.totals = Totals()

    @property
    def reached_target(self) -> bool:
        target = self.config.stop_at
        return target is not None and self.rule.standing.sure_score >= target

    def train(self) -> Iterator[Event]:
        """Run until the budget is spent or the target is reached."""
        step_budget = self.config.settings.steps or NEVER
        episode_budget = self.config.settings.episodes or NEVER
        while True:
            yield from self._evaluate(closing=False)
            counts = self.engine.counts
            spent = counts.steps >= step_budget or counts.episodes >= episode_budget
            if spent or self.reached_target:
                return
            steps, episodes = self.rule.next_look(counts)
            yield self._advance(min(steps, step_budget), min(episodes, episode_budget))

    def close(self) -> Iterator[Event]:
        """Give the last model its chance. Checkpoint before this: a longer run would not do it."""
        counts = self.engine.counts
        if not counts.updates:
            raise RunFailed(
                f"Training ended at step {counts.steps:,}, before its first update. "
                "Raise the budget, or lower warmup_steps."
            )
        yield from self._evaluate(closing=True)
        if self.rule.best is None:
            self.rule.keep_current(counts)

    def score(self, weights: Weights) -> dict[str, Any]:
        """The final score: the real environment, on seeds that played no part in any choice."""
        self.engine.play_with(weights)
        seeds = self.config.settings.evaluation.final_seeds
        return self.engine.real_player.play(seeds).score()

    def _advance(self, step_limit: int, episode_limit: int) -> Progress:
        before, compiled_before = self.engine.counts, self.engine.compile_seconds
        started = time.perf_counter()
        finite = self.engine.advance(step_limit, episode_limit)
        counts = self.engine.counts
        if not finite:
            raise RunFailed(
                f"Training diverged at step {counts.steps:,}: a reward, observation or loss is "
                "not finite. Check the environment, or lower optimizer.learning_rate."
            )
        finished = self.engine.agent.tally.rows(before.episodes, counts.episodes)
        for row in finished:
            self.totals.train_return_total += row["return"]
            self.totals.last_episode = row
        compiling = self.engine.compile_seconds - compiled_before
        self.totals.compile_seconds += compiling
        self.totals.train_seconds += time.perf_counter() - started - compiling
        return Progress(counts.steps, counts.episodes, finished)

    def _evaluate(self, closing: bool) -> Iterator[Event]:
        started = time.perf_counter()
        row = self.rule.look(self.engine.counts, self.totals.last_episode, closing)
        self.totals.evaluation_seconds += time.perf_counter() - started
        if row is not None:
            yield Evaluated(row)
