"""Small studies, and run folders with chosen numbers that cost no training."""

import json
import zlib
from pathlib import Path

import numpy as np

from qvkeras.reports.study_folder import StudyFolder
from qvkeras.study.folder import publish
from qvkeras.study.plan import plan_study

TINY = {
    "steps": 300,
    "warmup_steps": 50,
    "network.hidden": [8],
    "replay.capacity": 500,
    "evaluation": {"every": 150, "episodes": 2, "confirm_episodes": 0, "final_episodes": 3},
}
RESULT_FILES = ("episodes.csv", "evaluations.csv")


def tiny_study(**fields):
    study = {"name": "tiny", "agents": ["dqn"], "envs": ["CartPole-v1"], "seeds": 2}
    return study | {"settings": TINY} | fields


def write_study(path="tiny.json", **fields):
    Path(path).write_text(json.dumps(tiny_study(**fields)))
    return path


def made_up_files(config, level, episodes=4, noise=0.0):
    """A run whose every return is `level`, whose loss is 2 and whose mean Q is 3."""
    rng = np.random.default_rng([config.seed, zlib.crc32(config.label.encode())])
    returns = (level + noise * rng.standard_normal(episodes)).tolist()
    training = ["episode,step,return,length,loss_q,mean_q,exploration"] + [
        f"{n},{10 * n},{value},10,{2 if n > 1 else ''},{3 if n > 1 else ''},0.1"
        for n, value in enumerate(returns, 1)
    ]
    header = "step,episode,mean_return,best_return,predicted_q,predicted_v,obtained_return"
    evaluations = [f"{header},v_minus_max_q"] + [
        f"{10 * n},{n},{level},{level},5,,4,"
        for n in range(2, episodes + 1, max(2, episodes // 50))
    ]
    summary = {
        "status": "completed",
        "steps": 10 * episodes,
        "train_return_total": sum(returns),
        "best": {"mean_return": level, "returns": [level - 1, level + 1]},
    }
    return {
        "config.json": config.model_dump_json().encode(),
        "episodes.csv": "\n".join(training).encode(),
        "evaluations.csv": "\n".join(evaluations).encode(),
        "summary.json": json.dumps(summary).encode(),
    }


def made_up_study(study, files_of, out="made_up"):
    plan, folder = plan_study(study), StudyFolder(out)
    folder.path.mkdir()
    folder.write_manifest(plan.manifest)
    for job in plan.jobs:
        publish(folder.run(job.cell, job.config.seed), files_of(job.config))
    return folder


class MadeUpExecutor:
    """Stands in for the workers, and notes what it was asked to train."""

    def __init__(self, files_of):
        self.files_of, self.trained = files_of, []

    def train(self, configs):
        for index, config in enumerate(configs):
            files = self.files_of(config)
            self.trained.append(config)
            yield index, files

    def close(self):
        pass


def results_of(run):
    """All that training decides, in a form that compares with ==."""
    with np.load(run / "best.weights.npz") as weights:
        arrays = {name: array.tobytes() for name, array in weights.items()}
    best = json.loads((run / "summary.json").read_text())["best"]
    return [(run / name).read_text() for name in RESULT_FILES], arrays, best


def with_summary(files, **changes):
    summary = json.loads(files["summary.json"]) | changes
    return files | {"summary.json": json.dumps(summary).encode()}


def text_of(report):
    """Every file's name and content."""
    paths = [path for path in report.folder.rglob("*") if path.is_file()]
    return "\n".join(f"{p.name}\n{p.read_bytes().decode(errors='replace')}" for p in paths)
