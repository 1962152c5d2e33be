"""Choosing a run's engine, and reusing one across the runs of a study."""

import json
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from qvkeras.agent.clock import without_numbers
from qvkeras.envs.twins import TWINS, twin_of
from qvkeras.envs.workers import check_worker_count
from qvkeras.errors import InputError
from qvkeras.runs.config import RunConfig
from qvkeras.training.compiled_engine import CompiledEngine
from qvkeras.training.engine import Engine
from qvkeras.training.gymnasium_engine import GymnasiumEngine
from qvkeras.training.hardware import place, too_large


def make_engine(
    config: RunConfig, trunk_weights: Sequence[np.ndarray] = (), env_workers: int = 1
) -> Engine:
    check_worker_count(env_workers)
    needs_the_real_one = config.settings.history > 1 or config.settings.log_info
    has_twin = twin_of(config.env) is not None and not needs_the_real_one
    if config.engine == "compiled" and not has_twin:
        raise InputError(
            f"The compiled engine runs only the unmodified {', '.join(TWINS)}, given by id, "
            "without history or log_info. Use --engine gymnasium."
        )
    kind = CompiledEngine if has_twin and config.engine != "gymnasium" else GymnasiumEngine
    placement = place(config)
    try:
        with tf.device(placement.device):
            return kind(config, placement, trunk_weights, env_workers)
    except tf.errors.ResourceExhaustedError as error:  # a GPU commits the replay's memory at once
        raise too_large(config, f"the {placement.device.upper()} has no room for it") from error


class EngineCache:
    """Keeps the last engine, for a next run that differs only in its seed or `Numbers`."""

    def __init__(self) -> None:
        self._key = ""
        self._engine: Engine | None = None

    def engine_for(self, config: RunConfig) -> Engine:
        key = program_key(config)
        if self._engine is not None and key == self._key:
            with tf.device(self._engine.placement.device):
                self._engine.restart(config)
        else:
            self._engine = None  # frees its replay before the next is allocated
            self._engine, self._key = make_engine(config), key
        return self._engine


def program_key(config: RunConfig) -> str:
    fixed = config.model_dump(exclude={"seed", "stop_at", "settings"})
    return json.dumps([fixed, without_numbers(config.settings)], sort_keys=True)
