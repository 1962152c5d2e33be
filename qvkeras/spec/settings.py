"""Settings: how an agent is trained.

Tuned values live in the presets. A default here only ever means "this feature is off", so that a
stored run keeps its meaning when a setting is added.
"""

import math
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from qvkeras.spec.info_keys import MAX_KEYS, InfoKey, distinct
from qvkeras.spec.model import (
    AUTO,
    NUMERIC,
    Count,
    Fraction,
    Model,
    Positive,
    Problem,
    as_list,
    choice,
)
from qvkeras.spec.network import Network
from qvkeras.spec.schedule import Schedule, Scheduled, Unit, check_fraction, extremes

MAX_COPIES = 1024
MAX_RETURN_STEPS = 256


def _as_words(value: Any) -> Any:
    """Take `mission`, `a,b` and a Tuple's `2` as people type them."""
    words = as_list(value)
    return [str(word).strip() for word in words] if isinstance(words, list | tuple) else words


Words = Annotated[tuple[str, ...], Field(max_length=MAX_KEYS), BeforeValidator(_as_words)]


class Optimizer(Model):
    """Any Keras optimizer. Further keys go to its constructor."""

    model_config = ConfigDict(extra="allow")

    name: str
    learning_rate: Scheduled

    @model_validator(mode="after")
    def _check_rate(self) -> Self:
        low, high = extremes(self.learning_rate)
        if low < 0 or high <= 0:
            raise Problem(("learning_rate",), f"must be above 0, not {low}.")
        return self


class Replay(Model):
    type: Annotated[str, choice("uniform", "prioritized", "rollout", "none")] = "uniform"
    capacity: Positive = Field(description="In transitions.")
    gigabytes: Annotated[float, Field(gt=0), NUMERIC] | None = Field(
        None, description="The capacity is lowered until the observations fit in this."
    )
    alpha: Fraction = Field(0.6, description="Prioritized: 0 samples evenly, 1 by the error.")
    beta: Scheduled = Field(0.5, description="Prioritized: 1 corrects the sampling bias fully.")
    rollout_steps: Annotated[int, Field(ge=1, le=4096), NUMERIC] = Field(
        32, description="Rollout: the steps that each copy takes between two rounds of learning."
    )
    epochs: Annotated[int, Field(ge=1, le=100), NUMERIC] = Field(
        2, description="Rollout: how often each transition is learned from."
    )

    @property
    def remembers(self) -> bool:
        return self.type in ("uniform", "prioritized")

    @model_validator(mode="after")
    def _check_beta(self) -> Self:
        check_fraction(self.beta, "beta")
        return self


class TargetNetwork(Model):
    tau: Annotated[float, Field(gt=0, le=1), NUMERIC] | None = Field(
        None, description="Soft: the share of the way that a copy moves at each update."
    )
    period: Positive | None = Field(None, description="Hard: environment steps between copies.")

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.tau is None) == (self.period is None):
            raise ValueError("needs either 'tau' or 'period'. Set it to null for no copies.")
        return self


class Exploration(Model):
    type: Annotated[str, choice("epsilon_greedy", "boltzmann")] = "epsilon_greedy"
    epsilon: Scheduled = 0.1
    repeat: Annotated[float, Field(ge=0, lt=1), NUMERIC] = Field(
        0.0, description="The chance that a random action is held for one more step."
    )
    repeat_share: Scheduled = Field(1.0, description="The share of episodes that hold actions.")
    temperature: Scheduled = 1.0
    waits: bool = Field(False, description="Its schedules start when the rewards first differ.")

    @property
    def level(self) -> float | Schedule:
        return self.temperature if self.type == "boltzmann" else self.epsilon

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        check_fraction(self.epsilon, "epsilon")
        check_fraction(self.repeat_share, "repeat_share")
        if extremes(self.temperature)[0] <= 0:
            raise Problem(("temperature",), "must be above 0.")
        return self


Episodes = Annotated[int, Field(ge=1, le=100_000), NUMERIC]


class Evaluation(Model):
    every: Count = Field(description="Units between evaluations. 0: none; the last model is best.")
    unit: Unit = "steps"
    rule: Annotated[str, choice("mean", "thesis")] = "mean"
    episodes: Episodes = Field(description="Greedy episodes in each evaluation.")
    confirm_episodes: Annotated[int, Field(ge=0, le=100_000), NUMERIC] = Field(
        0, description="Further episodes for a model that may be the best so far."
    )
    final_episodes: Episodes = Field(100, description="Fresh episodes for the final score.")
    share: Fraction | None = Field(
        None, description="Choosing a model takes at most this share of training's steps."
    )
    final_share: Fraction | None = Field(
        None, description="The final score takes at most this share of them, or 10 episodes."
    )
    epsilon: Fraction = Field(0.0, description="The share of random actions in evaluation.")
    first_final_seed: Annotated[int, Field(ge=0, le=2**28), NUMERIC] = Field(
        0, description="The final score's episodes are seeded from here up."
    )
    max_steps: Positive | None = Field(
        None, description="Cut episodes here. Default: the time limit, or else 10,000."
    )

    @property
    def final_seeds(self) -> range:
        return range(self.first_final_seed, self.first_final_seed + self.final_episodes)

    @model_validator(mode="after")
    def _check_unit(self) -> Self:
        if self.rule == "thesis" and self.unit != "episodes":
            raise Problem(("unit",), "must be 'episodes' under the thesis rule.")
        return self


CopyCount = Annotated[
    Annotated[int, Field(ge=1, le=MAX_COPIES), NUMERIC, Tag("[count]")]
    | Annotated[str, choice(AUTO), Tag("[word]")],
    Discriminator(lambda value: "[word]" if isinstance(value, str) else "[count]"),
]

_NEEDS_TYPE = {
    ("replay.rollout_steps", "replay.epochs"): ("replay", "rollout"),
    ("replay.alpha", "replay.beta"): ("replay", "prioritized"),
    ("exploration.epsilon", "exploration.repeat"): ("exploration", "epsilon_greedy"),
    ("exploration.temperature",): ("exploration", "boltzmann"),
}


class Settings(Model):
    steps: Positive | None = Field(None, description="The budget, in environment steps.")
    episodes: Positive | None = Field(None, description="The budget, in episodes.")
    gamma: Fraction
    q_weight: Scheduled = Field(description="The w of w_mixed.")
    stable_q_weight: bool = Field(False, description="q_weight is lowered to half of 1 − gamma.")
    batch_size: Annotated[int, Field(ge=1, le=4096), NUMERIC]
    train_every: Annotated[int, Field(ge=1, le=4096), NUMERIC] = Field(1, description="In steps.")
    least_updates: Positive | None = Field(
        None, description="train_every is lowered until the budget holds this many updates."
    )
    warmup_steps: Count = Field(description="The first update waits for this many steps.")
    n_step: Annotated[int, Field(ge=1, le=MAX_RETURN_STEPS), NUMERIC] = Field(
        1, description="The most rewards in a return. Default: 1, or what trace_lambda needs."
    )
    n_step_limit: Scheduled | None = Field(
        None, description="Returns end once they have this many rewards, which may fall over time."
    )
    trace_lambda: Fraction | None = Field(None, description="The λ of the returns.")
    n_step_cut: bool = Field(
        False, description="Off-policy rules end a return before an action that was not greedy."
    )
    loss: Annotated[str, choice("squared", "half_squared", "huber")]
    scale_values: bool = Field(False, description="Learn in units that are fitted to the rewards.")
    truncation: Annotated[str, choice("bootstrap", "terminal")] = "bootstrap"
    clip_rewards: bool = Field(False, description="Learn from rewards clipped to [-1, 1].")
    terminal_on_life_loss: bool = Field(False, description="Atari: learning sees a life as a game.")
    action_mask: bool = Field(True, description="Honour the environment's action_mask.")
    mask_layout: Annotated[str, choice(AUTO, "combinations", "dimensions")] = Field(
        AUTO, description="What the entries of a flat mask for MultiDiscrete actions stand for."
    )
    history: Annotated[int, Field(ge=1, le=256), NUMERIC] = Field(
        1, description="The policy sees this many latest observations."
    )
    ignore_observation: Words = Field((), description="Parts of the observation to leave out.")
    log_info: Annotated[Words, AfterValidator(distinct)] = Field(
        (), description="Numbers of info to log for each episode."
    )
    num_envs: CopyCount = Field(1, description="Copies of the environment that feed the learner.")
    env_timeout_seconds: Annotated[float, Field(gt=0, le=86_400), NUMERIC] = Field(
        60, description="A worker process whose environment is silent for this long has hung."
    )
    single_env: bool = Field(False, description="Never hold two copies of the environment open.")
    checkpoint_seconds: Annotated[float, Field(ge=0), NUMERIC] = 60
    optimizer: Optimizer
    network: Network
    replay: Replay
    target_network: TargetNetwork | None
    exploration: Exploration
    evaluation: Evaluation

    @property
    def copies(self) -> int:
        """`num_envs`, which planning a run settles."""
        return 1 if isinstance(self.num_envs, str) else self.num_envs

    @property
    def info_columns(self) -> list[str]:
        return [InfoKey.of(entry).column for entry in self.log_info]

    @property
    def trace(self) -> float:
        return 1.0 if self.trace_lambda is None else self.trace_lambda

    @property
    def learning_period(self) -> int:
        """The steps from one time of learning to the next."""
        if self.replay.type == "rollout":
            return self.replay.rollout_steps * self.copies
        return self.train_every

    @property
    def online_steps(self) -> int:
        """Without replay, an update waits until its transitions have all their n rewards."""
        return self.train_every + (self.n_step - 1) * self.copies

    @property
    def first_update(self) -> int:
        """The step at which the first update runs."""
        needed = max(self.warmup_steps, 1)
        if self.replay.type == "none":
            needed = max(needed, self.online_steps)
        if self.replay.type == "rollout":  # updates are counted in whole batches
            needed = max(needed, math.ceil(self.batch_size / self.replay.epochs))
        return math.ceil(needed / self.learning_period) * self.learning_period

    def learns_at(self, step: Any) -> Any:
        """Whether learning follows this step, counted from 1. Takes a tensor too."""
        return (step >= self.first_update) & (step % self.learning_period == 0)

    def why_unused(self, key: str) -> str | None:
        """Why a dotted key has no effect, if the type of its group rules it out."""
        for prefixes, (group, needed) in _NEEDS_TYPE.items():
            if key.startswith(prefixes) and getattr(self, group).type != needed:
                return f"{key} has no effect unless {group}.type is {needed}."
        if key in ("train_every", "replay.capacity") and self.replay.type == "rollout":
            return f"{key} has no effect when replay.type is rollout."
        return None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.steps is None) == (self.episodes is None):
            raise Problem(("steps",), "give the budget as either steps or episodes.")
        check_fraction(self.q_weight, "q_weight")
        if self.n_step_limit is not None and extremes(self.n_step_limit)[0] < 1:
            raise Problem(("n_step_limit",), "must stay at 1 or above.")
        if self.replay.remembers and self.replay.capacity < max(self.batch_size, self.n_step):
            raise Problem(("replay", "capacity"), "must be at least batch_size and n_step.")
        if self.replay.remembers and self.replay.capacity < self.n_step * self.copies:
            raise Problem(("replay", "capacity"), "must be at least n_step times num_envs.")
        return self
