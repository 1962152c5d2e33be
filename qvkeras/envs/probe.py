"""Finding out whether copies of an environment can be played side by side.

They can if they open, if a seed and the same actions give the same episode, and if that holds
while another copy moves.
"""

import logging
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from qvkeras.envs.boundary import EnvFault
from qvkeras.envs.copies import LocalCopies
from qvkeras.envs.global_random import may_draw
from qvkeras.envs.meter import Meter
from qvkeras.envs.source import EnvSource
from qvkeras.envs.spaces import MASK, Spaces
from qvkeras.spec.settings import Settings

STEPS = 24  # in each of four plays
FIRST_SEED = 3 * 2**29  # beyond the seeds of training and of every score

Obstacle = Literal["unrepeatable", "limited", "entangled", "faulty"]
_CAUSES: dict[Obstacle, str] = {
    "unrepeatable": (
        "does not repeat itself from a seed, so neither will this run or its scores. To mend that, "
        "draw from self.np_random and let reset clear all state"
    ),
    "limited": "cannot have that many copies open at once",
    "entangled": "has copies that differ, or that disturb each other",
    "faulty": "failed under random actions",
}

log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    obstacle: Obstacle | None = None  # why only one copy may be open
    uses_global_random: bool = False
    fault: str = ""  # what went wrong under random actions


def explain(obstacle: Obstacle, env_id: str) -> str:
    return f"{env_id} {_CAUSES[obstacle]}. One copy of it does all the work, in turn."


def probe(source: EnvSource, spaces: Spaces, settings: Settings, count: int) -> Verdict:
    """For `count` copies, at least two. Under `single_env` it touches nothing."""
    if source.is_stock:
        return Verdict()
    if settings.single_env:
        return Verdict(uses_global_random=True)  # unknown, and harmless to assume
    log.info(
        "Probing %s with %d random steps on two copies. --set single_env=true skips this.",
        *(source.id, 4 * STEPS),
    )
    contained = source.model_copy(update={"uses_global_random": True})
    with closing(LocalCopies(contained.make, spaces, settings, count)) as copies:
        copies.open(1)
        try:
            obstacle, fault = _find_obstacle(copies, Meter("Probe")), ""
        except EnvFault as error:  # training will meet the fault too, and name its step
            obstacle, fault = "faulty", str(error)
        env = copies.envs[0].env
        return Verdict(obstacle, env.get_wrapper_attr("has_drawn") or may_draw(env), fault)


def _find_obstacle(copies: LocalCopies, meter: Meter) -> Obstacle | None:
    play = partial(_play, copies, meter)
    expected = list(play(0, FIRST_SEED))
    if list(play(0, FIRST_SEED)) != expected:
        return "unrepeatable"
    if copies.open(copies.width, least=1) < copies.width:
        return "limited"
    if copies.envs[0].env.unwrapped is copies.envs[1].env.unwrapped:
        return "entangled"
    try:
        in_turns = zip(play(1, FIRST_SEED), play(0, FIRST_SEED + STEPS), strict=True)
        return None if [own for own, _ in in_turns] == expected else "entangled"
    except EnvFault:
        return "entangled"


def _play(copies: LocalCopies, meter: Meter, copy: int, seed: int) -> Iterator[Any]:
    """All that each random step shows. One episode is cut, so that `reset` must clear its state."""
    random, ended = np.random.default_rng(seed), True
    for step in range(STEPS):
        started = {}
        if ended or step == STEPS // 2:
            copies.reset([(copy, seed + step)])
            started = copies.leaves([copy])
        shown = started or copies.leaves([copy])
        action = copies.spaces.random_action(random, shown[MASK][0] if MASK in shown else None)
        [result] = copies.step([(copy, action)])
        ended = result.ended
        meter.count(1, ended)
        seen = [x.tobytes() for x in (*started.values(), *copies.leaves([copy]).values())]
        yield result._replace(numbers=()), seen  # those may be timings
