"""Small environments with the habits of real ones. Ids: `field.small_envs:Name-v0`."""

import ctypes
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Signs(gym.Env):
    """Ten signs, each pointing left or right. Following one pays `pay`."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.passed, self.sign = 0, self.draw()
        return self.view(), {}

    def step(self, action):
        reward = self.pay * (action == self.sign)
        self.passed, self.sign = self.passed + 1, self.draw()
        return self.view(), reward, self.passed == 10, False, {}

    def draw(self):
        return int(self.np_random.integers(2))

    def view(self):
        return np.float32([1 - self.sign, self.sign])


class Sloppy(Signs):
    """A dim board with loose bounds, arrays for scalars, no last observation, and a bad `close`."""

    observation_space = spaces.Box(-10_000, 10_000, (6, 6, 1))

    def view(self):
        return np.repeat([1 - self.sign, self.sign], 18).reshape(6, 6).tolist()

    def step(self, action):
        view, reward, over, *_ = super().step(action)
        return None if over else view, np.array([reward]), np.array([over]), 0, None

    def close(self):
        raise OSError("already closed")


class Wide(Signs):
    observation_space = spaces.Box(0, 1, (10_000,))

    def view(self):
        return np.tile(super().view(), 5000)


class Licensed(Signs):
    """Only `seats` copies can be open."""

    seated: ClassVar = set()

    def __init__(self, seats=1):
        if len(self.seated) == seats:
            raise ConnectionRefusedError("no seat is free")
        self.seated.add(self)
        super().__init__()

    def close(self):
        self.seated.discard(self)


class Remote(Signs):
    """Every copy is a handle on one simulator."""

    simulator = Signs()

    def reset(self, **options):
        return self.simulator.reset(**options)

    def step(self, action):
        return self.simulator.step(action)


class SharedDice(Signs):
    """Copies have their own state, but one generator."""

    def reset(self, *, seed=None, options=None):
        SharedDice.dice = np.random.default_rng(seed)
        return super().reset(seed=seed)

    def draw(self):
        return int(self.dice.integers(2))


class Clockwork(Signs):
    """No seed reaches its signs."""

    ticks = itertools.count()

    def draw(self):
        return next(self.ticks).bit_count() % 2


class Mishap(Signs):
    """Goes wrong `how`, in episode `seed` or else at a copy's step `at` of training."""

    def __init__(self, how, at=None, seed=None, simulator=False):
        super().__init__()
        self.how, self.at, self.bad_seed, self.age, self.is_stuck = how, at, seed, 0, False
        self.wants_simulator = simulator

    def step(self, action):
        self.age += 2**30 <= self.np_random_seed < 3 * 2**29
        answer = super().step(action)
        is_due = self.age == self.at or self.np_random_seed == self.bad_seed
        if is_due and not Path("mended").exists():
            if self.wants_simulator:
                simulator = subprocess.Popen(["sleep", "600"])
                Path(f"simulator-{simulator.pid}").touch()
            return getattr(self, self.how)(*answer) or answer
        return answer

    def close(self):
        if self.is_stuck:
            time.sleep(600)

    def throw(self, *_):
        raise ConnectionError("the line dropped")

    def leave(self, *_):
        sys.exit(0)

    def die(self, *_):
        os._exit(3)

    def nan(self, view, _, *rest):
        return view, float("nan"), *rest

    def dawdle(self, *_):
        Path("waiting").touch()
        time.sleep(0.3)

    def hang(self, *_):
        self.is_stuck = True
        Path("waiting").touch()
        time.sleep(600)

    def hang_in_c(self, *_):
        library, lock = ctypes.CDLL(None), ctypes.create_string_buffer(64)
        library.pthread_mutex_lock(lock)
        Path("waiting").touch()
        library.pthread_mutex_lock(lock)  # no signal ends this wait


class Sours(gym.Env):
    """Action 1 pays. A copy trains the opposite after `turn` steps, and gives NaN at 3 `turn`."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, turn):
        self.turn, self.age = turn, 0

    def reset(self, *, seed=None, options=None):
        self.is_training = 2**30 <= seed < 3 * 2**29
        return 0, {}

    def step(self, action):
        self.age += self.is_training
        reward = 1 - action if self.is_training and self.age > self.turn else action
        return 0, np.nan if self.age == 3 * self.turn else reward, True, False, {}


class Rooms(gym.Env):
    """Four tasks with known values, in offset and composite spaces. Doors are MultiDiscrete.

    LOOP pays 1 for ever, and is cut at 5 steps. HALL leads to TOLL, whose one legal door pays -10.
    The STAIRS are cut on reaching the TOP, which pays 5. LOBBY leads to QUIZ, where one door pays.
    """

    LOOP, HALL, TOLL, STAIRS, _, _, TOP, LOBBY, QUIZ, OUT = range(-1, 9)
    RIGHT_DOOR = (1, -1)
    observation_space = spaces.Dict(
        room=spaces.Discrete(10, start=-1),
        rest=spaces.Tuple([spaces.MultiBinary(2), spaces.Box(-np.inf, np.inf, (1,), np.float64)]),
    )
    action_space = spaces.MultiDiscrete([2, 3], dtype=np.int32, start=[0, -1])

    @classmethod
    def view(cls, room):
        return {"room": room, "rest": (np.int8([room % 2, 1]), np.array([1000.0 + 50 * room]))}

    @classmethod
    def mask(cls, room):
        return {cls.TOLL: [0, 1, 0, 0, 1], cls.OUT: [0] * 5}.get(room, [1] * 5)

    def action_masks(self):
        return self.mask(self.room)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        starts = [self.LOOP, self.HALL, self.STAIRS, self.TOP, self.LOBBY]
        self.room, self.time = starts[self.np_random.integers(5)], 0
        return self.view(self.room), {}

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == np.int32, action
        assert self.room != self.TOLL or tuple(action) == (1, 1), "an illegal door"
        quiz = float(tuple(action) == self.RIGHT_DOOR)
        last_pay = {self.TOLL: -10.0, self.TOP: 5.0, self.QUIZ: quiz}
        reward, self.time = last_pay.get(self.room, self.room == self.LOOP), self.time + 1
        self.room = self.OUT if self.room in last_pay else self.room + (self.room != self.LOOP)
        is_cut = self.time == 5 or self.room == self.TOP
        return self.view(self.room), reward, self.room == self.OUT, is_cut, {}


for kind in (Signs, Sloppy, Wide, Licensed, Remote, SharedDice, Clockwork, Mishap, Sours):
    gym.register(f"{kind.__name__}-v0", kind)
gym.register("Rooms-v0", lambda: gym.wrappers.Autoreset(Rooms()))
gym.register("Normalized-v0", lambda: gym.wrappers.NormalizeObservation(Signs()))
