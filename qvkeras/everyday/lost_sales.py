"""Ordering stock that arrives late, where demand that is not met is lost (Zipkin, 2008)."""

import gymnasium as gym
import numpy as np

MEAN_DEMAND = 5
MAX_ORDER = 10
MAX_STOCK = 30  # deliveries beyond it are turned away


class LostSales(gym.Env):
    """Each period, order 0 to 10 units. A unit left over costs 1, and a lost sale `penalty`.

    The observation is the stock on hand, then the orders on their way, the oldest first.
    """

    def __init__(
        self, penalty: float = 4.0, lead_time: int = 2, unit: float = 1.0, bonus: float = 0.0
    ) -> None:
        if lead_time < 1:
            raise ValueError("lead_time must be at least 1.")
        self.penalty, self.lead_time, self.unit, self.bonus = penalty, lead_time, unit, bonus
        high = np.array([MAX_STOCK] + [MAX_ORDER] * (lead_time - 1), np.float32)
        self.observation_space = gym.spaces.Box(0, high)
        self.action_space = gym.spaces.Discrete(MAX_ORDER + 1)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.state = (0,) * self.lead_time
        return self.observe(), {}

    def step(self, action: int) -> tuple:
        stock, delivery, *pipeline = *self.state, int(action)
        demand = self.np_random.poisson(MEAN_DEMAND)
        left, lost = max(stock - demand, 0), max(demand - stock, 0)
        self.state = (min(left + delivery, MAX_STOCK), *pipeline)
        cost = left + self.penalty * lost
        return self.observe(), self.bonus - cost * self.unit, False, False, {}

    def observe(self) -> np.ndarray:
        return np.array(self.state, np.float32)
