"""Small control tasks whose optimum is known, and the exact grade of any policy on them.

Importing this registers the tasks. SciPy and TensorFlow load only when something is graded.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium as gym

if TYPE_CHECKING:
    from qvkeras.everyday.grading import Grade, grade

__all__ = ["TASKS", "Grade", "grade"]

_REGISTERED = [
    ("LostSales-v0", "lost_sales:LostSales", 200),
    ("Admission-v0", "admission:Admission", 1000),
    ("Maintenance-v0", "maintenance:Maintenance", 500),
    ("Battery-v0", "battery:Battery", 168),
    ("Pricing-v0", "pricing:Pricing", 10),
    ("Curing-v0", "curing:Curing", 40),
]
TASKS = tuple(name for name, _, _ in _REGISTERED)

for _name, _entry, _limit in _REGISTERED:
    gym.register(_name, f"{__name__}.{_entry}", max_episode_steps=_limit)


def __getattr__(name: str) -> Any:
    if name in ("Grade", "grade"):
        return getattr(importlib.import_module(f"{__name__}.grading"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
