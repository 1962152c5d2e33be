"""The one loop: train, pause to evaluate, and report both as events."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from qvkeras.errors import RunFailed
from qvkeras.networks.weights import Weights, flatten_weights, unflatten_weights
from qvkeras.runs.checkpoint import State, group
from qvkeras.training.allowance import Ledger
from qvkeras.training.engine import Engine
from qvkeras.training.events import Evaluated, Event, Notice, Progress, Row
from qvkeras.training.selection import NEVER, MeanRule, Standing
from qvkeras.training.tally import Counts
from qvkeras.training.thesis_rule import ThesisRule

RULES = {"mean": MeanRule, "thesis": ThesisRule}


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

    def begin(self, start: Weights | None = None) -> None:
        """`start` holds the weights of a model to fine-tune."""
        if start:
            self.engine.start_from(start)
            self.rule.start = start
        self.engine.begin()

    def train(self) -> Iterator[Event]:
        """Run until the budget is spent or the target is reached."""
        if self.rule.start and not self.rule.best:
            yield from self._evaluate(self.rule.first_look, "Scoring the starting model")
        step_budget = self.config.settings.steps or NEVER
        episode_budget = self.config.settings.episodes or NEVER
        while True:
            counts, (steps, episodes) = self.engine.counts, self._next_pause()
            if counts.steps >= steps or counts.episodes >= episodes:
                yield from self._evaluate(self.rule.look, "Validation")
            elif (
                counts.steps >= step_budget
                or counts.episodes >= episode_budget
                or self.reached_target
            ):
                return
            else:
                yield self._advance(min(steps, step_budget), min(episodes, episode_budget))
                self._raise_any_failure()

    def close(self) -> Iterator[Event]:
        """Give the last model its chance. Checkpoint before this: a longer run would not do it."""
        self._raise_any_failure()
        counts = self.engine.counts
        if not counts.updates and not self.rule.best:
            raise RunFailed(
                f"Training ended at step {counts.steps:,}, before its first update. "
                "Raise the budget, or lower warmup_steps."
            )
        yield from self._evaluate(self.rule.last_look, "Choosing the best model")

    def score(self, weights: Weights) -> dict[str, Any]:
        """The final score: the test environment, on seeds that played no part in any choice."""
        self.engine.play_with(weights)
        self.engine.real_player.meter.begin("Final score")
        return self.rule.final_score()

    def state(self) -> State:
        """All but the Agent's variables."""
        engine = self.engine
        facts = {
            "counts": engine.counts._asdict(),
            "totals": asdict(self.totals),
            "standing": asdict(self.rule.standing),
            "ledger": asdict(self.rule.ledger),
        }
        groups = {
            "tally": {"open": engine.tally.open},
            "environment": engine.environment_state(),
            "best": flatten_weights(self.rule.best or {}),
            "start": flatten_weights(self.rule.start or {}),
        }
        arrays = {f"{g}/{name}": x for g, members in groups.items() for name, x in members.items()}
        return State(facts, arrays)

    def load(self, state: State) -> None:
        facts, arrays = state
        self.engine.tally.counts = Counts(**facts["counts"])
        self.engine.tally.open = np.array(arrays["tally/open"])
        self.engine.load_environment_state(group(arrays, "environment"))
        self.totals, self.rule.standing = Totals(**facts["totals"]), Standing(**facts["standing"])
        _, cap, is_limited = self.config.validation
        self.rule.ledger = Ledger(**facts["ledger"] | {"cap": cap, "is_limited": is_limited})
        self.rule.start = unflatten_weights(group(arrays, "start")) or None
        self.rule.best = unflatten_weights(group(arrays, "best")) or None

    def pick_up(self) -> Iterator[Notice]:
        """After `load`: see whether the environment is still what it was."""
        before = self.rule.standing.score
        self.engine.real_player.meter.begin("Checking the best model")
        self.rule.score_best_again()
        self.engine.real_player.has_played = False
        if (now := self.rule.standing.score) != before:
            yield Notice(
                f"The best model now scores {now:.5g}, where it scored {before:.5g}: the "
                "environment has changed, or does not repeat. Later models must beat the new score."
            )
        if not self.engine.return_to_open_episodes():
            yield Notice(
                "The environment did not repeat itself from the same seed and actions. Training "
                "goes on from a new episode, so it will differ from an unbroken run."
            )

    def _next_pause(self) -> tuple[int, int]:
        """The totals of steps and of episodes, either of which makes an evaluation due."""
        counts, (steps, episodes) = self.engine.counts, self.rule.next_look()
        length = int(self.engine.tally.lengths[0])
        if self.engine.lends_its_env and length and counts.steps >= steps:
            # Training's episode ends first, or is cut if it seems endless.
            longest = self.config.time_limit or self.config.episode_cap
            return counts.steps - length + longest, counts.episodes + 1
        return steps, episodes

    def _advance(self, step_limit: int, episode_limit: int) -> Progress:
        engine = self.engine
        compiled_before, started = engine.compile_seconds, time.perf_counter()
        finished = engine.advance(step_limit, episode_limit)
        for row in finished:
            self.totals.train_return_total += row["return"]
            self.totals.last_episode = row
            self.rule.ledger.longest = max(self.rule.ledger.longest, row["length"])
        compiling = engine.compile_seconds - compiled_before
        self.totals.compile_seconds += compiling
        self.totals.train_seconds += time.perf_counter() - started - compiling
        return Progress(engine.counts.steps, engine.counts.episodes, finished)

    def _evaluate(
        self, look: Callable[[Counts, Row | None], Row | None], phase: str
    ) -> Iterator[Event]:
        engine, started = self.engine, time.perf_counter()
        engine.real_player.meter.begin(phase)
        row = look(engine.counts, self.totals.last_episode)
        self.totals.evaluation_seconds += time.perf_counter() - started
        if engine.lends_its_env and engine.real_player.has_played:
            engine.real_player.has_played = False
            if engine.tally.lengths[0]:  # an episode that seemed endless
                engine.begin()
            else:  # the one that had just been reset, so that evaluating changes no weights
                engine.return_to_open_episodes()
        if row is not None:
            yield Evaluated(row)

    def _raise_any_failure(self) -> None:
        if self.engine.failure:
            raise self.engine.failure
