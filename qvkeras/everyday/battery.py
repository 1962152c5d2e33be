"""Trading power with a grid battery, against a price with a daily shape and random swings."""

import gymnasium as gym
import numpy as np

CAPACITY = 6  # blocks
BLOCK = 20.0  # MWh
FLOWS = (-2, -1, 0, 1, 2)  # blocks bought, for each action
EFFICIENCY = 0.9  # the share of stored energy that reaches the grid
WEAR_COST = 60.0  # times the square of the flow
DAILY_PRICES = (45, 30, 35, 85, 110, 60, 35, 40, 95, 140, 105, 65)  # a MWh, every two hours
SWINGS = (0.5, 0.7, 1.0, 1.4, 2.0)  # the market multiplies the price by one of these
MOVE_CHANCE = 0.2  # that it moves one level up, and likewise down


class Battery(gym.Env):
    """Every two hours, sell or buy up to two blocks. The reward is the cash flow.

    The observation is the period of the day, the price and the stored energy.
    """

    def __init__(self, unit: float = 1.0, bonus: float = 0.0) -> None:
        self.unit, self.bonus = unit, bonus
        self.observation_space = gym.spaces.Dict(
            period=gym.spaces.Discrete(len(DAILY_PRICES)),
            price=gym.spaces.Box(0, max(DAILY_PRICES) * max(SWINGS), (1,)),
            stored=gym.spaces.Box(0, CAPACITY * BLOCK, (1,)),
        )
        self.action_space = gym.spaces.Discrete(len(FLOWS))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.state = (0, len(SWINGS) // 2, 0)
        return self.observe(), self.info()

    def step(self, action: int) -> tuple:
        period, swing, charge = self.state
        flow = min(max(FLOWS[action], -charge), CAPACITY - charge)
        bought = flow * BLOCK * (1 if flow > 0 else EFFICIENCY)
        cost = bought * DAILY_PRICES[period] * SWINGS[swing] + WEAR_COST * flow**2
        draw = self.np_random.random()
        move = (draw < MOVE_CHANCE) - (draw > 1 - MOVE_CHANCE)
        swing = min(max(swing + move, 0), len(SWINGS) - 1)
        self.state = ((period + 1) % len(DAILY_PRICES), swing, charge + flow)
        return self.observe(), self.bonus - cost * self.unit, False, False, self.info()

    def observe(self) -> dict:
        period, swing, charge = self.state
        return {
            "period": period,
            "price": np.array([DAILY_PRICES[period] * SWINGS[swing]], np.float32),
            "stored": np.array([charge * BLOCK], np.float32),
        }

    def info(self) -> dict:
        legal = [0 <= self.state[2] + flow <= CAPACITY for flow in FLOWS]
        return {"action_mask": np.array(legal, np.int8)}
