"""The standard Atari preprocessing (Mnih et al. 2015), whatever the game's id already does."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, SupportsFloat

import gymnasium as gym
import numpy as np
from pydantic import Field, StrictBool, StrictInt, field_validator

from qvkeras.spec.model import Fraction, Model, validate

ENTRY_POINT = "ale_py.env:AtariEnv"
LIFE_LOST = "qvkeras_life_lost"
FRAME_SKIP = 4
STACKED_FRAMES = 4
MOST_NO_OPS = 30

_OWN_ENV = "To train on that, make the environment in a function of your own."

Whole = Annotated[StrictInt, Field(ge=0, lt=2**31)]
Skip = int | tuple[int, int]  # frames a step, or a range to draw them from that omits its end


class Arguments(Model):
    """What an ALE id takes. One that is left out stays as the id has it."""

    game: str | None = None
    mode: Whole | None = None
    difficulty: Whole | None = None
    obs_type: Literal["grayscale", "ram"] = "grayscale"
    frameskip: Skip = FRAME_SKIP
    repeat_action_probability: Fraction = 0.0
    full_action_space: StrictBool = False
    max_num_frames_per_episode: Whole | None = None
    max_episode_steps: Annotated[StrictInt, Field(ge=1)] | None = None
    render_mode: Literal["human", "rgb_array"] | None = None
    sound_obs: StrictBool = False
    continuous: StrictBool = False

    @field_validator("obs_type", mode="before")
    @classmethod
    def _refuse_colour(cls, value: Any) -> Any:
        if value == "rgb":
            raise ValueError(f"the standard frames are grey, and cannot be rgb. {_OWN_ENV}")
        return value

    @field_validator("sound_obs")
    @classmethod
    def _refuse_sound(cls, value: bool) -> bool:
        if value:
            raise ValueError(f"the standard preprocessing has no sound. {_OWN_ENV}")
        return value

    @field_validator("continuous")
    @classmethod
    def _refuse_continuous(cls, value: bool) -> bool:
        if value:
            raise ValueError("a value-based agent needs discrete actions. Leave it out.")
        return value

    @field_validator("frameskip", mode="before")
    @classmethod
    def _check_skip(cls, value: Any) -> Any:
        is_pair = isinstance(value, list | tuple) and len(value) == 2
        numbers = list(value) if is_pair else [value]
        is_positive = all(type(number) is int and number > 0 for number in numbers)
        if not is_positive or (is_pair and numbers[0] >= numbers[1]):
            raise ValueError("must be a whole number from 1, or a rising pair such as [2, 5].")
        return value


def register() -> None:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def make(env_id: str, arguments: dict[str, Any]) -> gym.Env:
    """Steps of 4 frames, seen as the last 4 grey 84×84 images. Rewards and games stay whole."""
    checked = validate(Arguments, arguments, f"The arguments of {env_id}")
    given = checked.model_dump(exclude_unset=True)
    register()
    if checked.obs_type == "ram":
        given["frameskip"] = checked.frameskip
        return LifeLoss(gym.make(env_id, **given))
    # The wrapper does the skipping, as it needs the last two frames. It reads those itself, and
    # asks the inner observation only for its shape, so that one is the cheapest there is.
    given |= {"frameskip": 1, "obs_type": "ram", "max_episode_steps": None}
    env = gym.make(env_id, **given)
    screen = env.get_wrapper_attr("ale").getScreenDims()
    env.observation_space = gym.spaces.Box(0, 255, screen, np.uint8)
    has_no_op = env.get_wrapper_attr("get_action_meanings")()[0] == "NOOP"  # two games lack it
    no_ops = MOST_NO_OPS if has_no_op else 0
    if isinstance(checked.frameskip, tuple):
        env = RandomSkip(env, no_ops, checked.frameskip)
    else:
        env = gym.wrappers.AtariPreprocessing(env, no_ops, checked.frameskip)
    if checked.max_episode_steps is not None:
        env = gym.wrappers.TimeLimit(env, checked.max_episode_steps)
    return LifeLoss(gym.wrappers.FrameStackObservation(env, STACKED_FRAMES))


def step_limit(env: gym.Env) -> int | None:
    """The most agent steps before the emulator cuts a game. None for any other environment."""
    game: Any = env.unwrapped
    if not (hasattr(game, "ale") and hasattr(game, "_frameskip")):
        return None
    frames = game.ale.getInt("max_num_frames_per_episode")
    if frames <= 0:
        return None
    return math.ceil(frames / math.prod(int(np.min(skip)) for skip in _skips(env)))


def _skips(env: Any) -> Iterator[Skip]:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, RandomSkip):
            yield env.skip_range
        elif isinstance(env, gym.wrappers.AtariPreprocessing):
            yield env.frame_skip
        env = env.env
    yield env._frameskip


class RandomSkip(gym.wrappers.AtariPreprocessing):
    """Draws each step's number of frames, as the emulator does when given a pair."""

    def __init__(self, env: gym.Env, no_ops: int, skip_range: tuple[int, int]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, no_ops=no_ops, skip_range=skip_range)
        super().__init__(env, no_ops, skip_range[0])
        self.skip_range = skip_range

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self.frame_skip = int(self.np_random.integers(*self.skip_range))
        return super().step(action)


class LifeLoss(gym.Wrapper):
    """Notes a lost life in `info`, and plays on."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._lives = info["lives"]
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        info[LIFE_LOST], self._lives = info["lives"] < self._lives, info["lives"]
        return observation, reward, terminated, truncated, info
