"""The update rules: what a head predicts, and the target that this is moved toward.

A transition is (s, a, r, s'). `discount` is γ, or 0 where s' is terminal. No gradient flows
through a target. Each is written for one step, and `returns` makes longer ones of it. Specs, the
JSON Schema and `agents show` all read `TARGETS`, so this file imports no TensorFlow.
"""

import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

Tensor = Any
Value = Any  # a tensor, or a distribution that is shifted and scaled as one is: see `values`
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
    def v(self) -> Value: ...
    def next_v(self) -> Value: ...
    def next_policy(self) -> Tensor: ...


class Target(NamedTuple):
    compute: Callable[..., Value]  # of a `Step`, and of its parameters by keyword
    equation: str  # {read} is the head it reads, as its copy if any; {online} is never the copy
    reads: Literal["q", "v"] = "q"
    # The target is r + γ B, and the return after this next action is a sample of B.
    sampled_by: Literal["greedy", "any"] | None = None
    same_state: bool = False  # it takes no step, and so suits only V heads
    needs_copy: bool = False
    needs_next_action: bool = False

    @property
    def parameters(self) -> dict[str, Any]:
        """With their defaults."""
        _, *rest = inspect.signature(self.compute).parameters.values()
        return {parameter.name: parameter.default for parameter in rest}


TARGETS: dict[str, Target] = {}


def target(equation: str, **traits: Any) -> Callable[[Callable[..., Value]], Any]:
    def register(compute: Callable[..., Value]) -> Any:
        TARGETS[compute.__name__] = Target(compute, equation, **traits)
        return compute

    return register


@target("r + γ max {read}(s', ·)", sampled_by="greedy")
def max_q(step: Step) -> Value:
    """Q-learning (Watkins and Dayan 1992)."""
    return step.reward + step.discount * step.next_q().max()


@target("r + γ {read}(s', argmax {online}(s', ·))", sampled_by="greedy", needs_copy=True)
def double_q(step: Step) -> Value:
    """Double DQN (van Hasselt et al. 2016): one network picks the action, the other values it."""
    return step.reward + step.discount * step.next_q().at(step.next_online_q().argmax())


@target("r + γ {read}(s', a')", sampled_by="any", needs_next_action=True)
def sarsa(step: Step) -> Value:
    """SARSA (Rummery and Niranjan 1994): a' is the action that is then really taken."""
    return step.reward + step.discount * step.next_q().at(step.next_action)


@target("r + γ Σ π(·|s') {read}(s', ·)", sampled_by="any")
def expected_sarsa(step: Step) -> Value:
    """SARSA, averaged over the exploration policy π."""
    return step.reward + step.discount * step.next_q().expectation(step.next_policy())


@target("r + γ {read}(s')", reads="v", sampled_by="any")
def v(step: Step) -> Value:
    """QV-learning (Wiering and van Hasselt 2009): bootstrap from the state value."""
    return step.reward + step.discount * step.next_v()


@target("max {read}(s, ·)", sampled_by="greedy", same_state=True)
def greedy_q(step: Step) -> Value:
    """After BC-QVMAX (Daley et al. 2025): V follows the best Q of the same state."""
    return step.q().max()


@target("r + γ τ log mean exp({read}(s', ·) / τ)")
def mellowmax(step: Step, temperature: float = 0.1) -> Value:
    """Asadi and Littman 2017: between the mean and the maximum, and a contraction as they are."""
    following = step.next_q()
    mellow = _soft_value(following, temperature) - temperature * following.log_count()
    return step.reward + step.discount * mellow


@target("r + α [τ log π(a|s)] + γ τ log Σ exp({read}(s', ·) / τ)")
def munchausen(
    step: Step, temperature: float = 0.03, alpha: float = 0.9, floor: float = -1.0
) -> Value:
    """Vieillard et al. 2020: a soft bootstrap, and a reward for keeping to the softmax policy π."""
    bonus = alpha * step.q().soft_advantage(step.action, temperature, floor)
    return step.reward + bonus + step.discount * _soft_value(step.next_q(), temperature)


def _soft_value(values: ActionValues, temperature: float) -> Value:
    """τ log Σ exp(Q / τ), in the form that also has a meaning for distributions."""
    policy = values.softmax(temperature)
    return values.expectation(policy) + temperature * values.entropy(temperature)
