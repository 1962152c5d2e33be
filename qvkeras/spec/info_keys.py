"""The entries of `log_info`: which number of `info` to log, and how to sum an episode up."""

import re
from collections.abc import Iterable
from typing import NamedTuple

SUCCESS = "is_success"
PREFIX = "info_"
MAX_KEYS = 64

_ENTRY = re.compile(r"(?P<key>.+?)(:(?P<how>sum|mean|max|min))?(?P<rare>\?)?")


class InfoKey(NamedTuple):
    key: str  # dots may lead into nested dicts
    how: str  # last, sum, mean, max or min
    is_rare: bool  # an episode may lack it, so its absence is no sign of a slip

    @classmethod
    def of(cls, entry: str) -> "InfoKey":
        match = _ENTRY.fullmatch(entry)
        if not match or not entry.isprintable() or len(entry) > 100:
            raise ValueError(f"{entry[:60]!r} must be a key of info, such as profit or cost:sum.")
        return cls(match["key"], match["how"] or "last", bool(match["rare"]))

    @property
    def column(self) -> str:
        if self.how == "last":
            return SUCCESS if self.key == SUCCESS else PREFIX + self.key
        return f"{PREFIX}{self.key}_{self.how}"


def distinct(entries: Iterable[str]) -> tuple[str, ...]:
    """The first entry for each column."""
    by_column: dict[str, str] = {}
    for entry in entries:
        by_column.setdefault(InfoKey.of(entry).column, entry)
    return tuple(by_column.values())
