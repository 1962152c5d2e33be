"""Opening a policy and its environment, exactly as `eval` does."""

from typing import Any

from qvkeras.errors import InputError
from qvkeras.exports.evaluate import Evaluation, evaluate, plan_evaluation
from qvkeras.exports.policy import Policy, Stored
from qvkeras.spec.registry import PathLike


def plan(policy: Policy | PathLike, **options: Any) -> Evaluation:
    """What is left out has the default of `evaluate`."""
    if options.keys() & {"video", "trajectories"}:
        raise InputError("Only evaluate writes a video or trajectories.")
    defaults: dict[str, Any] = {"env": None, **(evaluate.__kwdefaults__ or {})}
    return plan_evaluation(policy, **defaults | options)


def loaded(evaluation: Evaluation) -> Policy:
    policy = evaluation.policy
    return policy.load() if isinstance(policy, Stored) else policy
