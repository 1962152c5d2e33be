"""Reading the JSON that users write, within limits."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qvkeras.errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16

Document = dict[str, Any]


def read_document(path: Path, *, max_bytes: int = MAX_BYTES) -> Document:
    """The JSON object in a file, in any Unicode encoding."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    if len(content) > max_bytes:
        raise InputError(f"{path}: is larger than the limit of {max_bytes // 1024} KB.")
    try:
        document = json.loads(content, object_pairs_hook=refuse_repeats)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}: line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}. "
            "JSON takes straight double quotes, and no comments or trailing commas."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not Unicode text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise _too_deep(str(path)) from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    if not isinstance(document, dict):
        raise InputError(f"{path}: must hold one JSON object, in curly braces.")
    return document


def check_depth(value: Any, source: str, depth: int = 1) -> None:
    if isinstance(value, dict | list | tuple):
        if depth > MAX_DEPTH:
            raise _too_deep(source)
        for child in value.values() if isinstance(value, dict) else value:
            check_depth(child, source, depth + 1)


def parse_assignments(assignments: Iterable[str], option: str) -> Document:
    """`KEY=VALUE` words as a dict. A value is JSON where it can be, and text otherwise."""
    parsed = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise InputError(f"{option} {assignment}: write it as KEY=VALUE.")
        try:
            parsed[key] = (
                None if text == "None" else json.loads(_LITERALS.get(text.casefold(), text))
            )
        except RecursionError as error:
            raise _too_deep(f"{option} {key}") from error
        except ValueError:
            parsed[key] = text
    check_depth(parsed, option)
    return parsed


_LITERALS = {"true": "true", "false": "false", "null": "null"}


def refuse_repeats(pairs: list[tuple[str, Any]]) -> Document:
    document = dict(pairs)
    if len(document) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object. Keep one.")
    return document


def _too_deep(source: str) -> InputError:
    return InputError(f"{source}: is nested deeper than the limit of {MAX_DEPTH} levels.")
