"""Scores after 20,000 steps on other people's environments, beside Stable-Baselines3's DQN.

    python benchmarks/other_packages.py TASK WHO...

WHO is sb3 or an agent's name. Both environments need minigrid and highway-env. Every model is
scored on the same greedy episodes.
"""

import json
import tempfile
from statistics import mean

import click
from processes import HERE, peer_python, qvkeras, timed

STEPS, EPISODES, SEEDS = 20_000, 30, range(3)
TASKS = {
    "minigrid": ("minigrid:MiniGrid-Empty-5x5-v0", "--wrapper minigrid.wrappers:ImgObsWrapper"),
    "highway": ("highway_env:highway-fast-v0", ""),
}


def score(task: str, who: str, seed: int) -> float:
    env, options = TASKS[task]
    if who == "sb3":
        words = map(str, (env, seed, STEPS, EPISODES))
        return float(
            timed(peer_python("sb3"), HERE / "contestants/sb3_recipes.py", *words).stdout.split()[
                -1
            ]
        )
    run = f"run --agent {who} --env {env} {options} --seed {seed} --steps {STEPS} --json"
    with tempfile.TemporaryDirectory() as folder:
        finished = qvkeras(f"{run} --set evaluation.final_episodes={EPISODES}", folder)
    return json.loads(finished.stdout)["best"]["mean_return"]


@click.command(help=__doc__)
@click.argument("task", type=click.Choice(list(TASKS)))
@click.argument("contestants", nargs=-1, required=True)
def main(task: str, contestants: tuple[str, ...]) -> None:
    for who in contestants:
        scores = []
        for seed in SEEDS:
            scores.append(score(task, who, seed))
            print(f"{task} {who}, seed {seed}: {scores[-1]:.3f}", flush=True)
        print(f"{task} {who}: {mean(scores):.3f}", flush=True)


if __name__ == "__main__":
    main()
