"""The built-in targets: what a head's prediction is moved toward.

A transition is (s, a, r, s'). `discount` is γ, or 0 where s' is terminal. No gradient flows
through a target. Each is written for one step, and `returns` makes longer ones of it.
"""

from qvkeras.rules.target import ActionValues, Step, Value, target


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
