"""The numbers that sum up one run."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from qvkeras.errors import InputError, suggest
from qvkeras.spec.info_keys import PREFIX, SUCCESS
from qvkeras.spec.model import fold

Columns = Mapping[str, np.ndarray]


class Logs(NamedTuple):
    """What a finished run left. In `episodes`, `loss` is that of the head that acts."""

    summary: Mapping[str, Any]
    episodes: Columns
    evaluations: Columns
    solved_at: float | None

    def in_validation(self) -> "Logs":
        """With the validation score in place of the test score, for whatever makes a choice.

        A run without one had no test environment either, so its final score is of validation's.
        """
        best = self.summary.get("validation") or self.summary["best"]
        return self._replace(summary={**self.summary, "best": best})


class Metric(NamedTuple):
    title: str
    meaning: str
    of: Callable[[Logs], float]  # NaN where a run has no such number
    spread_title: str = "SD"
    lower_is_better: bool = False


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else np.nan


def _training_total(logs: Logs) -> float:
    return logs.summary["train_return_total"] if logs.episodes["return"].size else np.nan


def _evaluation_total(logs: Logs) -> float:
    returns = logs.evaluations["mean_return"]
    return float(returns.sum()) if returns.size else np.nan


def _solved(logs: Logs) -> float:
    if logs.solved_at is None:
        return np.nan
    return float(logs.summary["best"]["mean_return"] >= logs.solved_at)


METRICS = {
    "final_score": Metric(
        "Final score",
        "the kept model's test score, which is its mean return over fresh greedy episodes of the "
        "test environment",
        lambda logs: logs.summary["best"]["mean_return"],
    ),
    "validation_score": Metric(
        "Validation score",
        "the kept model's mean return over the episodes that chose it, which flatters it",
        lambda logs: (logs.summary.get("validation") or {}).get("mean_return", np.nan),
    ),
    "mu": Metric(
        "μ",
        "the sum of a run's training returns, where all runs had one budget",
        _training_total,
        spread_title="σ",
    ),
    "mu_prime": Metric(
        "μ′",
        "the sum of a run's evaluation means, where all runs had equally many",
        _evaluation_total,
        spread_title="σ′",
    ),
    "reward": Metric(
        "Reward",
        "the mean return of a run's training episodes",
        lambda logs: _mean(logs.episodes["return"]),
    ),
    "loss": Metric(
        "Loss",
        "the acting head's loss, averaged within and then over episodes",
        lambda logs: _mean(logs.episodes["loss"]),
        lower_is_better=True,
    ),
    "mean_q": Metric(
        "Mean Q",
        "the batch mean of max Q, averaged within and then over episodes",
        lambda logs: _mean(logs.episodes["mean_q"]),
    ),
    "solved": Metric(
        "Solved",
        "1 if the final score reaches the environment's threshold, and 0 if not or on failure",
        _solved,
    ),
    "steps": Metric(
        "Steps",
        "the steps that a run trained for, or the budget if it failed or missed its target",
        lambda logs: logs.summary["steps"],
        lower_is_better=True,
    ),
}


SCORES = ("final_score", "validation_score")


def is_users_own(name: str) -> bool:
    return name == SUCCESS or (name.startswith(PREFIX) and name.isprintable())


def metric_of(name: str) -> Metric:
    if name in METRICS:
        return METRICS[name]
    return Metric(
        name,
        "the mean of this number of the environment's info over the test episodes",
        lambda logs: logs.summary["best"].get("info", {}).get(name, {}).get("mean", np.nan),
    )


def metric_named(name: str) -> str:
    if is_users_own(name):
        return name
    if fold(name) not in METRICS:
        raise InputError(
            f"There is no metric {name!r}. {suggest(name, [*METRICS, SUCCESS])} "
            f"A number that is logged from info is called {PREFIX}KEY."
        )
    return fold(name)


def default_metrics(budget_unit: str, stops_early: bool, evaluated_alike: bool) -> tuple[str, ...]:
    """Totals compare like with like only when every run plays the same number of episodes."""
    if stops_early:
        return "steps", "final_score"
    if budget_unit == "episodes":
        return ("final_score", "mu", "mu_prime") if evaluated_alike else ("final_score", "mu")
    return "final_score", "reward"
