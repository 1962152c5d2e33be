"""Times whole commands, start-up included, as a user meets them."""

import json
import subprocess
import sys
import tempfile
import time
from statistics import median

import click

RUN = "run --agent dqv_max2 --env MountainCar-v0 --json"


def timed(words: str, folder: str) -> tuple[float, str]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "qvkeras", *words.split()]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return time.perf_counter() - started, result.stdout


@click.command(help=__doc__)
@click.option("--seeds", default=10, show_default=True, help="For `--stop-at solved`, from 1.")
def main(seeds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for words in ("--help", "agents list", "agents show dqv_max2", "agents schema"):
            print(f"{median(timed(words, folder)[0] for _ in range(5)):6.2f} s  {words}")
        for words in (f"{RUN} --out run", "eval run", "export run"):
            print(f"{timed(words, folder)[0]:6.2f} s  {words}")
        runs = [timed(f"{RUN} --stop-at solved --seed {n + 1}", folder) for n in range(seeds)]
        scores = [json.loads(summary)["best"]["mean_return"] for _, summary in runs]
        print(f"{median(seconds for seconds, _ in runs):6.2f} s  --stop-at solved, scores {scores}")


if __name__ == "__main__":
    main()
