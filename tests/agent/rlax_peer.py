"""Runs in rlax's own environment: `python rlax_peer.py CASES.json ANSWERS.json`.

A case holds arrays of [episode, time], and its answer the target of each of those steps.
"""

import json
import sys
from functools import cache, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import rlax


def one_step(rule, r, d, x):
    """rlax gives errors, which are the targets where the prediction is 0."""
    zero = (jnp.zeros_like(x["values"]), 0, r, d)
    return {
        "max_q": lambda: rlax.q_learning(*zero, x["values"]),
        "double_q": lambda: rlax.double_q_learning(*zero, x["values"], x["online"]),
        "sarsa": lambda: rlax.sarsa(*zero, x["values"], x["next_action"]),
        "expected_sarsa": lambda: rlax.expected_sarsa(*zero, x["values"], policy(x)),
        "v": lambda: rlax.td_learning(0.0, r, d, x["values"][0]),
    }[rule]()


def policy(x):
    return rlax.epsilon_greedy(x["epsilon"]).probs(x["online"])


def episode_targets(rule, n, x):
    r, d = x["reward"], x["discount"]
    if n == 1:
        return jax.vmap(partial(one_step, rule))(r, d, x)
    bootstraps = jax.vmap(partial(one_step, rule, 0.0, 1.0))(x)
    if n < len(r):
        return rlax.n_step_bootstrapped_returns(r, d, bootstraps, n, x["lambda"])
    return rlax.lambda_returns(r, d, bootstraps, x["lambda"])


@cache
def compiled(rule, n):
    return jax.jit(jax.vmap(partial(episode_targets, rule, n)))


def distributional(x):
    """The projection of each row's target, and its quantile loss with and without Huber's."""
    projected = rlax.categorical_l2_project(x["atoms"], x["probabilities"], x["support"])
    losses = [
        rlax.quantile_regression_loss(x["quantiles"], x["levels"], x["atoms"], kappa)
        for kappa in (0.0, 0.5)
    ]
    return jnp.append(projected, jnp.array(losses))


def answer(case):
    arrays = {name: jnp.array(column) for name, column in case["episodes"].items()}
    if case["rule"] == "distributional":
        return jax.vmap(distributional)(arrays).tolist()
    return compiled(case["rule"], case["n"])(arrays).tolist()


if __name__ == "__main__":
    cases, answers = map(Path, sys.argv[1:])
    answers.write_text(json.dumps(list(map(answer, json.loads(cases.read_text())))))
