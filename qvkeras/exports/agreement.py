"""Comparing an export, loaded back, with the agent that it was written from."""

from collections.abc import Callable

import numpy as np

from qvkeras.envs.spaces import MASK, Spaces
from qvkeras.errors import RunFailed
from qvkeras.networks.weights import Weights
from qvkeras.training.play import Arrays, Predict

TOLERANCE = 1e-5  # of the largest value, or of 1: float32 itself cannot tell 200 from 200.000005
PROBES = 16
ROUNDING_TRIALS = 3
ROUNDING_MARGIN = 32


def probes(spaces: Spaces, weights: Weights, count: int = PROBES) -> Arrays:
    """Random raw observations, spread like the ones in training where the weights record that."""
    random = np.random.default_rng(0)
    inputs = {
        leaf.name: random.standard_normal((count, *leaf.shape)) / leaf.scale
        if leaf.dtype == "float32"
        else random.integers(*leaf.whole_range, (count, *leaf.shape), endpoint=True)
        for leaf in spaces.leaves
    }
    size, scalers = (
        sum(leaf.size for leaf in spaces.of_kind("continuous")),
        weights.get("encoder", []),
    )
    if statistics := [array for array in scalers if array.size == size][:2]:  # images have theirs
        start = 0
        for leaf in spaces.of_kind("continuous"):
            mean, variance = (x[start : start + leaf.size].reshape(leaf.shape) for x in statistics)
            start += leaf.size
            if leaf.dtype == "float32":
                inputs[leaf.name] = mean + np.sqrt(variance) * inputs[leaf.name]
                if spaces.history > 1:  # the statistics are of its changes
                    inputs[leaf.name] = inputs[leaf.name][:, ::-1].cumsum(axis=1)[:, ::-1]
    if MASK in inputs:
        inputs[MASK][np.arange(count), random.integers(spaces.action_count, size=count)] = 1
    return {leaf.name: inputs[leaf.name].astype(leaf.dtype) for leaf in spaces.leaves}


def check_agreement(
    exported: Predict,
    expected: Arrays,
    inputs: Arrays,
    spaces: Spaces,
    rounding_error: Callable[[str], float],
) -> None:
    """Raise RunFailed unless the values agree, and each action is the best legal one."""
    found = exported(inputs)
    if {k: v.shape for k, v in found.items()} != {k: v.shape for k, v in expected.items()}:
        raise _disagreement("its outputs have other names or shapes")
    for name in expected.keys() - {"action"}:
        error = np.abs(found[name] - expected[name]).max()
        allowed = TOLERANCE * max(1.0, np.abs(expected[name]).max())
        if not (error <= allowed or error <= allowed + ROUNDING_MARGIN * rounding_error(name)):
            raise _disagreement(f"its {name} are off by {error:.3g}, over {allowed:.3g}")
    # Best by the export's own values, since rounding may settle a near-tie either way.
    q_values = np.where(inputs.get(MASK, True), found["q_values"], -np.inf)
    same = found["action"][:, None] == spaces.actions
    is_chosen = same.reshape(*q_values.shape, -1).all(axis=2)
    if not (is_chosen & (q_values >= q_values.max(axis=1, keepdims=True))).any(axis=1).all():
        raise _disagreement("it does not choose the best legal action")


def measure_rounding(
    agent_with: Callable[[Weights], Predict], weights: Weights, inputs: Arrays, output: str
) -> float:
    """How far an output moves when each weight is off in its last bit.

    A network can magnify rounding, as when an input's mean is far above its spread. No two
    runtimes then agree closely, and that is no fault of the export.
    """
    random = np.random.default_rng(0)

    def nudged(array: np.ndarray) -> np.ndarray:
        if array.dtype != np.float32:
            return array
        return array + np.spacing(array) * random.choice([-1, 1], array.shape).astype(array.dtype)

    exact, errors = agent_with(weights)(inputs)[output], []
    for _ in range(ROUNDING_TRIALS):
        other = {name: [nudged(array) for array in arrays] for name, arrays in weights.items()}
        errors.append(np.abs(agent_with(other)(inputs)[output] - exact).max())
    return float(max(errors))


def _disagreement(fault: str) -> RunFailed:
    return RunFailed(
        f"The export does not agree with the agent: {fault}. Nothing was written. "
        "The run is unharmed, so try another format."
    )
