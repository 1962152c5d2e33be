"""Loading a trained policy, and acting with it. TensorFlow loads only where a format needs it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qvkeras.envs.spaces import MASK, all_finite
from qvkeras.errors import InputError
from qvkeras.exports import formats
from qvkeras.exports.card import CARD_FILE, RUN, Card
from qvkeras.exports.inputs import Inputs
from qvkeras.exports.runtimes import LiteRT, OnnxRuntime, Runtime
from qvkeras.exports.versions import versions_in
from qvkeras.runs.folder import RunFolder
from qvkeras.spec.registry import PathLike
from qvkeras.training.play import Arrays


class Policy:
    """A greedy policy. `card` says where it came from. Threads may share one."""

    def __init__(self, card: Card, runtime: Runtime, path: Path) -> None:
        self.card, self.path = card, path
        self._inputs, self._runtime = Inputs(card.spaces), runtime

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The best legal action, ready for `env.step`. A batch of observations gives an array."""
        inputs, batched = self._inputs.of_observation(observation, action_mask)
        return self._action(inputs, batched)

    def _action(self, inputs: Arrays, batched: bool) -> Any:
        actions = self._run(inputs)["action"]
        if actions.ndim == 1:
            return actions if batched else actions.item()
        actions = actions.astype(self.card.spaces.action_dtype)
        return actions if batched else actions[0]

    def q_values(self, observation: Any, action_mask: Any = None) -> np.ndarray:
        """The value of every action, legal or not. A batch gives a row for each observation."""
        inputs, batched = self._inputs.of_observation(observation, action_mask)
        q_values = self._run(inputs)["q_values"]
        return q_values if batched else q_values[0]

    def episode(self) -> "Episode":
        """Take a new one at each reset. It keeps the latest observations that `history` needs."""
        return Episode(self)

    def answer(self, columns: Mapping[str, Any]) -> Arrays:
        """All of the model's outputs, from a batch for each of its inputs' names."""
        return self._run(self._inputs.of_batch(columns))

    def predict(self, inputs: Arrays) -> Arrays:
        """For a player, which checks observations itself, and reads a last state's values.

        That state's mask may be empty, and an export's guards would then withhold the values.
        """
        if MASK in inputs:
            legal = inputs[MASK] != 0
            legal[~legal.any(axis=1)] = True
            inputs = {**inputs, MASK: legal.astype(inputs[MASK].dtype)}
        return self._runtime.predict(inputs)

    def _run(self, inputs: Arrays) -> Arrays:
        is_one = len(next(iter(inputs.values()))) == 1
        outputs = self._runtime.predict_one(inputs) if is_one else self._runtime.predict(inputs)
        if not all_finite(outputs["q_values"]):
            raise InputError("The Q values overflow: the observation's numbers are far too large.")
        return outputs


class Episode:
    """A policy within one episode, or within a batch of episodes that start together."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._history = policy, policy.card.spaces.history
        self._inputs = Inputs(policy.card.spaces.without_history())
        self.inputs: dict[str, np.ndarray] = {}  # of the last call, as `Policy.answer` takes them

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """As `Policy.act`, from the newest observation alone. Call it once for each step."""
        newest, batched = self._inputs.of_observation(observation, action_mask)
        self.inputs = {name: self._stacked(name, array) for name, array in newest.items()}
        return self._policy._action(self.inputs, batched)

    def _stacked(self, name: str, newest: np.ndarray) -> np.ndarray:
        if name == MASK or self._history == 1:
            return newest
        if name not in self.inputs:
            return np.repeat(newest[:, None], self._history, axis=1)
        if len(newest) != len(self.inputs[name]):
            raise InputError("The batch size changed within an episode. Take a new episode.")
        return np.concatenate([self.inputs[name][:, 1:], newest[:, None]], axis=1)


class Stored(NamedTuple):
    """A policy that has been found on disk, and not yet loaded."""

    path: Path
    card: Card

    @classmethod
    def export_at(cls, path: Path) -> "Stored":
        if not (path / CARD_FILE).is_file():
            raise InputError(f"{path} is not a whole qvkeras export: it has no {CARD_FILE}.")
        card = Card.read(path)
        card.check_files(path)
        return cls(path, card)

    def load(self, *, as_others_do: bool = False) -> Policy:
        """`as_others_do` keeps the guards, which a policy's own checks make needless."""
        try:
            return Policy(self.card, self._runtime(as_others_do), self.path)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # the runtimes share no type of error
            raise InputError(f"{self.path} cannot be loaded: {str(error)[:400]}") from error

    def _runtime(self, as_others_do: bool) -> Runtime:
        path, card = self
        if card.format == formats.LITERT.name:
            return LiteRT(path / formats.LITERT.file)
        if card.format == formats.ONNX.name:
            file = path / formats.ONNX.file
            return OnnxRuntime(file, one_thread=not card.is_large, guarded=as_others_do)
        from qvkeras.exports import graphs, tf_agents

        openers: dict[str, Any] = {
            RUN: lambda: graphs.model_with(card, RunFolder(path).read_weights(card.weights)),
            formats.SAVED_MODEL.name: partial(graphs.SavedGraph, path),
            formats.KERAS.name: partial(graphs.open_keras, path / formats.KERAS.file),
            formats.TF_AGENTS.name: partial(tf_agents.SavedPolicy, path, card.spaces),
        }
        if card.format in (formats.SAVED_MODEL.name, formats.TF_AGENTS.name) and not as_others_do:
            return graphs.GraphRuntime(partial(graphs.UncheckedGraph, path), card)
        return graphs.GraphRuntime(openers[card.format], card)


def load(path: PathLike) -> Policy:
    """Open an export, a model's folder of versions (its highest), or a run's best weights."""
    return find(path).load()


def find(path: PathLike) -> Stored:
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a run folder or an export.")
    if (run := RunFolder(path)).config_file.exists():
        return Stored(path, card_of_run(run, RUN, "best"))
    if path.name in (each.file for each in formats.FORMATS.values()) and path.is_file():
        return Stored.export_at(path.parent)
    if versions := versions_in(path):
        return Stored.export_at(versions[max(versions)])
    if not (path / CARD_FILE).exists():
        models = sorted(card.parents[2].name for card in path.glob(f"*/*/{CARD_FILE}"))
        hint = f" It is a folder of models: name one, such as {path / models[0]}." if models else ""
        raise InputError(f"{path} is neither a run folder nor a qvkeras export.{hint}")
    return Stored.export_at(path)


def card_of_run(run: RunFolder, format: str, weights: str) -> Card:
    config, summary = run.read_config(), run.read_summary()
    score = summary["best"] if summary and weights == "best" else None
    return Card.of(config, format=format, weights=weights, score=score)
