"""What the policy model gives. Never imports TensorFlow."""

from qvkeras.envs.spaces import Spaces
from qvkeras.spec.agent import AgentSpec


def output_shapes(spec: AgentSpec, spaces: Spaces) -> dict[str, tuple[int, ...]]:
    """For one observation. `action` is int64, and the others are float32."""
    shapes = {"action": spaces.action_shape, "q_values": (spaces.action_count,)}
    if spec.heads_of("v"):
        shapes["state_value"] = ()
    if distribution := spec.heads[spec.actor].distribution:
        shapes["atoms"] = shapes["probabilities"] = (spaces.action_count, distribution.atoms)
    return shapes
