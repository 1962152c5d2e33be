"""Taking what is private out of a text that is to be shared, such as an error's."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from qvkeras.privacy import private_keys

HIDDEN = "[hidden]"
_START = r"(?:~?/(?=[\w.])|[A-Za-z]:[\\/]|\\\\|\w+://)"
# In quotes, a path may hold any space. Outside them, only one before a further separator.
_PATH = re.compile(
    rf"""(?<=['"]){_START}[^'"\n]*(?=['"])"""
    rf"""|(?<![\w.\]/-]){_START}(?:[^\s'"]| (?=[\w-]+[\\/]))*[^\s'".,:;)]"""
)
_SHORT = 4  # a shorter text would match inside harmless words


def without_paths(text: str) -> str:
    """Absolute paths and URLs go."""
    return _PATH.sub(HIDDEN, text)


def redacted(text: str, env_args: Mapping[str, Any]) -> str:
    """Also without private arguments, or the parts of them that errors quote, such as a host."""
    values = [value for key in private_keys(env_args) for value in _texts(env_args[key])]
    wholes = {form for value in values for form in _forms(value) if form.strip()}
    words = {word for whole in wholes for word in re.split(r"[\s/\\:@?&=;,]+", whole)}
    parts = {part for word in words for part in (word, Path(word).stem) if len(part) >= _SHORT}
    patterns = [
        re.escape(secret)
        if secret in wholes and len(secret) >= _SHORT
        else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
        for secret in sorted(wholes | parts, key=len, reverse=True)
    ]
    # One pass, so that neither kind leaves a remnant that the other no longer knows.
    longest_first = [*(p for p in patterns if " " in p), _PATH.pattern, *patterns]
    return re.sub("|".join(longest_first), HIDDEN, text, flags=re.IGNORECASE)


def shared_path(path: Path, given: Path) -> str:
    """A path inside the folder `given`, without what lies above that on this machine."""
    if given.is_absolute() or ".." in given.parts:
        return Path(given.resolve().name, path.relative_to(given)).as_posix()
    return path.as_posix()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _forms(value: str) -> set[str]:
    encoded = value.encode(errors="replace")
    escaped = {repr(value)[1:-1], repr(encoded)[2:-1], json.dumps(value)[1:-1]}
    twice = {repr(form)[1:-1] for form in escaped}  # the repr of an error that quotes it
    return {value, quote(encoded, safe=""), unquote(value), *escaped, *twice}
