"""A run's learning curve."""

import numpy as np

from qvkeras.files import atomic_write
from qvkeras.runs.config import RunConfig
from qvkeras.runs.folder import RunFolder, read_columns

MAX_POINTS = 5000


def draw_curve(folder: RunFolder, config: RunConfig) -> None:
    from matplotlib.figure import Figure  # half a second that a study's runs do not need

    episodes, evaluations = (
        read_columns(folder.episodes_file),
        read_columns(folder.evaluations_file),
    )
    steps, returns = episodes["step"], episodes["return"]
    figure = Figure(figsize=(7, 4))
    figure.subplots_adjust(left=0.11, right=0.97, bottom=0.13, top=0.91)
    axes = figure.subplots()
    thinned = slice(None, None, len(steps) // MAX_POINTS + 1)
    axes.plot(steps[thinned], returns[thinned], ".", ms=2, alpha=0.4, label="Training episode")
    if (window := len(steps) // 30) > 1:
        sums = np.cumsum([0, *returns])
        means = (sums[window:] - sums[:-window]) / window
        axes.plot(steps[window - 1 :][thinned], means[thinned], "C0", label=f"Mean of {window}")
    if len(evaluations["step"]):
        axes.plot(
            evaluations["step"], evaluations["mean_return"], "C1.-", label="Greedy evaluation"
        )
    if config.solved_at is not None:
        axes.axhline(config.solved_at, color="0.4", linestyle=":", label="Solved")
    axes.set_title(
        f"{config.agent.name} on {config.env.label}, seed {config.seed}", parse_math=False
    )
    axes.set(xlabel="Environment steps", ylabel="Return")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right")
    with atomic_write(folder.curve_file) as file:
        figure.savefig(file, format="png", dpi=120)
