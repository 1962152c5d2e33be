"""Playing greedy episodes of the real environment, side by side. Never imports TensorFlow."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from qvkeras.envs.atari import LIFE_LOST
from qvkeras.envs.spaces import MASK, Spaces
from qvkeras.errors import InputError, RunFailed
from qvkeras.spec.settings import Settings

SIDE_BY_SIDE = 20  # copies of an environment that may be costly to hold

Arrays = Mapping[str, np.ndarray]
Predict = Callable[[Arrays], Arrays]  # the policy model's inputs -> its outputs


class Episodes(NamedTuple):
    """One entry an episode. The last three concern its first state, as learning sees rewards."""

    returns: np.ndarray
    lengths: np.ndarray
    cut: np.ndarray  # stopped by our cap, where the environment would have gone on
    predicted_q: np.ndarray  # of the action taken
    predicted_v: np.ndarray  # NaN without a V head
    obtained: (
        np.ndarray
    )  # the discounted return; after a cut-off, the last max Q stands for the rest

    @classmethod
    def join(cls, groups: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*groups, strict=True)))

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def standard_error(self) -> float:
        return float(self.returns.std() / np.sqrt(len(self.returns)))

    def score(self) -> dict[str, Any]:
        return {
            "mean_return": self.mean,
            "std_return": float(self.returns.std()),
            "cut_episodes": int(self.cut.sum()),
            "returns": self.returns.tolist(),
        }


class Player:
    """Plays in waves of up to `width` episodes, with one batched prediction a step."""

    def __init__(
        self, predict: Predict, spaces: Spaces, settings: Settings, cap: int, width: int
    ) -> None:
        self._predict, self._spaces, self._settings = predict, spaces, settings
        self._cap, self._width = cap, width

    def play(self, seeds: Sequence[int]) -> Episodes:
        starts = range(0, len(seeds), self._width)
        return Episodes.join([self._wave(seeds[at : at + self._width]) for at in starts])

    def _wave(self, seeds: Sequence[int]) -> Episodes:
        raise NotImplementedError


class GymnasiumPlayer(Player):
    def __init__(
        self,
        make_env: Callable[[], gym.Env],
        predict: Predict,
        spaces: Spaces,
        settings: Settings,
        cap: int,
        width: int = SIDE_BY_SIDE,
    ) -> None:
        super().__init__(predict, spaces, settings, cap, width)
        self._make_env = make_env
        self._envs: list[gym.Env] = []
        self.each_step: Callable[[], None] = lambda: None  # may raise, to abandon the episodes

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()

    def _wave(self, seeds: Sequence[int]) -> Episodes:
        count, settings = len(seeds), self._settings
        self._envs += [self._make_env() for _ in range(count - len(self._envs))]
        inputs = {
            leaf.name: np.zeros((count, *leaf.shape), leaf.dtype) for leaf in self._spaces.leaves
        }

        def show(row: int, observation: Any, info: Mapping[str, Any]) -> None:
            for name, value in self._spaces.read(observation, info).items():
                inputs[name][row] = value

        for row, seed in enumerate(seeds):
            show(row, *self._envs[row].reset(seed=seed))
        outputs = self._predict(inputs)
        first_q = _best_q(inputs, outputs)
        first_v = outputs.get("state_value", np.full(count, np.nan))
        returns, obtained, discounts = [0.0] * count, [0.0] * count, [1.0] * count
        lengths, playing = [self._cap] * count, list(range(count))
        for step in range(1, self._cap + 1):
            self.each_step()
            if MASK in inputs and not inputs[MASK][playing].any(axis=1).all():
                raise no_legal_action()
            actions = outputs["action"]
            actions = actions.tolist() if actions.ndim == 1 else actions
            for row in playing[:]:
                observation, reward, terminated, truncated, info = self._envs[row].step(
                    actions[row]
                )
                show(row, observation, info)
                reward = float(reward)
                returns[row] += reward
                obtained[row] += discounts[row] * (
                    max(-1.0, min(reward, 1.0)) if settings.clip_rewards else reward
                )
                terminal = is_terminal(settings, terminated, info) or (
                    truncated and settings.truncation == "terminal"
                )
                discounts[row] *= 0.0 if terminal else settings.gamma
                if terminated or truncated:
                    lengths[row] = step
                    playing.remove(row)
            outputs = self._predict(inputs)
            if not playing:
                break
        if not np.isfinite(returns).all():
            raise RunFailed("The environment gave a reward that is not finite during evaluation.")
        rest = np.where(np.array(discounts) > 0, discounts * _best_q(inputs, outputs), 0.0)
        cut = np.isin(np.arange(count), playing)
        return Episodes(
            np.array(returns), np.array(lengths), cut, first_q, first_v, obtained + rest
        )


def is_terminal(settings: Settings, terminated: bool, info: Mapping[str, Any]) -> bool:
    return bool(terminated or (settings.terminal_on_life_loss and info.get(LIFE_LOST)))


def no_legal_action() -> RunFailed:
    return RunFailed(
        "The action_mask forbids every action, but the episode has not ended. "
        "End the episode there, or allow an action."
    )


def check_separate(make_env: Callable[[], gym.Env], env: gym.Env) -> None:
    """Evaluation must not step the environment that training is in the middle of."""
    other = make_env()
    if other.unwrapped is env.unwrapped:
        raise InputError("The env function must make a new environment each time it is called.")
    other.close()


def _best_q(inputs: Arrays, outputs: Arrays) -> np.ndarray:
    q = outputs["q_values"]
    return np.where(inputs[MASK], q, q.min()).max(axis=1) if MASK in inputs else q.max(axis=1)
