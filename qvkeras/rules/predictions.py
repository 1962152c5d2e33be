"""The other side of an update rule: the prediction that is moved toward the target."""

from collections.abc import Callable
from typing import Any, NamedTuple

Tensor = Any


class Estimates(NamedTuple):
    """Of a batch of states and the actions taken in them. Only `own` carries a gradient."""

    own: Tensor  # the head's V(s) or Q(s, a)
    own_held: Tensor  # the same, as a constant
    q: Callable[[], Tensor]  # Q(s, a) of the head that it is mixed with
    w: Tensor


class Prediction(NamedTuple):
    compute: Callable[[Estimates], Tensor]
    equation: str


def own_value(estimates: Estimates) -> Tensor:
    return estimates.own


def w_mixed(estimates: Estimates) -> Tensor:
    """DQV2 and DQV-Max2 (Majeris, equations 4.1 and 4.2): a blend of Q(s, a) and V(s)."""
    v, _, q, w = estimates
    return w * q() + (1 - w) * v


def w_mixed_classical(estimates: Estimates) -> Tensor:
    """QV2 and QV-Max2: the same blend, but V takes all of its gradient, not the share 1 − w."""
    v, v_held, q, w = estimates
    return w * q() + (1 - w) * v_held + (v - v_held)


OWN_VALUE = Prediction(own_value, "{own} ← {target}")
W_MIXED_FORMS = {
    "loss": Prediction(w_mixed, "w {q} + (1 − w) {own} ← {target}"),
    "classical": Prediction(
        w_mixed_classical, "{own} ← {own} + {target} − [w {q} + (1 − w) {own}]"
    ),
}
