"""Playing a policy, and random actions beside it, within a bounded effort."""

import time
from contextlib import closing
from typing import NamedTuple, cast

import numpy as np

from qvkeras.envs.copies import Copies
from qvkeras.envs.workers import copies_of
from qvkeras.exports.evaluate import Evaluation
from qvkeras.inspection.recording import Recorder
from qvkeras.training.play import SIDE_BY_SIDE, Arrays, Episodes, GymnasiumPlayer, Predict

# For the policy, and again for random play. No episode starts that would go beyond either.
SECONDS, STEPS = 30, 100_000
FEWEST_EPISODES = 2  # which give a standard error
SHORTEST_CAP = 50
TIMED_STEPS = 6


class Played(NamedTuple):
    recorder: Recorder
    policy: Episodes
    random: Episodes
    cap: int  # below the evaluation's, if the environment is too slow for whole episodes


def play_both(evaluation: Evaluation, predict: Predict, *, bounded: bool, may_cut: bool) -> Played:
    spaces, settings, seeds = evaluation.spaces, evaluation.settings, evaluation.seeds
    width = 1 if settings.single_env else SIDE_BY_SIDE
    copies = copies_of(evaluation.source, spaces, settings, width, evaluation.env_workers)
    with closing(copies):
        cap = evaluation.cap
        if bounded and may_cut:
            cap = min(cap, _affordable_cap(_random_player(copies, evaluation, TIMED_STEPS), seeds))
        recorder = Recorder(copies, predict)
        player = GymnasiumPlayer(cast(Copies, recorder), recorder.predict, settings, cap)
        player.meter.begin("Playing the policy")
        policy = _play(player, seeds, bounded)
        random = _play(
            _random_player(copies, evaluation, cap), seeds[: len(policy.returns)], bounded
        )
    return Played(recorder, policy, random, cap)


def _random_player(copies: Copies, evaluation: Evaluation, cap: int) -> GymnasiumPlayer:
    """One that explores at every step, and so needs no model."""

    def nothing(inputs: Arrays) -> Arrays:
        rows = len(next(iter(inputs.values())))
        shape = rows, copies.spaces.action_count
        return {"action": np.zeros(rows, int), "q_values": np.broadcast_to(0.0, shape)}

    always = evaluation.settings.evaluation.model_copy(update={"epsilon": 1.0})
    settings = evaluation.settings.model_copy(update={"evaluation": always})
    player = GymnasiumPlayer(copies, nothing, settings, cap)
    player.meter.begin("Playing at random")
    return player


def _affordable_cap(pilot: GymnasiumPlayer, seeds: range) -> int:
    """A round number of steps, at which the fewest episodes fit into the time."""
    times: list[float] = []
    pilot.before_step = lambda: times.append(time.monotonic())
    pilot.play(seeds[:1])
    pace = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    steps = SECONDS / FEWEST_EPISODES / max(pace, 1e-9)
    return max(SHORTEST_CAP, int(float(f"{steps:.0e}")))


def _play(player: GymnasiumPlayer, seeds: range, bounded: bool) -> Episodes:
    """In growing rounds. Each is played to its end, as dropping long episodes would be a bias."""
    rounds: list[Episodes] = []
    done, count, started = 0, FEWEST_EPISODES, time.monotonic()
    while next_seeds := seeds[done : done + count]:
        rounds.append(player.play(next_seeds))
        done += len(next_seeds)
        count = 3 * done
        if bounded:
            steps = sum(each.steps for each in rounds)
            spent = max(steps / STEPS, (time.monotonic() - started) / SECONDS)
            count = min(count, max(0, int(done / spent) - done))
    return Episodes.join(rounds)
