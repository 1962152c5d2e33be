"""Playing greedy episodes of the real environment, side by side. Never imports TensorFlow."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from qvkeras.envs.atari import LIFE_LOST
from qvkeras.envs.spaces import MASK, Spaces
from qvkeras.errors import InputError, RunFailed, describe_exception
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
    obtained: np.ndarray  # the discounted return; after a cut, the last max Q stands for the rest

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


class Player(ABC):
    """Plays in waves of up to `width` episodes, with one batched prediction a step."""

    def __init__(self, cap: int, width: int) -> None:
        self._cap, self._width = cap, width

    def play(self, seeds: Sequence[int]) -> Episodes:
        starts = range(0, len(seeds), self._width)
        return Episodes.join([self._wave(seeds[at : at + self._width]) for at in starts])

    @abstractmethod
    def _wave(self, seeds: Sequence[int]) -> Episodes: ...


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
        super().__init__(cap, width)
        self._predict, self._spaces, self._settings = predict, spaces, settings
        self._make_env = make_env
        self._envs: list[gym.Env] = []
        self.each_step: Callable[[], None] = lambda: None  # may raise, to abandon the episodes

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()

    def _wave(self, seeds: Sequence[int]) -> Episodes:
        count = len(seeds)
        self._envs += [self._make_env() for _ in range(count - len(self._envs))]
        inputs = {
            leaf.name: np.zeros((count, *leaf.shape), leaf.dtype) for leaf in self._spaces.leaves
        }
        episodes = [_Episode(self._envs[row], row, self._settings) for row in range(count)]
        self._show(inputs, episodes, _Episode.reset, seeds)
        outputs = self._predict(inputs)
        first_q = _best_q(inputs, outputs)
        first_v = outputs.get("state_value", np.full(count, np.nan))
        playing = episodes
        while playing and playing[0].length < self._cap:
            self.each_step()
            if MASK in inputs and not inputs[MASK][[e.row for e in playing]].any(axis=1).all():
                raise no_legal_action()
            actions = outputs["action"]
            self._show(
                inputs, playing, _Episode.step, actions if actions.ndim > 1 else actions.tolist()
            )
            playing = [episode for episode in playing if not episode.ended]
            outputs = self._predict(inputs)
        returns, lengths, ended, obtained, discounts = map(
            np.array,
            zip(
                *((e.total, e.length, e.ended, e.obtained, e.discount) for e in episodes),
                strict=True,
            ),
        )
        if not np.isfinite(returns).all():
            raise RunFailed("The environment gave a reward that is not finite during evaluation.")
        rest = np.where(discounts > 0, discounts * _best_q(inputs, outputs), 0.0)
        return Episodes(returns, lengths, ~ended, first_q, first_v, obtained + rest)

    def _show(
        self, inputs: Arrays, episodes: list["_Episode"], move: Callable[..., Any], arguments: Any
    ) -> None:
        """Move each episode by its own argument, and put what it then sees in its row."""
        try:
            for episode in episodes:
                seen = move(episode, arguments[episode.row])
                for name, value in self._spaces.read(*seen).items():
                    inputs[name][episode.row] = value
        except Exception as error:
            raise environment_failure(error, "during evaluation") from error


class _Episode:
    """One episode's raw return, and its discounted return as learning would see it."""

    def __init__(self, env: gym.Env, row: int, settings: Settings) -> None:
        self._env, self.row, self._settings = env, row, settings
        self.total, self.length, self.ended = 0.0, 0, False
        self.obtained, self.discount = 0.0, 1.0

    def reset(self, seed: int) -> tuple[Any, Mapping[str, Any]]:
        return self._env.reset(seed=seed)

    def step(self, action: Any) -> tuple[Any, Mapping[str, Any]]:
        observation, raw_reward, terminated, truncated, info = self._env.step(action)
        settings, reward = self._settings, float(raw_reward)
        self.total += reward
        self.length += 1
        self.ended = bool(terminated or truncated)
        self.obtained += self.discount * (
            max(-1, min(reward, 1)) if settings.clip_rewards else reward
        )
        cut_short = truncated and settings.truncation == "terminal"
        self.discount *= (
            0 if cut_short or is_terminal(settings, terminated, info) else settings.gamma
        )
        return observation, info


def environment_failure(error: Exception, when: str) -> Exception:
    """What to raise in place of an error that came out of the user's environment."""
    if isinstance(error, InputError | RunFailed | MemoryError):
        return error
    return RunFailed(f"The environment raised {describe_exception(error)} {when}.")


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
