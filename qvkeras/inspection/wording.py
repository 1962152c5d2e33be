"""The page's findings in plain words, in whatever units the rewards have."""

import math
from collections.abc import Mapping
from typing import Any

from scipy.special import stdtrit

from qvkeras.inspection.playing import Played
from qvkeras.privacy import private_keys
from qvkeras.training.play import Episodes


def number(value: float) -> str:
    text = f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"
    return text.replace("-", "−")


def percent(share: float) -> str:
    """Never 0% or 100% by rounding."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{100 * share:.1f}".removesuffix(".0") + "%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def score(episodes: Episodes) -> str:
    """The mean and its standard error, to the second digit of that error."""
    mean, error = episodes.mean, episodes.standard_error
    if len(episodes.returns) == 1:
        return number(mean)
    if error <= 1e-12 * abs(mean):
        return f"{number(mean)} ± 0"
    decimals = 1 - math.floor(math.log10(error))
    if decimals > 6 or abs(mean) >= 1e12:
        digits = max(1, decimals + math.floor(math.log10(abs(mean) or error)))
        return f"{mean:.{digits}e} ± {error:.1e}".replace("-", "−")
    shown = (f"{round(each, decimals) + 0.0:,.{max(decimals, 0)}f}" for each in (mean, error))
    return " ± ".join(shown).replace("-", "−")


def finding(played: Played) -> str:
    text = f"It scores {score(played.policy)}, where random play scores {score(played.random)}."
    if played.policy.cut.any() or played.random.cut.any():
        text += f" Episodes were cut at {counted(played.cap, 'step')}."
    return text


def verdict(policy: Episodes, random: Episodes) -> str:
    """By a t test at 95%, with the fewer episodes' degrees of freedom, which is cautious."""
    freedom = min(len(policy.returns), len(random.returns)) - 1
    if not freedom:
        return "One episode cannot tell whether that is more than luck."
    gap = policy.mean - random.mean
    noise = stdtrit(freedom, 0.975) * math.hypot(policy.standard_error, random.standard_error)
    if abs(gap) <= noise:
        return "These episodes cannot tell it from random play."
    return f"It is {'better' if gap > 0 else 'worse'} than random play, by more than luck explains."


def arguments(args: Mapping[str, Any]) -> str:
    hidden = private_keys(args)
    shown = [f"{key}={value}" for key, value in args.items() if key not in hidden]
    if hidden:
        shown.append(f"{counted(len(hidden), 'argument')} left out as possibly private")
    return ", ".join(shown)
