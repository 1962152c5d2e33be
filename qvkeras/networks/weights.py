"""An agent's weights as plain arrays. Never imports TensorFlow."""

import numpy as np

Weights = dict[str, list[np.ndarray]]  # by the name of the model


def flatten_weights(weights: Weights) -> dict[str, np.ndarray]:
    return {
        f"{name}/{i}": array for name, arrays in weights.items() for i, array in enumerate(arrays)
    }


def unflatten_weights(flat: dict[str, np.ndarray]) -> Weights:
    weights: Weights = {}
    for key in sorted(flat, key=lambda key: int(key.rpartition("/")[2])):
        weights.setdefault(key.rpartition("/")[0], []).append(flat[key])
    return weights
