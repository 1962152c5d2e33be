"""Playing greedy episodes of the real environment, side by side. Never imports TensorFlow."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from qvkeras.envs.boundary import EnvFault, Result
from qvkeras.envs.copies import Copies
from qvkeras.envs.info_numbers import Numbers, known_values
from qvkeras.envs.meter import Meter
from qvkeras.envs.spaces import MASK
from qvkeras.errors import InputError, RunFailed
from qvkeras.spec.settings import Settings

SIDE_BY_SIDE = 20  # copies of an environment that may be costly to hold

Arrays = Mapping[str, np.ndarray]
Predict = Callable[[Arrays], Arrays]  # the policy model's inputs -> its outputs


class Episodes(NamedTuple):
    """One entry an episode. The values concern its first state, as learning sees rewards."""

    returns: np.ndarray
    lengths: np.ndarray
    cut: np.ndarray  # stopped by our cap, where the environment would have gone on
    predicted_q: np.ndarray  # of the action taken
    predicted_v: np.ndarray  # NaN without a V head
    obtained: np.ndarray  # the discounted return; after a cut, the last max Q stands for the rest
    numbers: np.ndarray  # a column for each entry of `log_info`, NaN where an episode had none

    @classmethod
    def join(cls, groups: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*groups, strict=True)))

    def first(self, count: int) -> Self:
        return type(self)(*(column[:count] for column in self))

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())

    @property
    def standard_error(self) -> float:
        return standard_error(self.returns)

    def info(self, columns: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Each of the user's numbers that any episode gave."""
        known = {name: known_values(name, self.numbers[:, n]) for n, name in enumerate(columns)}
        return {
            name: {
                "mean": float(values.mean()),
                "standard_error": standard_error(values) if values.size > 1 else None,
                "episodes": values.size,
            }
            for name, values in known.items()
            if values.size
        }

    def score(self, info_columns: Sequence[str] = ()) -> dict[str, Any]:
        info = self.info(info_columns)
        return {
            "mean_return": self.mean,
            "std_return": float(self.returns.std()),
            "standard_error": self.standard_error if len(self.returns) > 1 else None,
            "cut_episodes": int(self.cut.sum()),
            "returns": self.returns.tolist(),
            **({"info": info} if info else {}),
        }


def standard_error(values: np.ndarray) -> float:
    """Of their mean. One value has none, and gives 0."""
    return float(values.std() / np.sqrt(max(len(values) - 1, 1)))


class Move(NamedTuple):
    """One step of an episode. `row` is its place in the policy's inputs and outputs."""

    seed: int
    inputs: Arrays
    outputs: Arrays
    row: int
    action: Any
    result: Result
    is_last: bool


class Player(Protocol):
    def play(self, seeds: Sequence[int]) -> Episodes: ...


class GymnasiumPlayer:
    """One prediction a step serves all copies. A copy that is done takes the next episode."""

    def __init__(self, copies: Copies, predict: Predict, settings: Settings, cap: int) -> None:
        self._copies, self._predict, self._settings, self._cap = copies, predict, settings, cap
        self.before_step: Callable[[], None] = lambda: None  # may raise, to abandon the episodes
        self.after_move: Callable[[Move], None] | None = None
        self.before_play: Callable[[], None] = lambda: None
        self.meter = Meter(tell=lambda playing: None)
        self.has_played = False

    def play(self, seeds: Sequence[int]) -> Episodes:
        self.has_played = True
        self.before_play()
        episodes = [_Episode(seed, self._settings, self._cap) for seed in seeds]
        waiting, playing = deque(episodes), dict[int, _Episode]()
        try:
            free = list(range(self._copies.open(len(seeds), least=1)))
        except InputError as error:  # it did open when the request was checked
            raise RunFailed(str(error)) from error
        try:
            while waiting or playing:
                starting = {copy: waiting.popleft() for copy in free[: len(waiting)]}
                playing |= starting
                self._copies.reset((copy, episode.seed) for copy, episode in starting.items())
                steps = self._step(playing)
                free = [copy for copy, episode in playing.items() if episode.is_done]
                self.meter.count(steps, len(free))
                for copy in free:
                    del playing[copy]
        except EnvFault as fault:
            episode = playing.get(fault.copy) or episodes[0]
            when = f"at step {episode.length + 1:,} of an evaluation episode (seed {episode.seed})"
            raise RunFailed(fault.message(when)) from fault
        return Episodes(*map(np.array, zip(*(e.outcome() for e in episodes), strict=True)))

    def _step(self, playing: dict[int, "_Episode"]) -> int:
        """Returns how many copies have moved."""
        inputs = self._copies.leaves(list(playing))
        outputs = self._predict(inputs)
        greedy, actions = outputs["action"].tolist(), {}
        for row, (copy, episode) in enumerate(playing.items()):
            if not episode.length or episode.is_over:
                episode.note_values(inputs, outputs, row)
            if not episode.is_over:
                actions[copy] = greedy[row]
                if episode.random and episode.random.random() < self._settings.evaluation.epsilon:
                    mask = inputs[MASK][row] if MASK in inputs else None
                    actions[copy] = self._copies.spaces.random_action(episode.random, mask)
        if actions:
            self.before_step()
        for copy, result in zip(actions, self._copies.step(actions.items()), strict=True):
            (episode := playing[copy]).count(result)
            if self.after_move:
                seen = inputs, outputs, list(playing).index(copy)
                self.after_move(Move(episode.seed, *seen, actions[copy], result, episode.is_over))
        return len(actions)


class _Episode:
    """One episode's raw return, and its discounted return as learning would see it."""

    def __init__(self, seed: int, settings: Settings, cap: int) -> None:
        self.seed, self._settings, self._cap = seed, settings, cap
        # A stream apart from the one that the environment makes of the same seed.
        self.random = np.random.default_rng([seed, 1]) if settings.evaluation.epsilon else None
        self.length, self._total, self._obtained, self._discount = 0, 0.0, 0.0, 1.0
        self._ended = self.is_over = False
        self._numbers: Numbers = ()
        self.is_done = False  # it is over, and the rest of its return has been estimated

    def count(self, result: Result) -> None:
        settings, (reward, terminal, self._ended, self._numbers) = self._settings, result
        self._total += reward
        self.length += 1
        self._obtained += self._discount * (
            max(-1, min(reward, 1)) if settings.clip_rewards else reward
        )
        if terminal or (self._ended and settings.truncation == "terminal"):
            self._discount = 0.0
        self._discount *= settings.gamma
        self.is_over = self._ended or self.length >= self._cap
        self.is_done = self.is_over and not self._discount

    def note_values(self, inputs: Arrays, outputs: Arrays, row: int) -> None:
        """Of its first state, or of the one at which it was cut."""
        q = outputs["q_values"][row]
        best = float(
            q.max(where=inputs[MASK][row] != 0, initial=q.min()) if MASK in inputs else q.max()
        )
        if self.is_over:
            self._obtained += self._discount * best
            self.is_done = True
        else:
            self._first_q = best
            self._first_v = (
                float(outputs["state_value"][row]) if "state_value" in outputs else np.nan
            )

    def outcome(self) -> tuple[Any, ...]:
        return (
            self._total,
            self.length,
            not self._ended,
            self._first_q,
            self._first_v,
            self._obtained,
            np.array(self._numbers or [None] * len(self._settings.log_info), float),
        )
