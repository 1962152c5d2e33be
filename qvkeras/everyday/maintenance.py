"""Servicing a machine that wears, where a breakdown is rare and very costly."""

import gymnasium as gym

MAX_WEAR = 19
WEAR_CHANCE = 0.4  # of one more level, each week
WASTE = 150.0  # a week, for each level of wear
SERVICE_COST, REPLACEMENT_COST, BREAKDOWN_COST = 9_000.0, 25_000.0, 120_000.0
SERVICE_GAIN = 4  # levels of wear
BREAKDOWN_CHANCE = tuple(0.1 * (wear / MAX_WEAR) ** 3 for wear in range(MAX_WEAR + 1))
RUN, SERVICE, REPLACE = range(3)


class Maintenance(gym.Env):
    """Each week, run the machine as it is, service it first, or replace it first.

    The observation is its level of wear. A breakdown's cost includes a new machine.
    """

    def __init__(self, unit: float = 1.0, bonus: float = 0.0) -> None:
        self.unit, self.bonus = unit, bonus
        self.observation_space = gym.spaces.Discrete(MAX_WEAR + 1)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.state = 0
        return self.observe(), {}

    def step(self, action: int) -> tuple:
        wear, cost = self.state, 0.0
        if action == SERVICE:
            wear, cost = max(wear - SERVICE_GAIN, 0), SERVICE_COST
        elif action == REPLACE:
            wear, cost = 0, REPLACEMENT_COST
        cost += WASTE * wear
        if self.np_random.random() < BREAKDOWN_CHANCE[wear]:
            wear, cost = 0, cost + BREAKDOWN_COST
        elif self.np_random.random() < WEAR_CHANCE:
            wear = min(wear + 1, MAX_WEAR)
        self.state = wear
        return self.observe(), self.bonus - cost * self.unit, False, False, {}

    def observe(self) -> int:
        return self.state
