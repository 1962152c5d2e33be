"""`policy.act` on one observation in each format, beside Stable-Baselines3's `predict`.

    python benchmarks/acting.py --peer-python PATH

Ours is the default DQV-Max2 on CartPole: Q and V networks of 64x64, with layer normalization.
The peer's is its default DQN: one 64x64 network. Each runs on one thread.
"""

import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path

import click
import gymnasium as gym

import qvkeras
from qvkeras.exports.formats import FORMATS
from qvkeras.xla.process import start_tensorflow

CALLS, ROUNDS = 2000, 9
TARGETS = {"savedmodel": 1.3, "tflite": 0.5, "onnx": 0.5}  # as a share of the peer's time
PEER = f"""
import timeit, stable_baselines3, torch
torch.set_num_threads(1)
model = stable_baselines3.DQN("MlpPolicy", "CartPole-v1", buffer_size=1, device="cpu")
observation = model.get_env().reset()[0]
act = lambda: model.predict(observation, deterministic=True)
print(min(timeit.repeat(act, number={CALLS}, repeat={ROUNDS})) / {CALLS})
"""


@click.command(help=__doc__)
@click.option("--peer-python", help="An interpreter that has stable-baselines3.")
def main(peer_python: str | None) -> None:
    peer = None
    if peer_python:
        peer = float(subprocess.check_output([peer_python, "-c", PEER], timeout=120).split()[-1])
        print(f"{'Stable-Baselines3':18}{peer * 1e6:6.1f} us")
    start_tensorflow(one_thread=True)
    observation, _ = gym.make("CartPole-v1").reset(seed=0)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "run")
        run = qvkeras.train("dqv_max2", "CartPole-v1", steps=1000, out=out, export=False)
        for format in FORMATS:
            policy = qvkeras.load(qvkeras.export(run, Path(scratch, format), format=format))
            rounds = timeit.repeat(partial(policy.act, observation), number=CALLS, repeat=ROUNDS)
            seconds = min(rounds) / CALLS
            line = f"{format:18}{seconds * 1e6:6.1f} us"
            if peer:
                line += f"  {seconds / peer:.2f}x the peer's"
                line += f" (target: at most {TARGETS[format]}x)" if format in TARGETS else ""
            print(line)


if __name__ == "__main__":
    main()
