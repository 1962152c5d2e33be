"""Settling which numbers of `info` are logged, and catching a slip in their keys early."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import gymnasium as gym
import numpy as np

from qvkeras.envs.boundary import EnvFault
from qvkeras.envs.copies import LocalCopies
from qvkeras.envs.info_numbers import as_number, look_up
from qvkeras.envs.meter import Meter
from qvkeras.envs.probe import FIRST_SEED
from qvkeras.envs.source import EnvSource
from qvkeras.envs.spaces import MASK, Spaces
from qvkeras.errors import InputError, suggest
from qvkeras.spec.info_keys import SUCCESS, InfoKey
from qvkeras.spec.model import validate
from qvkeras.spec.settings import Settings

MOST_STEPS = 1000


def with_info_keys(
    settings: Settings, entries: Sequence[str], sources: Sequence[EnvSource]
) -> Settings:
    """With these entries too, and with success for any environment that might report it."""
    if isinstance(entries, str):
        entries = [entries]
    success = [] if all(source.is_stock for source in sources) else [f"{SUCCESS}?"]
    wanted = dict(settings) | {"log_info": [*settings.log_info, *entries, *success]}
    return settings.model_copy(update={"log_info": validate(Settings, wanted, "").log_info})


def check_info_keys(source: EnvSource, spaces: Spaces, settings: Settings) -> None:
    """Play at random until each key has shown a number. Refuses if a whole episode lacks one."""
    entries = zip(map(InfoKey.of, settings.log_info), settings.log_info, strict=True)
    missing = {key.key: entry for key, entry in entries if not key.is_rare}
    if not missing or settings.single_env:
        return
    offered = set[str]()
    # Training will meet any fault too, and name its step.
    with suppress(EnvFault), closing(_random_steps(source, spaces, settings)) as steps:
        for info, ended in steps:
            offered |= set(_numeric_keys(info))
            missing = {k: v for k, v in missing.items() if as_number(look_up(info, k)) is None}
            if not missing:
                return
            if ended:
                key, entry = next(iter(missing.items()))
                hint = suggest(key, offered) if offered else "It gave no numbers at all."
                raise InputError(
                    f"In a whole episode, {source.id} gave no number as info[{key!r}]. {hint} "
                    f"If only some episodes have it, write: --log-info {shlex.quote(entry + '?')}"
                )


class _KeepsInfo(gym.Wrapper):
    def step(self, action: Any) -> Any:
        answer = self.env.step(action)
        with suppress(LookupError, TypeError):  # the boundary says what is wrong with it
            self.last_info = answer[4]
        return answer


def _random_steps(source: EnvSource, spaces: Spaces, settings: Settings) -> Any:
    random, meter = np.random.default_rng(0), Meter("Looking for the keys of info")
    with closing(LocalCopies(lambda: _KeepsInfo(source.make()), spaces, settings, 1)) as copies:
        copies.open(1)
        copies.reset([(0, FIRST_SEED)])
        for _ in range(MOST_STEPS):
            mask = copies.leaves([0])[MASK][0] if spaces.masked else None
            [result] = copies.step([(0, spaces.random_action(random, mask))])
            meter.count(1, result.ended)
            yield copies.envs[0].env.get_wrapper_attr("last_info"), result.ended


def _numeric_keys(info: Any, prefix: str = "") -> Iterator[str]:
    for key, value in info.items() if isinstance(info, Mapping) else ():
        if as_number(value) is not None:
            yield f"{prefix}{key}"
        elif not prefix:
            yield from _numeric_keys(value, f"{key}.")
