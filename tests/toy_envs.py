"""Tiny environments whose values are known. Ids: `toy_envs:Name-v0`."""

import itertools

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Toy(gym.Env):
    """Counts steps in `t`. Subclasses say what is seen, and what an action brings."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.start()
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        reward, terminated = self.play(action)
        self.t += 1
        return self.observe(), reward, terminated, False, self.info()

    def start(self):
        pass

    def observe(self):
        return 0

    def info(self):
        return {}


class Loop(Toy):
    """One state that pays 1 for ever."""

    def play(self, action):
        return 1.0, False


class Chain(Toy):
    """Action 1 moves on, and pays 1 on leaving state 2. Action 0 quits for 0.5."""

    observation_space = spaces.Discrete(4)

    def observe(self):
        return self.t

    def play(self, action):
        return (float(self.t == 2), self.t == 2) if action else (0.5, True)


class Wages(Toy):
    """Three steps, each of which pays its action's number."""

    observation_space = spaces.Discrete(4)

    def observe(self):
        return self.t

    def play(self, action):
        return float(action), self.t == 2


class MaskAtTheLimit(Toy):
    """State 0 pays -1, and leads to state 1 at a time limit. There only action 0 is legal: -8.

    Episodes start in either state. `mask` is what the time limit reports, if anything.
    """

    observation_space = spaces.Discrete(2)

    def __init__(self, mask):
        self.at_the_limit = {} if mask is None else {"action_mask": np.int8(mask)}

    def start(self):
        self.state = int(self.np_random.integers(2))

    def observe(self):
        return self.state

    def info(self):
        return {"action_mask": np.int8([1, 1 - self.state])}

    def step(self, action):
        if self.state:
            return 1, -8.0, True, False, self.info()
        return 1, -1.0, False, True, dict(self.at_the_limit)


class Masked(Toy):
    """Two steps. The second allows only action 2, which pays -10. The end allows nothing."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(3)
    masks = np.array([[1, 1, 0], [0, 0, 1], [0, 0, 0]], np.int8)

    def observe(self):
        return self.t

    def info(self):
        return {"action_mask": self.masks[self.t]}

    def play(self, action):
        assert self.masks[self.t, action], "an illegal action was taken"
        return (-10.0, True) if self.t else (0.0, False)


class MaskInObservation(Masked):
    observation_space = spaces.Dict({"t": spaces.Discrete(3), "action_mask": spaces.MultiBinary(3)})

    def observe(self):
        return {"t": self.t, "action_mask": self.masks[self.t]}

    def info(self):
        return {}


class Echo(Toy):
    """Pays 1 for naming what is shown, in a numbering that starts at -1."""

    observation_space = spaces.Discrete(3, start=-1)
    action_space = spaces.Discrete(3, start=-1)

    def start(self):
        self.shown = int(self.np_random.integers(-1, 2))

    def observe(self):
        return self.shown

    def play(self, action):
        return float(action == self.shown), True


class Composite(Toy):
    """Pays 1 for the pair (a bit from deep inside the observation, the image's bright row)."""

    observation_space = spaces.Dict(
        {
            "Screen": spaces.Box(0, 255, (6, 6, 1), np.uint8),
            "rest": spaces.Tuple(
                [
                    spaces.Box(-np.inf, np.inf, (2, 2), np.float64),
                    spaces.Dict({"bits": spaces.MultiBinary(2), "n": spaces.MultiDiscrete([2, 3])}),
                ]
            ),
        }
    )
    action_space = spaces.MultiDiscrete([2, 3])

    def start(self):
        self.answer = self.np_random.integers([2, 3])

    def observe(self):
        screen = np.zeros((6, 6, 1), np.uint8)
        screen[2 * self.answer[1]] = 255
        inner = {"bits": np.array([self.answer[0], 1], np.int8), "n": np.array([1, 2])}
        return {"Screen": screen, "rest": (1000 + self.np_random.normal(size=(2, 2)), inner)}

    def play(self, action):
        return float((action == self.answer).all()), True


class Pixels(Toy):
    """Pays 1 for naming the quarter in which a small square lies, wherever in it that is."""

    observation_space = spaces.Box(0, 255, (1, 36, 36), np.uint8)
    action_space = spaces.Discrete(4)

    def start(self):
        self.quarter = int(self.np_random.integers(4))
        self.corner = 18 * np.array(divmod(self.quarter, 2)) + self.np_random.integers(13, size=2)

    def observe(self):
        image, (top, left) = np.zeros((1, 36, 36), np.uint8), self.corner
        image[0, top : top + 5, left : left + 5] = 255
        return image

    def play(self, action):
        return float(action == self.quarter), True


class Drift(Toy):
    """A noisy walk that reuses one array for its observations."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def start(self):
        self.position = self.np_random.normal(size=2).astype(np.float32)

    def observe(self):
        return self.position

    def play(self, action):
        self.position += action - 0.5 + self.np_random.normal(size=2)
        return -float(abs(self.position[0])), bool(abs(self.position[0]) > 8)


class Unrepeatable(Drift):
    starts = itertools.count()

    def start(self):
        self.position = np.full(2, next(self.starts) % 1000 / 1000, np.float32)


class Turncoat(Toy):
    """Pays 1 for action 1. After `turn` training steps, it trains the opposite, or breaks."""

    def __init__(self, turn, then):
        self.turn, self.then, self.total = turn, then, 0

    def reset(self, *, seed=None, options=None):
        self.training = seed >= 2**30
        return super().reset(seed=seed)

    def play(self, action):
        self.total += self.training
        if self.total <= self.turn:
            return float(action), True
        if self.then == "raise":
            raise ValueError("the gearbox broke")
        return {"flip": 1.0 - action, "nan": np.nan}[self.then], True


LIMITS = {Loop: 5, Drift: 37, Unrepeatable: 37}
MASKED = (Masked, MaskInObservation, MaskAtTheLimit)
for kind in (*LIMITS, *MASKED, Chain, Wages, Echo, Composite, Pixels, Turncoat):
    gym.register(f"{kind.__name__}-v0", kind, max_episode_steps=LIMITS.get(kind))
gym.register("Endless-v0", Loop)
