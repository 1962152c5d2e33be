"""The exact model of each task, for a `unit` of 1 and no `bonus`."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from qvkeras.errors import InputError
from qvkeras.everyday import admission, battery, curing, lost_sales, maintenance, pricing
from qvkeras.everyday.mdp import MDP, Outcomes, tabulate

MAX_LEAD_TIME = 4  # each one more takes 11 times the memory


def model_of(env: Any) -> MDP:
    """`env` is a task without wrappers. Its state is overwritten."""
    return _MODELS[type(env)](env)


@cache
def _sales(mean_demand: float, stock: int) -> list[float]:
    """The chance of selling 0 to `stock` units under Poisson demand."""
    chances = [math.exp(-mean_demand) * mean_demand**n / math.factorial(n) for n in range(stock)]
    return [*chances, max(1 - math.fsum(chances), 0.0)]


def _moves(chance: float) -> list[tuple[int, float]]:
    return [(-1, chance), (0, 1 - 2 * chance), (1, chance)]


def _lost_sales(env: lost_sales.LostSales) -> MDP:
    """Built from arrays, since it has too many states to visit one by one."""
    if env.lead_time > MAX_LEAD_TIME:
        raise InputError(f"LostSales can be graded up to a lead_time of {MAX_LEAD_TIME}.")
    stocks, orders = lost_sales.MAX_STOCK + 1, lost_sales.MAX_ORDER + 1
    restocked, costs = np.zeros((stocks, orders, stocks)), np.zeros(stocks)
    deliveries = np.arange(orders)
    for stock in range(stocks):
        costs[stock] = env.penalty * lost_sales.MEAN_DEMAND  # each sale wins one penalty back
        for sold, chance in enumerate(_sales(lost_sales.MEAN_DEMAND, stock)):
            following = np.minimum(stock - sold + deliveries, lost_sales.MAX_STOCK)
            restocked[stock, deliveries, following] += chance
            costs[stock] += chance * (stock - sold - env.penalty * sold)
    states = np.indices([stocks] + [orders] * (env.lead_time - 1)).reshape(env.lead_time, -1).T
    # The rest of the pipeline, with the new order at its end, moves up unchanged.
    pipeline = sparse.eye_array(orders ** (env.lead_time - 1))
    return MDP(
        sparse.kron(sparse.csr_array(restocked.reshape(-1, stocks)), pipeline, format="csr"),
        np.repeat(-costs[states[:, :1]], orders, axis=1),
        start=(~states.any(axis=1)).astype(float),
        observations=states.astype(np.float32),
    )


def _admission(env: admission.Admission) -> MDP:
    jobs = np.bincount(admission.ARRIVALS) / len(admission.ARRIVALS)
    finish = admission.FINISH_CHANCE

    def outcomes(state: tuple[int, int], action: int) -> Outcomes:
        accepted = action == admission.ACCEPT and state[0] < admission.SERVERS
        busy, fee = state[0] + accepted, accepted * admission.FEES[state[1]]
        for done in range(busy + 1):
            chance = math.comb(busy, done) * finish**done * (1 - finish) ** (busy - done)
            for job, share in enumerate(jobs):
                yield chance * share, fee, (busy - done, job)

    return tabulate(env, {(0, job): share for job, share in enumerate(jobs)}, outcomes)


def _maintenance(env: maintenance.Maintenance) -> MDP:
    def outcomes(state: int, action: int) -> Outcomes:
        wear = (state, max(state - maintenance.SERVICE_GAIN, 0), 0)[action]
        work = (0.0, maintenance.SERVICE_COST, maintenance.REPLACEMENT_COST)[action]
        cost = work + maintenance.WASTE * wear
        breaks, wears = maintenance.BREAKDOWN_CHANCE[wear], maintenance.WEAR_CHANCE
        yield breaks, -cost - maintenance.BREAKDOWN_COST, 0
        yield (1 - breaks) * wears, -cost, min(wear + 1, maintenance.MAX_WEAR)
        yield (1 - breaks) * (1 - wears), -cost, wear

    return tabulate(env, {0: 1.0}, outcomes)


def _battery(env: battery.Battery) -> MDP:
    def outcomes(state: tuple[int, int, int], action: int) -> Outcomes:
        period, swing, charge = state
        stored = min(max(charge + battery.FLOWS[action], 0), battery.CAPACITY)
        flow = stored - charge
        price = battery.BLOCK * battery.DAILY_PRICES[period] * battery.SWINGS[swing]
        cash = price * (battery.EFFICIENCY * max(-flow, 0) - max(flow, 0))
        later = (period + 1) % len(battery.DAILY_PRICES)
        for move, chance in _moves(battery.MOVE_CHANCE):
            moved = min(max(swing + move, 0), len(battery.SWINGS) - 1)
            yield chance, cash - battery.WEAR_COST * flow**2, (later, moved, stored)

    return tabulate(env, {(0, len(battery.SWINGS) // 2, 0): 1.0}, outcomes)


def _pricing(env: pricing.Pricing) -> MDP:
    def outcomes(state: tuple[int, int], action: int) -> Outcomes:
        (day, stock), price = state, pricing.PRICES[action]
        for sold, chance in enumerate(_sales(pricing.mean_demand(day, price), stock)):
            if day + 1 == pricing.DAYS or sold == stock:
                yield chance, sold * price - (stock - sold) * pricing.DISPOSAL_COST, None
            else:
                yield chance, sold * price, (day + 1, stock - sold)

    start = {(0, stock): 1 / len(pricing.STOCKS) for stock in pricing.STOCKS}
    return tabulate(env, start, outcomes, pricing.DAYS)


def _curing(env: curing.Curing) -> MDP:
    def outcomes(state: tuple[int, int, int], action: int) -> Outcomes:
        for drift, chance in _moves(curing.DRIFT_CHANCE):
            time, heat = state[0] + 1, max(state[1] + action - curing.HOLD + drift, 0)
            cure = min(state[2] + (heat >= curing.CURES_FROM), curing.CURE_NEEDED)
            if heat >= curing.SCORCHES_AT:
                yield chance, 0.0, None
            elif time == curing.STEPS:
                sound = cure == curing.CURE_NEEDED and heat <= curing.UNLOADS_AT
                yield chance, sound * curing.PART_VALUE, None
            else:
                yield chance, 0.0, (time, heat, cure)

    return tabulate(env, {(0, 0, 0): 1.0}, outcomes, curing.STEPS)


_MODELS: dict[type, Callable[[Any], MDP]] = {
    lost_sales.LostSales: _lost_sales,
    admission.Admission: _admission,
    maintenance.Maintenance: _maintenance,
    battery.Battery: _battery,
    pricing.Pricing: _pricing,
    curing.Curing: _curing,
}
