"""The update targets: what each head's prediction is moved toward.

A transition is (s, a, r, s'). `discount` is γ, or 0 where s' is terminal. No gradient flows
through a target. To add one, write a function here: specs, the JSON Schema and `agents show`
all read this table.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

Tensor = Any  # TensorFlow's, which this package must not import


class ActionValues(Protocol):
    """Q(s, ·) for a batch of states. Illegal actions never win."""

    def max(self) -> Tensor: ...
    def argmax(self) -> Tensor: ...
    def at(self, action: Tensor) -> Tensor: ...
    def expectation(self, probabilities: Tensor) -> Tensor: ...


class Step(Protocol):
    """A batch of transitions, and the values that the head being read gives them.

    Values come from that head's lagging copy if it has one.
    """

    reward: Tensor
    discount: Tensor
    next_action: Tensor

    def q(self) -> ActionValues: ...
    def next_q(self) -> ActionValues: ...
    def next_online_q(self) -> ActionValues: ...
    def next_v(self) -> Tensor: ...
    def next_policy(self) -> Tensor: ...


Rule = Callable[[Step], Tensor]


class Target(NamedTuple):
    compute: Rule
    equation: str  # {read} is the head it reads, as its copy if any; {online} is never the copy
    reads: Literal["q", "v"]
    for_v_only: bool
    needs_copy: bool
    needs_next_action: bool


TARGETS: dict[str, Target] = {}


def target(
    equation: str,
    *,
    reads: Literal["q", "v"],
    for_v_only: bool = False,
    needs_copy: bool = False,
    needs_next_action: bool = False,
) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        TARGETS[rule.__name__] = Target(
            rule, equation, reads, for_v_only, needs_copy, needs_next_action
        )
        return rule

    return register


@target("r + γ max {read}(s', ·)", reads="q")
def max_q(step: Step) -> Tensor:
    """Q-learning (Watkins and Dayan 1992)."""
    return step.reward + step.discount * step.next_q().max()


@target("r + γ {read}(s', argmax {online}(s', ·))", reads="q", needs_copy=True)
def double_q(step: Step) -> Tensor:
    """Double DQN (van Hasselt et al. 2016): one network picks the action, the other values it."""
    return step.reward + step.discount * step.next_q().at(step.next_online_q().argmax())


@target("r + γ {read}(s', a')", reads="q", needs_next_action=True)
def sarsa(step: Step) -> Tensor:
    """SARSA (Rummery and Niranjan 1994): a' is the action that is then really taken."""
    return step.reward + step.discount * step.next_q().at(step.next_action)


@target("r + γ Σ π(·|s') {read}(s', ·)", reads="q")
def expected_sarsa(step: Step) -> Tensor:
    """SARSA, averaged over the exploration policy π."""
    return step.reward + step.discount * step.next_q().expectation(step.next_policy())


@target("r + γ {read}(s')", reads="v")
def v(step: Step) -> Tensor:
    """QV-learning (Wiering and van Hasselt 2009): bootstrap from the state value."""
    return step.reward + step.discount * step.next_v()


@target("max {read}(s, ·)", reads="q", for_v_only=True)
def greedy_q(step: Step) -> Tensor:
    """After BC-QVMAX (Daley et al. 2025): V follows the best Q of the same state."""
    return step.q().max()


def w_mixed(v: Tensor, q: Tensor, w: Tensor) -> Tensor:
    """DQV2 and DQV-Max2 (Majeris, equations 4.1 and 4.2) change the prediction, not the target.

    It becomes a blend of V(s) and Q(s, a), with Q held constant.
    """
    return w * q + (1 - w) * v
