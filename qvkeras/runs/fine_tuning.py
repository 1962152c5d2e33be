"""What a run takes over from the model that it starts from, beside the weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from qvkeras.envs.spaces import Spaces
from qvkeras.errors import InputError
from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.layering import Layer, flat_values
from qvkeras.spec.model import Model
from qvkeras.spec.schedule import Schedule
from qvkeras.spec.settings import Settings

MOST_EPSILON = 0.1
WARMUP_STEPS = 1000  # a few transitions, learned over and over, would undo what the model knows
# Other values would give the weights another meaning, or the export other inputs.
_FIXED = {"network", "scale_values", "history"}
_MAY_CHANGE = {"network.noisy", "network.initializer", "network.precision"}
_READING = {"ignore_observation", "action_mask", "mask_layout"}


class Origin(Model):
    """Where a run's first weights lie."""

    path: str
    digest: str


class Start(NamedTuple):
    """A run or an export to start from."""

    origin: Origin
    agent: AgentSpec
    settings: Settings
    spaces: Spaces
    own_trunk: dict[str, Any] | None

    def layer(self, has_own_preset: bool) -> Layer:
        taken = _FIXED | _READING | (set() if has_own_preset else {"gamma"})
        left = {"network": {"noisy", "precision"}}
        return Layer("init_from", self.settings.model_dump(include=taken, exclude=left))

    def check_fits(self, agent: AgentSpec, settings: Settings) -> None:
        if _acting_head(agent) != _acting_head(self.agent):
            raise InputError(
                f"The model to start from is a {self.agent.name}, whose acting head is of another "
                f"kind than that of {agent.name}. Leave the agent out, to use the same."
            )
        theirs, ours = (
            flat_values(x.model_dump(include=_FIXED)) for x in (self.settings, settings)
        )
        for key, value in theirs.items():
            if ours[key] != value and key not in _MAY_CHANGE:
                raise InputError(
                    f"{key} is {value} in the model to start from, and its weights depend on "
                    "that. Leave the setting out."
                )
        if not settings.evaluation.every or settings.evaluation.rule != "mean":
            raise InputError(
                "Fine-tuning compares each model with the one that it started from. "
                "Set evaluation.every above 0, and evaluation.rule to mean."
            )


def gentle(settings: Settings, given: Mapping[str, Any]) -> Settings:
    """Explore little, and gather experience before learning, unless the user has said otherwise."""
    exploration, keys = settings.exploration, flat_values(given).keys()
    name = "temperature" if exploration.type == "boltzmann" else "epsilon"
    if not keys & {f"exploration.{name}", f"exploration.{name}.start"}:
        level = exploration.level
        if isinstance(level, Schedule):
            most = MOST_EPSILON if name == "epsilon" else level.end
            level = level.model_copy(update={"start": min(level.start, max(most, level.end))})
        elif name == "epsilon":
            level = min(level, MOST_EPSILON)
        exploration = exploration.model_copy(update={name: level})
    warmup = settings.warmup_steps
    if "warmup_steps" not in keys and settings.replay.remembers:
        warmup = max(warmup, min(WARMUP_STEPS, (settings.steps or 0) // 10))
    return settings.model_copy(update={"exploration": exploration, "warmup_steps": warmup})


def _acting_head(agent: AgentSpec) -> Any:
    head = agent.heads[agent.actor]
    aggregation = head.aggregation if head.type == "dueling" else None
    return head.type, aggregation, head.distribution, agent.value_range
