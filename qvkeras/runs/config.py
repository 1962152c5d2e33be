"""A run's fully resolved request, as `config.json` stores it. Never imports TensorFlow."""

from importlib import metadata
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from qvkeras.envs.probe import Obstacle
from qvkeras.envs.source import EnvSource
from qvkeras.envs.spaces import Spaces
from qvkeras.files import slug
from qvkeras.runs.fine_tuning import Origin
from qvkeras.runs.seeds import MAX_SEED
from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.model import NUMERIC, Model, Number, choice
from qvkeras.spec.settings import Settings

FORMAT_VERSION = 1
ENDLESS_EPISODE_CAP = 10_000
LARGE_MLP = 500_000  # weights
ENGINES = ("auto", "compiled", "gymnasium")
DEVICES = ("auto", "cpu", "gpu")

_LIBRARIES = ("qvkeras", "tensorflow", "keras", "gymnasium", "ale-py", "numpy")


class Stage(NamedTuple):
    """An environment on which models are scored."""

    source: EnvSource
    cap: int  # episodes are cut here
    is_limited: bool  # the environment or the user has set that cap


class RunConfig(Model):
    format_version: Literal[1] = FORMAT_VERSION  # type: ignore[assignment]
    agent: AgentSpec
    env: EnvSource
    eval_env: EnvSource | None = None  # where the best model is chosen, if not on `env`
    test_env: EnvSource | None = None  # where the final score is taken, if not there
    init_from: Origin | None = None
    seed: Annotated[int, Field(ge=0, le=MAX_SEED), NUMERIC]
    engine: Annotated[str, choice(*ENGINES)]
    device: Annotated[str, choice(*DEVICES)]
    stop_at: Number | None
    solved_at: Number | None  # the environment's own threshold
    episode_cap: int  # evaluation cuts episodes here
    time_limit: int | None = None
    eval_time_limit: int | None = None
    test_time_limit: int | None = None
    obstacle: Obstacle | None = None  # why the probe turned `single_env` on
    settings: Settings
    spaces: Spaces
    own_trunk: dict[str, Any] | None = None  # a serialized Keras layer
    versions: dict[str, str]
    # Digests of all the code that the run has trained under, oldest first: see `runs.identity`.
    code: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """AGENT-ENV, fit to name a folder."""
        return f"{slug(self.agent.name)}-{slug(self.env.label)}"

    @property
    def envs(self) -> dict[str, EnvSource]:
        """Those that it has, by the name of their field. Training's comes first."""
        named = {"env": self.env, "eval_env": self.eval_env, "test_env": self.test_env}
        return {name: source for name, source in named.items() if source}

    @property
    def sources(self) -> list[EnvSource]:
        return list(self.envs.values())

    @property
    def all_args(self) -> dict[str, Any]:
        """Of every environment and wrapper."""
        return {
            f"{n}.{key}": x for n, env in enumerate(self.sources) for key, x in env.all_args.items()
        }

    @property
    def validation(self) -> Stage:
        if self.eval_env:
            return self._stage(self.eval_env, self.eval_time_limit)
        return self._stage(self.env, self.time_limit)._replace(cap=self.episode_cap)

    @property
    def test(self) -> Stage:
        return (
            self._stage(self.test_env, self.test_time_limit) if self.test_env else self.validation
        )

    def _stage(self, source: EnvSource, limit: int | None) -> Stage:
        is_limited = bool(limit or self.settings.evaluation.max_steps)
        return Stage(source, episode_cap(self.settings, limit), is_limited)

    @property
    def is_large(self) -> bool:
        """Whether arithmetic outweighs overhead, so that more threads or a GPU help."""
        return self.spaces.has_large_images or self.settings.network.hidden_weights >= LARGE_MLP


def episode_cap(settings: Settings, time_limit: int | None) -> int:
    return settings.evaluation.max_steps or time_limit or ENDLESS_EPISODE_CAP


def library_versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _LIBRARIES}
    return {name: library.version for name, library in found.items() if library}
