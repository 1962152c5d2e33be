"""The update rules: what a head predicts, and the target that this is moved toward.

A transition is (s, a, r, s'). `discount` is γ, or 0 where s' is terminal. No gradient flows
through a target. Each is written for one step, and `returns` makes longer ones of it. Specs, the
JSON Schema and `agents show` all read `TARGETS`, so this file imports no TensorFlow.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

Tensor = Any
ActionValues = Any  # Q(s, ·) under a mask: see `values`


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
    def next_v(self) -> Tensor: ...
    def next_policy(self) -> Tensor: ...


class Target(NamedTuple):
    compute: Callable[[Step], Tensor]
    equation: str  # {read} is the head it reads, as its copy if any; {online} is never the copy
    reads: Literal["q", "v"]
    on_policy: bool = False  # it values the actions that are taken, exploring ones included
    same_state: bool = False  # it takes no step, and so suits only V heads
    needs_copy: bool = False
    needs_next_action: bool = False


TARGETS: dict[str, Target] = {}


def target(equation: str, **traits: Any) -> Callable[[Callable[[Step], Tensor]], Any]:
    def register(compute: Callable[[Step], Tensor]) -> Any:
        TARGETS[compute.__name__] = Target(compute, equation, **traits)
        return compute

    return register


@target("r + γ max {read}(s', ·)", reads="q")
def max_q(step: Step) -> Tensor:
    """Q-learning (Watkins and Dayan 1992)."""
    return step.reward + step.discount * step.next_q().max()


@target("r + γ {read}(s', argmax {online}(s', ·))", reads="q", needs_copy=True)
def double_q(step: Step) -> Tensor:
    """Double DQN (van Hasselt et al. 2016): one network picks the action, the other values it."""
    return step.reward + step.discount * step.next_q().at(step.next_online_q().argmax())


@target("r + γ {read}(s', a')", reads="q", on_policy=True, needs_next_action=True)
def sarsa(step: Step) -> Tensor:
    """SARSA (Rummery and Niranjan 1994): a' is the action that is then really taken."""
    return step.reward + step.discount * step.next_q().at(step.next_action)


@target("r + γ Σ π(·|s') {read}(s', ·)", reads="q", on_policy=True)
def expected_sarsa(step: Step) -> Tensor:
    """SARSA, averaged over the exploration policy π."""
    return step.reward + step.discount * step.next_q().expectation(step.next_policy())


@target("r + γ {read}(s')", reads="v", on_policy=True)
def v(step: Step) -> Tensor:
    """QV-learning (Wiering and van Hasselt 2009): bootstrap from the state value."""
    return step.reward + step.discount * step.next_v()


@target("max {read}(s, ·)", reads="q", same_state=True)
def greedy_q(step: Step) -> Tensor:
    """After BC-QVMAX (Daley et al. 2025): V follows the best Q of the same state."""
    return step.q().max()
