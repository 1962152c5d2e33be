"""Times a training step beside the peers, on the same work and the same cores. Linux only.

    python benchmarks/training.py [CASE...] [--rounds N]

Each peer is installed into an environment of its own under benchmarks/.peers on first use. The
contestants take turns, and each figure is the median of the rounds.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

import click

HERE = Path(__file__).parent
PEERS = {
    "sb3": [
        "torch==2.13.0",
        "stable-baselines3==2.9.*",
        "ale-py",
        "opencv-python-headless",
        "box2d",
        "pygame-ce",
    ],
    "jax_rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
}
SMALL = {
    **{"agent": "dqn", "env": "CartPole-v1", "engine": "auto", "settings": {}, "cores": 1},
    **{"hidden": [50, 100], "batch": 16, "train_every": 1, "capacity": 65_536},
    **{"rate": 1e-3, "epsilon": 0.1, "peer": "sb3", "steps": 100_000, "peer_steps": 3000},
}
PONG = SMALL | {
    **{"env": "PongNoFrameskip-v4", "hidden": [], "batch": 32, "train_every": 4},
    **{"capacity": 10_000, "rate": 1e-4, "epsilon": 0.01, "steps": 1500, "peer_steps": 600},
    "settings": {"clip_rewards": True, "terminal_on_life_loss": True},
}
CASES: dict[str, dict[str, Any]] = {
    "compiled": SMALL,
    "gymnasium": SMALL | {"engine": "gymnasium", "steps": 30_000},
    "pong": PONG,
    "pong-2-cores": PONG | {"cores": 2},
    "rejax": SMALL | {"hidden": [64, 64], "peer": "jax_rejax", "peer_steps": 100_000},
    "dqv_max2": SMALL | {"agent": "dqv_max2"},
    "layer-norm": SMALL | {"settings": {"network.layer_norm": True}},
    "wide": SMALL | {"hidden": [256, 256], "batch": 128, "steps": 10_000, "peer_steps": 1500},
    "million": SMALL | {"capacity": 1_000_000},
    "prioritized": SMALL | {"capacity": 1_000_000, "settings": {"replay.type": "prioritized"}},
    "lunar-lander": SMALL | {"env": "LunarLander-v3", "steps": 20_000},
}


def peer_python(peer: str) -> Path:
    home = HERE / ".peers" / peer
    if not (home / ".ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *PEERS[peer]], check=True)
        (home / ".ready").touch()
    return home / "bin/python"


def seconds_a_step(python: Path, contestant: str, work: dict[str, Any]) -> float:
    cores = sorted(os.sched_getaffinity(0))[-work["cores"] :]
    result = subprocess.run(
        [python, HERE / "contestants" / f"{contestant}.py", json.dumps(work)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    if result.returncode:
        raise click.ClickException(f"{contestant} failed:\n{result.stderr}")
    return float(result.stdout.splitlines()[-1])


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--rounds", default=3, show_default=True)
def main(cases: tuple[str, ...], rounds: int) -> None:
    print(f"{'case':14}{'peer':>10}{'peer, us':>10}{'ours, us':>10}{'ratio':>8}")
    for case in cases or CASES:
        work, peer = CASES[case], CASES[case]["peer"]
        contestants = [(peer_python(peer), peer), (Path(sys.executable), "ours")]
        times = [[seconds_a_step(*each, work) for each in contestants] for _ in range(rounds)]
        theirs, ours = (1e6 * median(column) for column in zip(*times, strict=True))
        print(f"{case:14}{peer:>10}{theirs:10.1f}{ours:10.1f}{theirs / ours:7.2f}x", flush=True)


if __name__ == "__main__":
    main()
