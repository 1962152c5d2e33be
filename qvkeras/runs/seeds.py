"""Every random number of a run, as a function of its seed and of when it is needed.

Episode seeds fall in three ranges that never meet: the final score and `eval` count up from 0,
choosing the best model uses the second, and training the third.
"""

import numpy as np

MAX_SEED = 2**29 - 1
NOISE_BLOCK = 2048  # steps, or the whole rounds within them

_SELECTION, _TRAINING, _NOISE, _BEGIN = range(4)
_RANGE = MAX_SEED + 1


class Seeds:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._offsets = [int(self._stream(use).integers(_RANGE)) for use in (_SELECTION, _TRAINING)]

    def selection_episodes(self, start: int, count: int) -> list[int]:
        return [_RANGE + (self._offsets[_SELECTION] + start + n) % _RANGE for n in range(count)]

    def training_episode(self, number: int) -> int:
        return 2 * _RANGE + (self._offsets[_TRAINING] + number) % _RANGE

    def fill_with_noise(self, array: np.ndarray, block: int) -> None:
        """Numbers in [0, 1), for each step of a block."""
        self._stream(_NOISE, block).random(out=array)

    def begin_noise(self, steps: int, shape: tuple[int, ...]) -> np.ndarray:
        return self._stream(_BEGIN, steps).random(shape)

    def _stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))
