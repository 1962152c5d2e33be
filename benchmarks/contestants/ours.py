"""Prints qvkeras's seconds a step for the work that the JSON argument describes."""

import json
import sys
import time

from qvkeras.envs.boundary import CheckedEnv, Result
from qvkeras.runs.planning import plan_run
from qvkeras.xla.process import start_tensorflow_for

work = json.loads(sys.argv[1])
like_the_peer = {
    "extends": None,
    "steps": work["steps"],
    "num_envs": work["copies"],
    "gamma": 0.99,
    "q_weight": 0.5,
    "batch_size": work["batch"],
    "train_every": work["train_every"],
    "n_step": work["n_step"],
    "warmup_steps": work["batch"],
    # What Stable-Baselines3's DQN always does.
    "loss": "huber",
    "optimizer": {"name": "adam", "learning_rate": work["rate"], "global_clipnorm": 10},
    "target_network": {"period": 1000},
    "network": {"hidden": work["hidden"]},
    "replay": {"capacity": work["capacity"]},
    "exploration": {"epsilon": work["epsilon"]},
    "evaluation": {"every": 0, "episodes": 1},
}
atoms = {"heads.q.distribution.atoms": work["quantiles"]} if work["quantiles"] else {}
config = plan_run(
    work["agent"],
    work["env"],
    preset=work["preset"] or like_the_peer,
    settings={"steps": work["steps"], "evaluation.every": 0, **atoms, **dict(work["settings"])},
    engine=work["engine"],
    wrappers=work["wrappers"],
)
start_tensorflow_for(large_images=config.spaces.has_large_images, large=config.is_large)

from qvkeras.training.engines import make_engine  # noqa: E402
from qvkeras.training.trainer import Trainer  # noqa: E402


def trusting_step(copy: CheckedEnv, action: int) -> Result:
    """What the boundary would have to do for a flat Box, if it checked nothing."""
    copy._leaves[0][1][...], reward, terminated, truncated, _ = copy.env.step(action)
    return Result(reward, terminated, terminated or truncated)


if not work["checked"]:
    CheckedEnv.step = trusting_step
engine = make_engine(config, env_workers=work["env_workers"])
engine.begin()
first = None  # the time and step at which the first fifth, with the compiling, was over
for _ in Trainer(engine).train():
    if first is None and engine.counts.steps >= work["steps"] / 5:
        first = time.perf_counter(), engine.counts.steps
print((time.perf_counter() - first[0]) / (work["steps"] - first[1]))
engine.close()
