"""What an export says about itself: where it came from, what it takes, and its files' checksums."""

import hashlib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from qvkeras.errors import InputError
from qvkeras.exports.formats import Format, format_named
from qvkeras.files import write_json
from qvkeras.privacy import private_keys
from qvkeras.runs.config import RunConfig
from qvkeras.runs.folder import MAX_CONFIG_BYTES
from qvkeras.spec.documents import read_document
from qvkeras.spec.model import validate

CARD_FILE = Path("assets.extra", "qvkeras.json")  # TensorFlow leaves this folder to its users
CARD_FORMAT = 2  # 1 had no guards in the model, and withheld no argument
RUN = "run"  # the format of a policy that is read straight from a run folder


class Card(RunConfig):
    """The run's config, and what was exported of it."""

    format_version: Literal[1, 2] = CARD_FORMAT  # type: ignore[assignment]
    format: str
    weights: Literal["best", "last"]
    score: dict[str, Any] | None  # the run's final score, which only its best weights have
    sha256: dict[str, str] = Field({})  # of each of the model's files
    withheld_env_args: tuple[str, ...] = ()  # the keys of those that could be private
    withheld_args: dict[str, tuple[str, ...]] = Field({})  # likewise: eval_env, test_env, wrapper N

    @classmethod
    def of(cls, config: RunConfig, **fields: Any) -> "Card":
        return cls(**dict(config) | fields | {"format_version": CARD_FORMAT})

    @classmethod
    def read(cls, export: Path) -> "Card":
        path = export / CARD_FILE
        document = read_document(path, max_bytes=MAX_CONFIG_BYTES)
        if (version := document.get("format_version")) not in range(1, CARD_FORMAT + 1):
            raise InputError(
                f"{path} has format_version {version}, and this qvkeras reads up to {CARD_FORMAT}. "
                "If a newer release wrote it, upgrade."
            )
        card = validate(cls, document, str(path))
        # A stranger's card must not pass for a run's, nor put a folder on the import path.
        envs = {name: env.model_copy(update={"folder": None}) for name, env in card.envs.items()}
        return card.model_copy(update={**envs, "format": card.stored_as.name})

    def withheld_of(self, owner: str) -> tuple[str, ...]:
        return self.withheld_env_args if owner == "env" else self.withheld_args.get(owner, ())

    @property
    def stored_as(self) -> Format:
        return format_named(self.format)

    @property
    def needs_tensorflow(self) -> bool:
        return self.format == RUN or self.stored_as.extra is None

    def write(self, export: Path) -> None:
        """After the model's own files."""
        card = self._fit_to_share().model_copy(update={"sha256": _checksums(export)})
        (export / CARD_FILE).parent.mkdir(exist_ok=True)
        write_json(export / CARD_FILE, card.model_dump(mode="json"))

    def _fit_to_share(self) -> "Card":
        withheld: dict[str, tuple[str, ...]] = {}

        def public(owner: str, holder: Any, **changes: Any) -> Any:
            if private := tuple(private_keys(holder.args)):
                withheld[owner] = private
            args = {key: value for key, value in holder.args.items() if key not in private}
            return holder.model_copy(update={"args": args, **changes})

        wrappers = tuple(public(f"wrapper {n}", x) for n, x in enumerate(self.env.wrappers, 1))
        envs = {
            name: public(name, env, folder=None, wrappers=wrappers)
            for name, env in self.envs.items()
        }
        score = self.score
        if score is not None:  # text there, such as an error's, may quote an argument or a path
            texts = private_keys(score)
            score = {key: value for key, value in score.items() if key not in texts}
        # A digest lets a guess at what went into it be tested.
        update = {**envs, "score": score, "code": (), "init_from": None}
        update |= {"withheld_env_args": withheld.pop("env", ()), "withheld_args": withheld}
        return self.model_copy(update=update)

    def check_files(self, export: Path) -> None:
        """A damaged model may well load, and then answer wrongly."""
        found = _checksums(export)
        for name, checksum in self.sha256.items():
            if found.get(name) != checksum:
                fault = "damaged or incomplete" if name in found else "missing"
                raise InputError(f"{export / name} is {fault}. Copy or export the model again.")


def _checksums(export: Path) -> dict[str, str]:
    checksums = {}
    for path in sorted(filter(Path.is_file, export.rglob("*"))):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        checksums[path.relative_to(export).as_posix()] = digest.hexdigest()
    return checksums
