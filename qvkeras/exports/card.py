"""What an export says about itself: where it came from, what it takes, and its files' checksums."""

import hashlib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from qvkeras.errors import InputError
from qvkeras.exports.formats import Format, format_named
from qvkeras.files import write_json
from qvkeras.runs.config import FORMAT_VERSION, RunConfig
from qvkeras.runs.folder import MAX_CONFIG_BYTES, check_format_version
from qvkeras.spec.documents import read_document
from qvkeras.spec.model import validate

CARD_FILE = Path("assets.extra", "qvkeras.json")  # TensorFlow leaves this folder to its users
RUN = "run"  # the format of a policy that is read straight from a run folder


class Card(RunConfig):
    """The run's config, and what was exported of it."""

    format: str
    weights: Literal["best", "last"]
    score: dict[str, Any] | None  # the run's final score, which only its best weights have
    sha256: dict[str, str] = Field({})  # of each of the model's files

    @classmethod
    def of(cls, config: RunConfig, **fields: Any) -> "Card":
        return cls(**dict(config) | fields)

    @classmethod
    def read(cls, export: Path) -> "Card":
        path = export / CARD_FILE
        document = read_document(path, max_bytes=MAX_CONFIG_BYTES)
        check_format_version(document, path, FORMAT_VERSION)
        return validate(cls, document, str(path))

    @property
    def stored_as(self) -> Format:
        return format_named(self.format)

    @property
    def needs_tensorflow(self) -> bool:
        return self.format == RUN or self.stored_as.extra is None

    def write(self, export: Path) -> None:
        """After the model's own files."""
        # An export travels, so it names no folder of the machine that made it.
        env = self.env.model_copy(update={"folder": None})
        card = self.model_copy(update={"env": env, "sha256": _checksums(export)})
        (export / CARD_FILE).parent.mkdir(exist_ok=True)
        write_json(export / CARD_FILE, card.model_dump(mode="json"))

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
