"""What a target is, and the one door by which built-in ones and users' own are registered.

Specs, the JSON Schema and `agents show` all read `TARGETS`, so no TensorFlow is imported here.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

from qvkeras.errors import InputError

Tensor = Any
Value = Any  # a tensor, or a distribution that is shifted and scaled as one is: see `values`
ActionValues = Any  # Q(s, ·) under a mask: see `values`
Compute = Callable[..., Value]  # of a `Step`, and of its parameters by keyword

W_MIXED = "w_mixed"  # it changes the prediction instead: see `predictions`
NAME = "[a-z][a-z0-9_]{0,63}"


class Step(Protocol):
    """A batch of transitions, and the values that the head being read gives them.

    Values come from that head's lagging copy if it has one.
    """

    action: Tensor
    reward: Tensor
    discount: Tensor
    next_action: Tensor

    def q(self) -> ActionValues: ...
    def next_q(self) -> ActionValues: ...
    def next_online_q(self) -> ActionValues: ...
    def v(self) -> Value: ...
    def next_v(self) -> Value: ...
    def next_policy(self) -> Tensor: ...


class Target(NamedTuple):
    compute: Compute
    equation: str  # {read} is the head it reads, as its copy if any; {online} is never the copy
    reads: str
    sampled_by: str | None
    same_state: bool
    needs_copy: bool
    needs_next_action: bool

    @property
    def parameters(self) -> dict[str, Any]:
        """With their defaults."""
        _, *rest = inspect.signature(self.compute).parameters.values()
        return {parameter.name: parameter.default for parameter in rest}

    @property
    def module(self) -> str:
        return self.compute.__module__

    @property
    def is_built_in(self) -> bool:
        return self.module.startswith(f"{__package__}.")


TARGETS: dict[str, Target] = {}


def target(
    equation: str | Compute | None = None,
    *,
    reads: Literal["q", "v"] = "q",
    sampled_by: Literal["greedy", "any"] | None = None,
    same_state: bool = False,
    needs_copy: bool = False,
    needs_next_action: bool = False,
) -> Any:
    """Register a function of a `Step` as a target, under the function's name.

    `sampled_by` promises that it is r + γ B, and that the return after a greedy next action, or
    after any, is a sample of B. `same_state` says that it takes no step, and so suits V heads only.
    """
    if callable(equation):  # used without brackets
        return target()(equation)

    def register(compute: Compute) -> Compute:
        name = compute.__name__
        traits = reads, sampled_by, same_state, needs_copy, needs_next_action
        entry = Target(compute, equation or f"{name}({{read}})", *traits)
        if fault := _fault(name, entry):
            raise InputError(f"The target {name!r} of {entry.module} {fault}")
        TARGETS[name] = entry
        return compute

    return register


def _fault(name: str, entry: Target) -> str | None:
    if not re.fullmatch(NAME, name):
        return "needs a name of small letters, digits and _."
    if name == W_MIXED or TARGETS.get(name, entry).module != entry.module:
        return "has a name that is taken. Rename it."
    if entry.reads not in ("q", "v") or entry.sampled_by not in ("greedy", "any", None):
        return 'must read "q" or "v", and be sampled by "greedy", "any" or None.'
    if not inspect.signature(entry.compute).parameters:
        return "must take the step as its first argument."
    if not all(isinstance(default, int | float) for default in entry.parameters.values()):
        return "needs a number as the default of each argument after the first."
    return None
