"""`qvkeras serve` on one core under wrk: rate, latency, failures as versions arrive, memory.

    python benchmarks/serving.py

Needs Linux and wrk. Each request is one CartPole observation for the default DQV-Max2.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import httpx
import psutil

CONNECTIONS = 8
SECONDS_A_VERSION = 2
QVKERAS = [sys.executable, "-m", "qvkeras"]
WRK_SCRIPT = """
wrk.method = "POST"
wrk.body = '{"instances": [[0.01, -0.02, 0.03, 0.04]]}'
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "rate": %f, "p99_ms": %f, "failed": %d}',
    summary.requests, summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def on_core(index: int) -> Callable[[], None]:
    core = sorted(os.sched_getaffinity(0))[index]
    return lambda: os.sched_setaffinity(0, {core})


def measure(
    label: str, server: psutil.Process, url: str, seconds: int, meanwhile: Callable[[], None] | None
) -> None:
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", "post.lua", url]
    cpu_before = sum(server.cpu_times()[:2])
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=on_core(-1)) as wrk:
        if meanwhile:
            meanwhile()
        found = json.loads(wrk.communicate(timeout=seconds + 30)[0].splitlines()[-1])
    cpu = (sum(server.cpu_times()[:2]) - cpu_before) / found["requests"]
    print(
        f"{label:16}{found['rate']:7,.0f} requests/s, {cpu * 1e6:4.0f} us of CPU each, "
        f"p99 {found['p99_ms']:6.2f} ms, {found['failed']} of {found['requests']:,} failed, "
        f"{server.memory_info().rss / 2**20:.1f} MiB"
    )


def add_versions(count: int) -> None:
    for number in range(2, 2 + count):
        shutil.copytree("model/1", f"model/{number}")  # in place, as a careless copy would
        time.sleep(SECONDS_A_VERSION)


@click.command(help=__doc__)
@click.option("--format", default="savedmodel", help="The export to serve.")
@click.option("--seconds", default=5, help="Of each phase.")
def main(format: str, seconds: int) -> None:
    if not shutil.which("wrk"):
        raise click.UsageError("This needs wrk on the PATH.")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("post.lua").write_text(WRK_SCRIPT)
        for words in (
            "run --agent dqv_max2 --env CartPole-v1 --steps 1000 --out run",
            f"export run --to model --format {format}",
        ):
            subprocess.run([*QVKERAS, *words.split()], check=True, capture_output=True, timeout=120)
        command = [*QVKERAS, "serve", "model", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=on_core(0)) as process:
            try:
                model = process.stdout.readline().decode().split()[-1]
                server, url = psutil.Process(process.pid), f"{model}:predict"
                count = seconds * 2 // SECONDS_A_VERSION - 1
                measure("Warm-up", server, url, 1, None)
                measure("Steady", server, url, seconds, None)
                measure(
                    f"{count} new versions", server, url, seconds * 2, lambda: add_versions(count)
                )
                measure("Steady again", server, url, seconds, None)
                status = httpx.get(model, trust_env=False).json()["model_version_status"]
                print(f"Serving version {status[0]['version']} of {count + 1}")
            finally:
                process.terminate()


if __name__ == "__main__":
    main()
