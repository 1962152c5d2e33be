"""Pricing a perishable stock, which buyers value less as it ages."""

import math

import gymnasium as gym
import numpy as np

DAYS = 10
STOCKS = range(20, 61)  # the delivery is one of these, drawn evenly
PRICES = tuple(range(2, 42, 2))
VISITORS = 12  # a day, on average
FRESH_VALUE = 30.0  # half of the first day's visitors would pay this
AGEING = 0.85  # the share of its value that the stock keeps overnight
DISPOSAL_COST = 3.0  # of each unit that is left at the end


def mean_demand(day: int, price: float) -> float:
    value = FRESH_VALUE * AGEING**day
    return VISITORS / (1 + math.exp(6 * (price / value - 1)))


class Pricing(gym.Env):
    """Each day, set one of 20 prices. The episode ends after 10 days, or when all is sold.

    The observation is the day and the stock.
    """

    def __init__(self, unit: float = 1.0) -> None:
        self.unit = unit
        self.observation_space = gym.spaces.Box(0, np.array([DAYS, STOCKS[-1]], np.float32))
        self.action_space = gym.spaces.Discrete(len(PRICES))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.state = (0, int(self.np_random.integers(STOCKS.start, STOCKS.stop)))
        return self.observe(), {}

    def step(self, action: int) -> tuple:
        day, stock = self.state
        sold = min(self.np_random.poisson(mean_demand(day, PRICES[action])), stock)
        self.state = day, stock = day + 1, stock - sold
        ended = day == DAYS or stock == 0
        income = sold * PRICES[action] - ended * stock * DISPOSAL_COST
        return self.observe(), income * self.unit, ended, False, {}

    def observe(self) -> np.ndarray:
        return np.array(self.state, np.float32)
