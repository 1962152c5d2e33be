"""Curing a composite part in an oven. Only a sound part pays, and only at the very end."""

import gymnasium as gym
import numpy as np

STEPS = 40
CURES_FROM, SCORCHES_AT, UNLOADS_AT = 6, 10, 2  # levels of heat
CURE_NEEDED = 14  # steps at a curing heat
DRIFT_CHANCE = 0.15  # that the heat moves one level more up, and likewise down
PART_VALUE = 2_000_000.0
COOL, HOLD, HEAT = range(3)


class Curing(gym.Env):
    """At each step, cool, hold or heat. The part must be cured, and cool again, after 40 steps.

    Scorching it ends the episode. The observation is the step, the heat and the cure so far.
    """

    def __init__(self, unit: float = 1.0) -> None:
        self.unit = unit
        high = np.array([STEPS, SCORCHES_AT, CURE_NEEDED], np.float32)
        self.observation_space = gym.spaces.Box(0, high)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.state = (0, 0, 0)
        return self.observe(), {}

    def step(self, action: int) -> tuple:
        time, heat, cure = self.state
        draw = self.np_random.random()
        drift = (draw < DRIFT_CHANCE) - (draw > 1 - DRIFT_CHANCE)
        heat = min(max(heat + int(action) - HOLD + drift, 0), SCORCHES_AT)
        cure = min(cure + (heat >= CURES_FROM), CURE_NEEDED)
        self.state = (time + 1, heat, cure)
        ended = time + 1 == STEPS or heat == SCORCHES_AT
        sound = ended and cure == CURE_NEEDED and heat <= UNLOADS_AT
        return self.observe(), sound * PART_VALUE * self.unit, ended, False, {}

    def observe(self) -> np.ndarray:
        return np.array(self.state, np.float32)
