"""Running a rule that may be the user's own, so that a fault in it names their line."""

import traceback
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from qvkeras.errors import InputError
from qvkeras.rules.target import Step, Target
from qvkeras.rules.values import Distribution, Value, mean_of


def apply_rule(
    rule: Target, step: Step, parameters: Mapping[str, float], wants_distribution: bool
) -> Value:
    code = rule.compute.__code__

    def refusal(line: int | None, fault: str) -> InputError:
        place = f"{Path(code.co_filename).name}, line {line}"
        return InputError(f"The target {rule.compute.__name__} ({place}) {fault}")

    try:
        targets = rule.compute(step, **parameters)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame.lineno for frame in frames if frame.filename == code.co_filename]
        cause = f"{type(error).__name__}: {str(error).strip()[:400]}"
        raise refusal(own[-1] if own else code.co_firstlineno, f"raised {cause}") from error
    last_line = max(line for *_, line in code.co_lines() if line)
    if not isinstance(targets, tf.Tensor | Distribution):
        raise refusal(last_line, f"must return a tensor, not {type(targets).__name__}.")
    means, wanted = mean_of(targets), step.reward
    if (means.shape, means.dtype) != (wanted.shape, wanted.dtype):
        raise refusal(
            last_line,
            f"returned {means.dtype.name} of shape {means.shape}. It must return a float32 for "
            f"each transition, as `step.reward` has: shape {wanted.shape}.",
        )
    if wants_distribution and not isinstance(targets, Distribution):
        raise refusal(
            last_line,
            "returned plain numbers, from which no distribution can be learned. Build it on "
            "`max`, `at`, `expectation` or `next_v`, or use hl_gauss.",
        )
    return targets
