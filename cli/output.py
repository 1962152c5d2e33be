"""Printing. Results go to stdout and everything else to stderr. Users' text stays text."""

import codecs
import io
import json
import logging
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.console import Console


_SPELLED_OUT = {
    **{"±": "+/-", "−": "-", "×": "x", "←": "<-", "→": "->", "≤": "<=", "≥": ">=", "…": "..."},
    **{"γ": "gamma", "α": "alpha", "σ": "sigma", "μ": "mu", "π": "pi", "Σ": "sum", "ε": "epsilon"},
    **{"′": "'", "⁻": "^-", "·": "*"},
}


def write_in_any_encoding() -> None:
    """Have stdout and stderr spell out what their encoding lacks, where they would raise."""
    codecs.register_error("qvkeras.spell_out", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="qvkeras.spell_out")


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    lacking = error.object[error.start : error.end]
    return "".join(_SPELLED_OUT.get(c, ascii(c)[1:-1]) for c in lacking), error.end


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup, and wraps only for a terminal."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def visible(text: object) -> str:
    """Text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def complain(message: str) -> None:
    click.echo(visible(message), err=True)


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


def print_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        click.echo(f"{click.style(name.ljust(width), bold=True)}  {visible(value)}")


def describe_mean(mean: float, standard_error: float | None) -> str:
    error = "" if standard_error is None else f" ± {_number(float(f'{standard_error:.3g}'))}"
    return _number(mean) + error


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"


def describe_score(score: Mapping[str, Any]) -> str:
    count = len(score["returns"])
    if count == 1:
        text = f"{_number(score['mean_return'])} in 1 episode"
    else:
        error = score["std_return"] / math.sqrt(count - 1)  # older scores hold only this
        text = (
            f"{describe_mean(score['mean_return'], error)} (standard error) over {count} episodes"
        )
    if cut := score["cut_episodes"]:
        text += f" ({cut} did not end, and were cut at the step cap)"
    return text


def describe_info(score: Mapping[str, Any]) -> dict[str, str]:
    """A field for each of the user's own numbers."""
    return {
        f"  {name}": describe_mean(own["mean"], own["standard_error"])
        + ("" if own["episodes"] == len(score["returns"]) else f" in {own['episodes']} of them")
        for name, own in score.get("info", {}).items()
    }


class _Complaints(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(self.format(record))


@contextmanager
def logging_to_stderr(name: str, level: int) -> Iterator[None]:
    logger, handler = logging.getLogger(name), _Complaints()
    before = logger.propagate, logger.level
    logger.propagate = False  # TensorFlow may give the root logger a handler too
    logger.setLevel(level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = before[0]
        logger.setLevel(before[1])


@contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """Send what an environment or a library prints to stderr, where it cannot spoil `--json`."""
    with redirect_stdout(sys.stderr):
        yield
