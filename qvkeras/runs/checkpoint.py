"""A run's whole state in one `.npz` file, replaced atomically."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from qvkeras.files import atomic_write
from qvkeras.runs.folder import check_format_version, open_archive
from qvkeras.runs.migrations import checkpoint_1_to_2

FORMAT_VERSION = 2
SLAB_BYTES = 16 * 1024 * 1024  # the replay moves in pieces, so that it is never in memory twice
FACTS, RINGS = "state", "rings/"

Variables = Mapping[str, tf.Variable]
Rings = Mapping[str, tuple[tf.Variable, int]]  # each with how many of its rows hold data


class State(NamedTuple):
    facts: dict[str, Any]  # as JSON
    arrays: dict[str, np.ndarray]


def save(path: Path, state: State, variables: Variables, rings: Rings) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in _members(state, variables, rings):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def restore(path: Path, variables: Variables, rings: Rings) -> State:
    with open_archive(path) as archive:
        facts = json.loads(archive[FACTS].item())
        arrays = {name: archive[name] for name in archive if not name.startswith((FACTS, RINGS))}
        if facts.get("format_version") == 1:
            facts, arrays = checkpoint_1_to_2(facts, arrays)
        check_format_version(facts, path, FORMAT_VERSION)
        for name, variable in variables.items():
            variable.assign(arrays[name])
        for name, (variable, _) in rings.items():
            for member in (member for member in archive if member.startswith(f"{RINGS}{name}/")):
                slab, start = archive[member], int(member.rpartition("/")[2])
                variable.scatter_nd_update(np.arange(start, start + len(slab))[:, None], slab)
    return State(facts, arrays)


def group(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}


def _members(state: State, variables: Variables, rings: Rings) -> Iterator[tuple[str, np.ndarray]]:
    yield FACTS, np.array(json.dumps({"format_version": FORMAT_VERSION, **state.facts}))
    yield from state.arrays.items()
    for name, variable in variables.items():
        yield name, np.asarray(variable.numpy())
    for name, (variable, filled) in rings.items():
        rows = max(1, SLAB_BYTES // (variable.shape[1] * variable.dtype.size))
        for start in range(0, filled, rows):
            slab = tf.gather(variable, np.arange(start, min(start + rows, filled)))
            yield f"{RINGS}{name}/{start}", slab.numpy()
