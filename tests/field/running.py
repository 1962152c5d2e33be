from pathlib import Path

import psutil
from helpers import QUICK

import qvkeras

GATHERINGS = {
    "1 copy": {"num_envs": 1},
    "5 copies": {"num_envs": 5},
    "rollouts": {"num_envs": 5, "replay.type": "rollout", "replay.rollout_steps": 4},
}


def env_id(name):
    return f"field.small_envs:{name}-v0"


def train(env, settings=None, agent="dqn", **options):
    """`env` is a small environment's name, an id or a function."""
    env = env_id(env) if isinstance(env, str) and env.isalpha() else env
    settings = {"evaluation.every": 100} | (settings or {})
    defaults = {"preset": QUICK, "steps": 300, "export": False}
    return qvkeras.train(agent, env, settings=settings, **defaults | options)


class Notices(list):
    """A callback that collects their messages."""

    def __call__(self, event):
        if isinstance(event, qvkeras.Notice):
            self.append(event.message)


def helpers_of(process):
    """Its descendants and any simulator, but for the resource trackers, which serve every pool."""
    found = [p for p in process.children(recursive=True) if "tracker" not in str(p.cmdline())]
    numbers = [int(path.name.partition("-")[2]) for path in Path().glob("simulator-*")]
    return {*found, *map(psutil.Process, filter(psutil.pid_exists, numbers))}


def survivors(processes):
    _, alive = psutil.wait_procs(processes, timeout=3)
    return [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
