"""Times training beside the peers, on the same work and the same cores.

    python benchmarks/training.py [CASE_OR_GROUP...] [--rounds N]

The groups are goals (the default), wide and agents. Each peer is installed under benchmarks/.peers
on first use. The contestants take turns, and each figure is the median of the rounds.
"""

import json
import os
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import median
from unittest import mock

import click
from processes import HERE, peer_python, qvkeras, timed
from workloads import AGENTS, GOALS, OWN_PAIRS, WIDE, Case, Work

CONTESTANTS = HERE / "contestants"
SOLVING_SEEDS = range(1, 11)
STEP_CASES = GOALS | WIDE | AGENTS


@cache  # cases with the same work share the peer's rounds
def peer_step(work: Work, round_number: int) -> float:
    script = CONTESTANTS / f"{work.peer}.py"
    finished = timed(peer_python(work.peer), script, json.dumps(work._asdict()), cores=work.cores)
    return float(finished.stdout.split()[-1])


def our_step(case: Case) -> float:
    request = json.dumps(case.work._asdict() | case._asdict())
    finished = timed(sys.executable, CONTESTANTS / "ours.py", request, cores=case.work.cores)
    return float(finished.stdout.split()[-1])


def step_microseconds(name: str, rounds: int) -> tuple[float, float]:
    if name in OWN_PAIRS:
        times = [tuple(map(our_step, OWN_PAIRS[name])) for _ in range(rounds)]
    else:
        case = STEP_CASES[name]
        times = [(peer_step(case.work, number), our_step(case)) for number in range(rounds)]
    theirs, ours = (1e6 * median(column) for column in zip(*times, strict=True))
    return theirs, ours


def solve_seconds(rounds: int) -> tuple[float, float]:
    """Whole processes. The recipe's budget is fixed, so one seed gives its time."""
    theirs = timed(peer_python("sb3"), CONTESTANTS / "rl_zoo.py").seconds
    run = "run --agent dqv_max2 --env MountainCar-v0 --stop-at solved --seed"
    with tempfile.TemporaryDirectory() as folder:
        return theirs, median(qvkeras(f"{run} {seed}", folder).seconds for seed in SOLVING_SEEDS)


def thesis_seconds(rounds: int) -> tuple[float, float]:
    """The peer is credited with the study's steps at its DQN's rate, on both cores at once."""
    rate = median(peer_step(Work(), number) for number in range(rounds))
    with tempfile.TemporaryDirectory() as folder:
        ours = qvkeras("study thesis --jobs 2 --out study", folder).seconds
        summaries = Path(folder).glob("study/runs/*/*/summary.json")
        return rate * sum(json.loads(path.read_bytes())["steps"] for path in summaries) / 2, ours


def start_up_seconds(rounds: int, cache: bool = True) -> tuple[float, float]:
    """A short run, and importing TensorFlow and Keras. Our run stands first, so less is better."""
    run = "run --agent dqv_max2 --env MountainCar-v0 --steps 400"
    times = []
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ):
        os.environ["QVKERAS_CACHE"] = folder if cache else ""
        for _ in range(rounds + cache):  # the first round fills the cache
            importing = timed(sys.executable, "-c", "import tensorflow, keras")
            times.append((qvkeras(run, folder), importing))
    ours, imports = (
        median(x.seconds for x in column) for column in zip(*times[cache:], strict=True)
    )
    return ours, imports


WHOLE_CASES = {
    "start-up": start_up_seconds,
    "first-start-up": partial(start_up_seconds, cache=False),
    "solve": solve_seconds,
    "thesis": thesis_seconds,
}
GROUPS = {"goals": [*GOALS, *OWN_PAIRS, *WHOLE_CASES], "wide": [*WIDE], "agents": [*AGENTS]}


@click.command(help=__doc__)
@click.argument(
    "names", nargs=-1, type=click.Choice([*GROUPS, *STEP_CASES, *OWN_PAIRS, *WHOLE_CASES])
)
@click.option("--rounds", default=3, show_default=True)
def main(names: tuple[str, ...], rounds: int) -> None:
    print(f"{'case':16}{'peer':>12}{'ours':>12}{'ratio':>9}")
    for case in (case for name in names or ["goals"] for case in GROUPS.get(name, [name])):
        if case in WHOLE_CASES:
            (theirs, ours), unit = WHOLE_CASES[case](rounds), "s"
        else:
            (theirs, ours), unit = step_microseconds(case, rounds), "us"
        times = "".join(f"{time:9.1f} {unit:2}" for time in (theirs, ours))
        print(f"{case:16}{times}{theirs / ours:8.2f}x", flush=True)


if __name__ == "__main__":
    main()
