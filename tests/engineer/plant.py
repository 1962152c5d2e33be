"""Small simulators, none of them registered."""

import gymnasium as gym
import numpy as np


class Signal(gym.Env):
    """Press the button that the first reading's sign asks for. `flip` asks for the other."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    open_copies = 0
    most_open = 0

    def __init__(self, pay=1.0, flip=False, length=5, buttons=2, site="", fails=False):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = gym.spaces.Discrete(buttons)
        self.pay, self.flip, self.length, self.fails = pay, flip, length, fails
        Signal.open_copies += 1
        Signal.most_open = max(Signal.most_open, Signal.open_copies)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.hits = 0
        return self._reading(), {}

    def step(self, action):
        if self.fails:
            raise OSError("no data for this period")
        hit = action == ((self.sign > 0) != self.flip)
        self.steps, self.hits = self.steps + 1, self.hits + hit
        info = {"hits": self.hits, "costs": {"wear": 0.5}, "shift": "night"}
        if (over := self.steps == self.length) and self.hits == self.length:
            info["is_success"] = True
        return self._reading(), self.pay * hit, over, False, info

    def render(self):
        return np.eye(8)

    def close(self):
        Signal.open_copies -= 1

    def _reading(self):
        self.sign = self.np_random.choice([-1, 1])
        return np.array([500 + 20 * self.sign, self.np_random.normal()], np.float32)


def make_signal(pay=1.0):
    return Signal(pay)


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount=1.0, token=""):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Recall(gym.Env):
    """A cue is shown first, and must be repeated two steps later. Each part counts the steps."""

    def __init__(self, only=None):
        parts = {
            "cue": gym.spaces.Discrete(3),
            "clock": gym.spaces.Box(0, 9, (1,)),
            "camera": gym.spaces.Box(0, 9, (5, 5, 2), np.uint8),
            "mission": gym.spaces.Text(9),
        }
        self.only = only
        self.observation_space = parts[only] if only else gym.spaces.Dict(parts)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.cue = 0, int(self.np_random.integers(1, 3))
        return self._shown(), self._mask()

    def step(self, action):
        self.steps += 1
        over = self.steps == 3
        return self._shown(), float(over and action == self.cue), over, False, self._mask()

    def _mask(self):
        return {} if self.only else {"action_mask": np.array([self.steps != 1, 1, 1])}

    def _shown(self):
        cue = 0 if self.steps else self.cue
        camera = np.zeros((5, 5, 2), np.uint8) + np.array([self.steps, cue], np.uint8)
        parts = {"cue": cue, "clock": [self.steps], "camera": camera, "mission": "recall"}
        return parts[self.only] if self.only else parts


class Unusable(Recall):
    def __init__(self):
        super().__init__("mission")
