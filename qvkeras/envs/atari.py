"""The standard Atari preprocessing (Mnih et al. 2015), whatever the game's id already does."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

ENTRY_POINT = "ale_py.env:AtariEnv"
LIFE_LOST = "qvkeras_life_lost"
FRAME_SKIP = 4
STACKED_FRAMES = 4


def register() -> None:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def make(env_id: str, arguments: dict[str, Any]) -> gym.Env:
    """Steps of 4 frames, seen as the last 4 grey 84×84 images. Rewards and games stay whole."""
    register()
    if arguments.get("obs_type") == "ram":
        return LifeLoss(gym.make(env_id, **{"frameskip": FRAME_SKIP, **arguments}))
    arguments = dict(arguments)
    frame_skip = arguments.pop("frameskip", FRAME_SKIP)
    limit = arguments.pop("max_episode_steps", None)
    # The wrapper does the skipping, as it needs the last two frames. It reads those itself, and
    # asks the inner observation only for its shape, so that one is the cheapest there is.
    env = gym.make(env_id, **{**arguments, "frameskip": 1, "obs_type": "ram"})
    screen = env.get_wrapper_attr("ale").getScreenDims()
    env.observation_space = gym.spaces.Box(0, 255, screen, np.uint8)
    env = gym.wrappers.AtariPreprocessing(env, frame_skip=frame_skip)
    if limit is not None:
        env = gym.wrappers.TimeLimit(env, limit)
    return LifeLoss(gym.wrappers.FrameStackObservation(env, STACKED_FRAMES))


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
