"""The page's figures. Each comes as a PNG file's bytes."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from qvkeras.envs.spaces import Leaf
from qvkeras.inspection.calibration import Returns
from qvkeras.inspection.influence import Input
from qvkeras.inspection.maps import UNKNOWN, Axis, Map
from qvkeras.inspection.palette import OTHER, Palette
from qvkeras.inspection.recording import Trace
from qvkeras.inspection.wording import number
from qvkeras.reports.formats import one_line
from qvkeras.reports.style import COLOURS, WIDTH, paper_style, saved

BLUE, ORANGE, INK = COLOURS[0], COLOURS[1], "0.2"
PALE = 0.28  # the opacity of what is extrapolated
DOTS, FRAMES, LABEL_LENGTH, ACTION_ROWS = 3000, 6, 24, 8
TICK_STEPS = [1, 2, 5, 10]

Arguments = ParamSpec("Arguments")


def _png(draw: Callable[Arguments, Figure]) -> Callable[Arguments, bytes]:
    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> bytes:
        with paper_style(), matplotlib.rc_context({"axes.formatter.limits": (-4, 6)}):
            return saved(draw(*arguments, **options), "png")

    return drawn


@_png
def scores(policy: np.ndarray, random: np.ndarray) -> Figure:
    figure = _figure(1.25)
    axes = figure.subplots()
    for place, (returns, colour) in enumerate([(random[:DOTS], "0.45"), (policy[:DOTS], BLUE)]):
        jitter = np.random.default_rng(0).uniform(-0.24, 0.24, len(returns))
        axes.plot(returns, place + jitter, "o", color=colour, ms=3.5, alpha=0.45, mew=0)
    axes.vlines([random.mean(), policy.mean()], [-0.38, 0.62], [0.38, 1.38], INK, lw=1.3)
    axes.set_yticks([0, 1], ["Random play", "This policy"])
    axes.set(xlabel="Score of each episode, and their mean", ylim=(-0.6, 1.6))
    axes.tick_params(left=False)
    axes.spines.left.set_visible(False)
    return figure


@_png
def policy_map(grid: Map, palette: Palette) -> Figure:
    figure = _figure(3.1 if len(grid.axes) == 2 else 2.4)
    left, right = figure.subplots(1, 2)
    left.set_title("The action it takes")
    right.set_title("The value it expects")
    opacity = np.where(grid.visited, 1.0, PALE) * (grid.actions != UNKNOWN)
    colours = palette.colours[grid.actions]
    colours[..., 3] = opacity
    if len(grid.axes) == 1:
        cells = np.arange(len(opacity))
        size = 14 if len(cells) <= 100 else 6
        known = opacity > 0
        heights = _action_axis(left, grid.actions[known], palette)[grid.actions]
        left.scatter(cells[known], heights[known], size, colours[known], linewidths=0)
        right.scatter(cells, grid.values, size, BLUE, alpha=opacity, linewidths=0)
    else:
        # Extrapolated values may be wild, and must not use up the colours.
        seen = grid.values[grid.visited]
        scale = ScalarMappable(Normalize(*(seen.min(), seen.max()) if seen.size else ()), "viridis")
        _action_key(left, grid.actions[opacity > 0], palette)
        figure.colorbar(scale, ax=right, aspect=30).outline.set_visible(False)
        shades = scale.to_rgba(np.nan_to_num(grid.values))
        shades[..., 3] = opacity
        for axes, picture in ((left, colours), (right, shades)):
            axes.imshow(picture.swapaxes(0, 1), origin="lower", aspect="auto", interpolation="none")
            axes.add_collection(LineCollection(_outline(grid.visited), colors=INK, lw=0.45))
            axes.grid(False)
            _input_axis(axes.yaxis, grid.axes[1])
    for axes in (left, right):
        _input_axis(axes.xaxis, grid.axes[0])
    return figure


@_png
def episodes(examples: Mapping[str, Trace], inputs: Sequence[Input], palette: Palette) -> Figure:
    ratios = [1.0] * len(inputs) + [1.5 if palette.spaces.action_count > 4 else 1, 1, 1]
    figure = _figure(0.55 + 0.8 * sum(ratios))
    grid = figure.subplots(
        len(ratios), len(examples), sharex="col", sharey="row", squeeze=False, height_ratios=ratios
    )
    taken = np.concatenate([trace.actions[: len(trace.states)] for trace in examples.values()])
    heights = _action_axis(grid[-3, 0], taken, palette)
    differ = len({trace.total for trace in examples.values()}) > 1
    for column, (name, trace) in zip(grid.T, examples.items(), strict=True):
        states, shown = trace.seen(), len(trace.states)
        steps, actions = np.arange(shown), trace.actions[:shown]
        *tracks, action, value, reward = column
        marker = "." if shown <= 30 else ""
        for axes, each in zip(tracks, inputs, strict=True):
            axes.plot(steps, each.of(states), color=INK, lw=0.8, marker=marker)
        action.scatter(steps, heights[actions], 12 if marker else 5, palette.colours[actions], lw=0)
        value.plot(steps, trace.values[:shown], color=BLUE, marker=marker)
        rewards = [result.reward for result in trace.results[:shown]]
        reward.plot(steps, np.cumsum(rewards), color=ORANGE, marker=marker)
        column[0].set_title(
            f"{name if differ else 'Score'}: {number(trace.total)} (seed {trace.seed})"
        )
        reward.set_xlabel("Step" if shown == len(trace.results) else f"The first {shown} steps")
        reward.xaxis.set_major_locator(
            MaxNLocator(5, steps=TICK_STEPS, integer=True, min_n_ticks=1)
        )
    labels = [*(_short(each.label) for each in inputs), "Action", "Expected value", "Score so far"]
    for axes, label in zip(grid[:, 0], labels, strict=True):
        axes.set_ylabel(label, rotation=0, ha="right", va="center", labelpad=8)
    figure.align_ylabels()
    return figure


@_png
def frames(trace: Trace, leaf: Leaf, palette: Palette) -> Figure:
    steps = np.unique(np.linspace(0, len(trace.states) - 1, FRAMES).astype(int))
    pictures = _pictures(trace.seen()[leaf.name][steps], leaf, palette.spaces.stacked_frames)
    figure = _figure(0.45 + WIDTH / FRAMES * min(pictures.shape[1] / pictures.shape[2], 2))
    for axes in (row := figure.subplots(1, FRAMES)):
        axes.set_axis_off()
    for axes, step, picture in zip(row, steps, pictures, strict=False):
        axes.imshow(picture, interpolation="nearest")
        axes.set_title(f"Step {step}\nAction {_short(palette.label(trace.actions[step]))}", size=7)
    return figure


@_png
def action_spread(shares: np.ndarray, palette: Palette) -> Figure:
    figure = _figure(1.6)
    axes = figure.subplots()
    actions = np.arange(len(shares))
    width = np.clip(350 / len(shares), 1, 12)
    axes.vlines(
        actions + palette.spaces.action_starts[0], 0, shares, list(palette.colours), lw=width
    )
    axes.set(xlabel="Action", ylabel="Share of steps", ylim=(0, None))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return figure


@_png
def calibration(returns: Returns) -> Figure:
    figure = _figure(2.8)
    left, right = figure.subplots(1, 2)
    predicted, obtained = returns.predicted, returns.obtained
    dots = np.random.default_rng(0).permutation(len(predicted))[:DOTS]
    opacity = np.clip(400 / len(dots), 0.15, 0.6)
    left.plot(predicted[dots], obtained[dots], "o", color=BLUE, ms=2.5, alpha=opacity, mew=0)
    bands = np.array_split(predicted.argsort(), min(10, len(predicted)))
    means = [[column[band].mean() for band in bands] for column in (predicted, obtained)]
    left.plot(*means, "o-", color=ORANGE, ms=3.5, label="Mean of each tenth")
    ends = [predicted.min(), predicted.max()]
    left.plot(ends, ends, "--", color=INK, lw=0.9, label="Perfect prediction")
    left.set(xlabel="Predicted value", ylabel="Discounted return obtained")
    left.xaxis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS))
    left.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    errors = predicted - obtained
    # A single-precision value has no finer differences, and bins need some width.
    margin = max(np.ptp(errors) / 50, 1e-6 * np.abs(errors).max()) or 1.0
    edges = np.linspace(errors.min() - margin, errors.max() + margin, 41)
    right.stairs(100 * np.histogram(errors, edges)[0] / len(errors), edges, fill=True, color=BLUE)
    right.axvline(0, color=INK, linestyle="--", lw=0.9)
    right.set(xlabel="Predicted minus obtained", ylabel="Share of steps (%)")
    right.xaxis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS))
    return figure


def _figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def _short(label: str) -> str:
    label, half = one_line(label), LABEL_LENGTH // 2
    return label if len(label) <= LABEL_LENGTH else f"{label[:half]}…{label[1 - half :]}"


def _input_axis(drawn: Any, axis: Axis) -> None:
    """Cells lie at 0, 1, 2 and so on, whatever their values."""
    values, cells = axis.values, np.arange(len(axis.values))
    gaps = np.diff(values)
    if len(values) > 8 and np.allclose(gaps, gaps[0], atol=0):
        locator = MaxNLocator(8, steps=TICK_STEPS, integer=not (values % 1).any())
        ticks = np.array(locator.tick_values(values[0], values[-1]))
        ticks = ticks[(values[0] <= ticks) & (ticks <= values[-1])]
    else:
        ticks = values[:: -(-len(values) // 8)]
    labels = [f"{tick + 0.0:.7g}" if len(values) > 8 else f"{tick:.6g}" for tick in ticks]
    drawn.set_ticks(np.interp(ticks, values, cells), labels)
    drawn.set_label_text(_short(axis.input.label))


def _action_axis(axes: Axes, taken: np.ndarray, palette: Palette) -> np.ndarray:
    """Returns the height of each action. Of many combinations, only those taken get a row."""
    spaces = palette.spaces
    every = np.arange(spaces.action_count)
    if len(spaces.action_counts) == 1 and len(every) > ACTION_ROWS:
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=TICK_STEPS, integer=True, min_n_ticks=1))
        return every + spaces.action_starts[0]
    rows = every if len(every) <= ACTION_ROWS else np.unique(taken)
    ticks = range(0, len(rows), -(-len(rows) // ACTION_ROWS))
    axes.set_yticks(ticks, [_short(palette.label(rows[tick])) for tick in ticks])
    axes.set_ylim(-0.6, len(rows) - 0.4)
    return rows.searchsorted(every)


def _action_key(axes: Any, shown: np.ndarray, palette: Palette) -> None:
    if palette.is_scale:
        low = palette.spaces.action_starts[0] - 0.5
        bounds = Normalize(low, low + palette.spaces.action_count)
        scale = ScalarMappable(bounds, ListedColormap(palette.colours))
        bar = axes.figure.colorbar(scale, ax=axes, aspect=30, ticks=MaxNLocator(integer=True))
        bar.outline.set_visible(False)
        return
    keys = [
        Patch(color=palette.colour(action), label=_short(palette.label(action)))
        for action in np.intersect1d(palette.named, shown)
    ]
    if np.setdiff1d(shown, palette.named).size:
        keys.append(Patch(color=OTHER, label="Other"))
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.1}
    axes.legend(handles=keys, handlelength=0.9, handletextpad=0.5, **place)


def _outline(region: np.ndarray) -> list[list[tuple[float, float]]]:
    padded = np.pad(region, 1)
    upright = np.argwhere(np.diff(padded[:, 1:-1], axis=0)) - 0.5
    level = np.argwhere(np.diff(padded[1:-1], axis=1)) - 0.5
    return [[(x, y), (x, y + 1)] for x, y in upright] + [[(x, y), (x + 1, y)] for x, y in level]


def _pictures(images: np.ndarray, leaf: Leaf, stacked_frames: bool) -> np.ndarray:
    """As RGB from 0 to 1. Of a stack of frames the latest is shown."""
    images = images.transpose(0, *(axis + 1 for axis in leaf.axes)).astype(float)
    is_grey = images.ndim == 3 or (stacked_frames and images.ndim == 4)
    while images.ndim > 4:
        images = images[:, :, :, -1]
    if is_grey:
        images = images.reshape(*images.shape[:3], -1)[..., -1:]
    images = (images - images.min()) / (np.ptp(images) or 1)
    if images.shape[3] in (1, 3):
        return np.broadcast_to(images, (*images.shape[:3], 3))
    hues = to_rgba_array(matplotlib.color_sequences["tab10"])[np.arange(images.shape[3]) % 10, :3]
    mixed = images @ hues
    return mixed / np.maximum(images.sum(axis=3, keepdims=True), 1)
