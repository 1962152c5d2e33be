"""Running qvkeras and its peers, each in a process of its own on chosen cores. Linux only."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import click

HERE = Path(__file__).parent
PEERS = {
    "sb3": [
        "torch==2.13.0",
        "stable-baselines3==2.9.*",
        "sb3-contrib==2.9.*",
        "ale-py",
        "box2d",
        "minatar",
        "opencv-python-headless",
        "pygame-ce",
    ],
    "jax_rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
}


class Finished(NamedTuple):
    seconds: float
    stdout: str


def peer_python(peer: str) -> Path:
    """The interpreter of a peer's own environment, which is made on first use."""
    peer = "jax_rejax" if peer.startswith("jax") else peer
    home, wanted = HERE / ".peers" / peer, "\n".join(PEERS[peer])
    installed = home / ".ready"
    if not installed.exists() or installed.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *PEERS[peer]], check=True)
        installed.write_text(wanted)
    return home / "bin/python"


def timed(*command: str | Path, cores: int = 2, folder: str | None = None) -> Finished:
    allowed = sorted(os.sched_getaffinity(0))[-cores:]
    started = time.perf_counter()
    result = subprocess.run(
        command,
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    if result.returncode:
        raise click.ClickException(f"{command} failed:\n{result.stderr}")
    return Finished(time.perf_counter() - started, result.stdout)


def qvkeras(words: str, folder: str) -> Finished:
    return timed(sys.executable, "-m", "qvkeras", *words.split(), folder=folder)
