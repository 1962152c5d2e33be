"""Times whole commands as a user meets them, the parts of a run, and ten times the work."""

import json
import tempfile
import time
from pathlib import Path
from statistics import median

import click
from processes import qvkeras

from qvkeras.runs.planning import plan_run
from qvkeras.xla.process import start_tensorflow

RUN = "run --agent dqv_max2 --env MountainCar-v0"
STUDY = "study --agent dqn --env CartPole-v1 --steps 20000"
INSTANT = ("--help", "agents list", "agents show dqv_max2")
SLOWER = (
    f"{RUN} --steps 4000000",
    "eval run",
    "export run",
    "inspect run",
    f"{STUDY} --seeds 4 --out few",
    f"{STUDY} --seeds 40 --out many",
    f"{STUDY} --seeds 40 --jobs 1 --out alone",
    "report few",
    "report many",
    "figure many --out many.pdf",
)
CHECKPOINTS = (("MountainCar-v0", 100_000), ("MountainCar-v0", 1_000_000), ("ALE/Pong-v5", 50_000))


def show(seconds: float, what: str) -> None:
    print(f"{seconds:7.3f} s  {what}", flush=True)


def checkpoint_seconds(env: str, transitions: int, folder: str) -> float:
    start_tensorflow(one_thread=True)
    from qvkeras.runs import checkpoint
    from qvkeras.training.engines import make_engine
    from qvkeras.training.trainer import Trainer

    quick_fill = {"replay.capacity": transitions, "train_every": 1000, "evaluation.every": 0}
    config = plan_run("dqv_max2", env, steps=transitions, settings=quick_fill)
    trainer = Trainer(make_engine(config))
    trainer.engine.begin()
    list(trainer.train())
    started = time.perf_counter()
    agent, file = trainer.engine.agent, Path(folder, "checkpoint.npz")
    checkpoint.save(file, trainer.state(), agent.variables, agent.store.rings(transitions))
    return time.perf_counter() - started


@click.command(help=__doc__)
def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for words in INSTANT:
            show(median(qvkeras(words, folder).seconds for _ in range(5)), words)
        run = qvkeras(f"{RUN} --out run --json", folder)
        show(run.seconds, RUN)
        for part in ("compile", "train", "evaluation"):
            show(json.loads(run.stdout)[f"{part}_seconds"], f"  of which: {part}")
        for words in SLOWER:
            show(qvkeras(words, folder).seconds, words)
        for env, transitions in CHECKPOINTS:
            seconds = checkpoint_seconds(env, transitions, folder)
            show(seconds, f"a checkpoint of {transitions:,} transitions of {env}")


if __name__ == "__main__":
    main()
