"""What an export says about itself: where it came from, and what it takes."""

from pathlib import Path
from typing import Any, Literal

from qvkeras.envs.source import EnvSource
from qvkeras.envs.spaces import Spaces
from qvkeras.files import write_json
from qvkeras.spec.agent import AgentSpec
from qvkeras.spec.documents import read_document
from qvkeras.spec.model import Model, validate
from qvkeras.spec.settings import Settings
from qvkeras.training.config import RunConfig
from qvkeras.training.folder import MAX_CONFIG_BYTES, check_format_version

FORMAT_VERSION = 1
CARD_FILE = Path("assets.extra", "qvkeras.json")  # TensorFlow leaves this folder to its users


class Card(Model):
    format_version: Literal[1] = FORMAT_VERSION  # type: ignore[assignment]
    format: str
    agent: AgentSpec
    env: EnvSource
    seed: int
    weights: Literal["best", "last"]
    score: dict[str, Any] | None  # the run's final score, which only its best weights have
    episode_cap: int
    settings: Settings
    spaces: Spaces
    versions: dict[str, str]

    @classmethod
    def of(cls, config: RunConfig, **fields: Any) -> "Card":
        shared = {name: value for name, value in config if name in cls.model_fields}
        # An export travels, so it names no folder of the machine that made it.
        env = config.env.model_copy(update={"folder": None})
        return cls(**shared | {"format_version": FORMAT_VERSION, "env": env} | fields)

    @classmethod
    def read(cls, export: Path) -> "Card":
        path = export / CARD_FILE
        document = read_document(path, max_bytes=MAX_CONFIG_BYTES)
        check_format_version(document, path, FORMAT_VERSION)
        return validate(cls, document, str(path))

    def write(self, export: Path) -> None:
        (export / CARD_FILE).parent.mkdir(exist_ok=True)
        write_json(export / CARD_FILE, self.model_dump(mode="json"))
