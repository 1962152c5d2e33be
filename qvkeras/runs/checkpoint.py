"""A trainer's whole state in one `.npz` file, replaced atomically."""

import json
import zipfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from qvkeras.files import atomic_write
from qvkeras.networks.weights import flatten_weights, unflatten_weights
from qvkeras.runs.folder import check_format_version, open_archive
from qvkeras.training.selection import Standing
from qvkeras.training.trainer import Totals, Trainer

FORMAT_VERSION = 1
SLAB_BYTES = 16 * 1024 * 1024  # the replay moves in pieces, so that it is never in memory twice


def save(path: Path, trainer: Trainer, log_sizes: list[int]) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in _arrays(trainer, log_sizes):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def restore(path: Path, trainer: Trainer) -> tuple[list[int], bool]:
    """Returns the logs' sizes, and whether the environment came back to where it was."""
    agent = trainer.engine.agent
    with open_archive(path) as archive:
        state = json.loads(archive["state"].item())
        check_format_version(state, path, FORMAT_VERSION)
        trainer.totals = Totals(**state["totals"])
        trainer.rule.standing = Standing(**state["standing"])
        trainer.rule.best = unflatten_weights(_group(archive, "best/")) or None
        for name, variable in agent.variables.items():
            variable.assign(archive[name])
        for name, (variable, _) in agent.replay.rings(0).items():
            for member in (member for member in archive if member.startswith(f"rings/{name}/")):
                slab, start = archive[member], int(member.rpartition("/")[2])
                variable.scatter_nd_update(np.arange(start, start + len(slab))[:, None], slab)
        environment = _group(archive, "environment/")
    return state["log_sizes"], trainer.engine.restore_environment(environment)


def _arrays(trainer: Trainer, log_sizes: list[int]) -> Iterator[tuple[str, np.ndarray]]:
    engine = trainer.engine
    state = {
        "format_version": FORMAT_VERSION,
        "totals": asdict(trainer.totals),
        "standing": asdict(trainer.rule.standing),
        "log_sizes": log_sizes,
    }
    yield "state", np.array(json.dumps(state))
    for name, variable in engine.agent.variables.items():
        yield name, np.asarray(variable.numpy())
    for name, array in engine.environment_state().items():
        yield f"environment/{name}", array
    for name, array in flatten_weights(trainer.rule.best or {}).items():
        yield f"best/{name}", array
    for name, (variable, filled) in engine.agent.replay.rings(engine.counts.steps).items():
        rows = max(1, SLAB_BYTES // (variable.shape[1] * variable.dtype.size))
        for start in range(0, filled, rows):
            slab = tf.gather(variable, np.arange(start, min(start + rows, filled)))
            yield f"rings/{name}/{start}", slab.numpy()


def _group(archive: Any, prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}
