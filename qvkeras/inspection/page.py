"""Writing the page that shows what a policy does."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qvkeras.envs.source import EnvFactory
from qvkeras.errors import InputError
from qvkeras.exports.evaluate import Evaluation
from qvkeras.exports.policy import Policy
from qvkeras.files import atomic_write, make_folder, slug
from qvkeras.inspection import figures, wording
from qvkeras.inspection.calibration import comparable_returns
from qvkeras.inspection.influence import Oracle, count_of, rank, varying_inputs
from qvkeras.inspection.maps import maps_of
from qvkeras.inspection.opening import loaded, plan
from qvkeras.inspection.palette import Palette
from qvkeras.inspection.playing import Played, play_both
from qvkeras.reports.templates import render
from qvkeras.spec.registry import PathLike

SIGNATURE = '<meta name="generator" content="qvkeras inspect">'  # such a page may be replaced
LISTED_ACTIONS, LISTED_INPUTS, TRACKED_INPUTS, SHOWN_IMAGES = 20, 8, 3, 3

log = logging.getLogger(__name__)


class Inspection(NamedTuple):
    """A request that has been checked, without TensorFlow."""

    evaluation: Evaluation
    path: Path
    bounded: bool  # the user named no number of episodes
    may_cut: bool  # nor of steps

    def write(self) -> dict[str, Any]:
        policy = loaded(self.evaluation)
        played = play_both(
            self.evaluation, policy.predict, bounded=self.bounded, may_cut=self.may_cut
        )
        content = _content(self.evaluation, policy, played)
        page = render("page", "qvkeras.inspection", **content, say=wording, signature=SIGNATURE)
        make_folder(self.path.parent)
        with atomic_write(self.path) as file:
            file.write(page.encode(errors="replace"))
        return {
            "page": str(self.path.absolute()),
            "env": self.evaluation.source.id,
            "max_steps": played.cap,
            "finding": wording.finding(played),
            "policy": played.policy.score(),
            "random": played.random.score(),
            "inputs": {each.inputs[0].label: each.action for each in content["ranked"]},
        }


def inspect(
    policy: Policy | PathLike,
    env: str | EnvFactory | None = None,
    *,
    out: PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write one HTML page that shows what a policy does. Returns its path, and the scores.

    `options` are those of `evaluate` that say where and how much to play.
    """
    return plan_inspection(policy, out, env=env, **options).write()


def plan_inspection(policy: Policy | PathLike, out: PathLike | None, **options: Any) -> Inspection:
    evaluation = plan(policy, **options)
    name = slug(f"{evaluation.policy.card.agent.name}-{evaluation.source.label}")
    path = Path(f"{name}.html" if out is None else out)
    _check_replaceable(path)
    unset = [options.get(key) is None for key in ("episodes", "max_steps")]
    return Inspection(evaluation, path, *unset)


def _check_replaceable(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"{path}: the page is one file, whose name must end in .html.")
    if not (above := next(each for each in path.absolute().parents if each.exists())).is_dir():
        raise InputError(f"{path} cannot be written: {above} is not a folder.")
    if path.exists():
        with path.open("rb") as file:
            if SIGNATURE.encode() not in file.read(1000):
                raise InputError(
                    f"{path} exists, and inspect did not write it. Name another --out."
                )


def _content(evaluation: Evaluation, policy: Policy, played: Played) -> dict[str, Any]:
    spaces, recorder = evaluation.spaces, played.recorder
    actions = np.concatenate([trace.actions for trace in recorder.traces])
    shares = np.bincount(actions, minlength=spaces.action_count) / len(actions)
    palette = Palette(spaces, shares)
    listed = np.arange(spaces.action_count)
    if spaces.action_count > LISTED_ACTIONS:
        listed = np.argsort(-shares, kind="stable")[: min(10, np.count_nonzero(shares))]
    has_spread = palette.is_scale and spaces.action_count > LISTED_ACTIONS

    log.info("Finding the inputs that matter, and drawing the page.")
    sample, oracle = recorder.sample(), Oracle(policy.predict, spaces)
    inputs = varying_inputs(spaces, sample)
    ranked = rank(inputs, sample, oracle)[:LISTED_INPUTS]
    maps = list(maps_of(ranked, sample, oracle))

    examples = recorder.examples()
    tracked = [each.inputs[0] for each in ranked if not each.inputs[0].is_image][:TRACKED_INPUTS]
    filmed = examples.get("Typical") or examples["Best"]
    returns = comparable_returns(recorder.traces, evaluation.settings)
    return {
        "card": policy.card,
        "evaluation": evaluation,
        "played": played,
        "scores_figure": figures.scores(played.policy.returns, played.random.returns),
        "ranked": ranked,
        "input_count": len(inputs),
        "state_count": count_of(sample),
        "maps": [(each, figures.policy_map(each, palette)) for each in maps],
        "episodes_figure": figures.episodes(examples, tracked, palette),
        "filmed": filmed,
        "frames": [
            figures.frames(filmed, leaf, palette) for leaf in spaces.of_kind("image")[:SHOWN_IMAGES]
        ],
        "palette": palette,
        "shares": shares,
        "legal_shares": recorder.times_legal / len(actions),
        "listed": listed,
        "spread_figure": figures.action_spread(shares, palette) if has_spread else None,
        "returns": returns,
        "calibration_figure": figures.calibration(returns),
    }
