"""Value-based deep reinforcement learning on Keras 3.

Names load on first use, so that importing the package is instant and changes no global state.
"""

import importlib
from typing import TYPE_CHECKING, Any

from qvkeras.errors import InputError, Interrupted, RunFailed

if TYPE_CHECKING:
    from qvkeras.exports.evaluate import evaluate
    from qvkeras.exports.export import export
    from qvkeras.exports.policy import Policy, load
    from qvkeras.inspection.page import inspect
    from qvkeras.launch import resume, train
    from qvkeras.reports.panel import figure
    from qvkeras.reports.report import report
    from qvkeras.rules.target import target
    from qvkeras.runs.finished import Run
    from qvkeras.study.runner import run_study
    from qvkeras.study.tune import tune
    from qvkeras.training.events import Evaluated, Notice, Playing, Progress, Started

__all__ = [
    "Evaluated",
    "InputError",
    "Interrupted",
    "Notice",
    "Playing",
    "Policy",
    "Progress",
    "Run",
    "RunFailed",
    "Started",
    "evaluate",
    "export",
    "figure",
    "inspect",
    "load",
    "report",
    "resume",
    "run_study",
    "target",
    "train",
    "tune",
]

_HOMES = {
    "exports.evaluate": ["evaluate"],
    "exports.export": ["export"],
    "exports.policy": ["Policy", "load"],
    "inspection.page": ["inspect"],
    "launch": ["resume", "train"],
    "reports.panel": ["figure"],
    "reports.report": ["report"],
    "rules.target": ["target"],
    "runs.finished": ["Run"],
    "study.runner": ["run_study"],
    "study.tune": ["tune"],
    "training.events": ["Evaluated", "Notice", "Playing", "Progress", "Started"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"qvkeras.{module}"), name)
    raise AttributeError(f"module 'qvkeras' has no attribute {name!r}")
