"""The training work that is timed by the step. Every contestant reads the same description."""

from typing import NamedTuple

from qvkeras.spec.registry import Registry


class Work(NamedTuple):
    """What both sides do."""

    env: str = "CartPole-v1"
    hidden: tuple[int, ...] = (50, 100)
    batch: int = 16
    train_every: int = 1
    n_step: int = 1
    capacity: int = 65_536
    rate: float = 1e-3
    epsilon: float = 0.1
    copies: int = 1
    quantiles: int = 0
    cores: int = 1
    peer: str = "sb3"
    peer_steps: int = 3000


class Case(NamedTuple):
    """The work, and what only our side is told."""

    work: Work = Work()
    steps: int = 100_000
    agent: str = "dqn"
    engine: str = "auto"
    preset: str | None = None  # in place of the settings that copy the peer's
    settings: tuple[tuple[str, object], ...] = ()
    wrappers: tuple[str, ...] = ()
    env_workers: int = 1
    checked: bool = True


QBERT = Work("QbertNoFrameskip-v4", (), 32, 4, 1, 10_000, 1e-4, 0.01, copies=8, peer_steps=640)
ATARI = Case(QBERT, 1600, settings=(("clip_rewards", True), ("terminal_on_life_loss", True)))
MINATAR = Work("MinAtar/SpaceInvaders-v1", (), 32, peer_steps=1500)
PQN = MINATAR._replace(batch=128, copies=128, peer="jax_pqn", peer_steps=40_960)
PQN_RULES = (
    *(("replay.type", "rollout"), ("trace_lambda", 0.65), ("n_step", 32), ("loss", "squared")),
    *(("target_network", None), ("network.conv_norm", True)),
)
DEFAULT_PRESET = Work(hidden=(64, 64), batch=64, train_every=4, capacity=300_000)
TABLE = Work("FrozenLake-v1", hidden=(), batch=1)

GOALS = {
    "compiled": Case(),
    "rejax": Case(Work(hidden=(64, 64), peer="jax_rejax", peer_steps=100_000)),
    "gymnasium": Case(steps=30_000, engine="gymnasium"),
    "16-copies": Case(Work(copies=16, peer_steps=3200), engine="gymnasium"),
    "qr-dqn": Case(Work(quantiles=51), 30_000, "qr_dqn"),
    "pqn-minatar": Case(PQN, 102_400, "pqn", settings=PQN_RULES),
    "minatar": Case(MINATAR, 8000),
    "atari": ATARI,
    "atari-2-cores": ATARI._replace(work=QBERT._replace(cores=2), env_workers=2),
    "atari-bfloat16": ATARI._replace(settings=(*ATARI.settings, ("network.precision", "bfloat16"))),
    "two-heads": Case(agent="dqv_max2"),
}
SIMULATOR = Case(
    Work("slow_simulator:SlowCartPole-v0", cores=2), 4000, "dqv_max2", preset="default"
)
EIGHT_COPIES = SIMULATOR._replace(settings=(("num_envs", 8),))
# Against our own other case, which is the first of each pair.
OWN_PAIRS = {
    "2-workers": (EIGHT_COPIES, EIGHT_COPIES._replace(env_workers=2)),
    "checks": (GOALS["gymnasium"]._replace(checked=False), GOALS["gymnasium"]),
}
WIDE = {
    "200-quantiles": Case(Work(quantiles=200, peer_steps=1000), 10_000, "qr_dqn"),
    "default-preset": Case(DEFAULT_PRESET, 200_000, "dqv_max2", preset="default"),
    "layer-norm": Case(settings=(("network.layer_norm", True),)),
    "256x256": Case(Work(hidden=(256, 256), batch=128, peer_steps=1500), 10_000),
    "million": Case(Work(capacity=1_000_000), 1_250_000),
    "prioritized": Case(
        Work(capacity=1_000_000), 1_250_000, settings=(("replay.type", "prioritized"),)
    ),
    "dict": Case(Work("dict_cart_pole:DictCartPole-v0"), 20_000),
    "lunar-lander": Case(Work("LunarLander-v3"), 20_000),
    "history": Case(steps=20_000, settings=(("history", 8),)),
    "wrapper": Case(steps=20_000, wrappers=("gymnasium.wrappers:TimeAwareObservation",)),
    "256-copies": Case(Work(copies=256, peer_steps=3072), engine="gymnasium"),
    "100-actions": Case(Work("wide_envs:Wide100x8-v0", peer_steps=1500), 10_000),
    "1000-actions": Case(Work("wide_envs:Wide1000x8-v0", peer_steps=1500), 5000),
    "500-inputs": Case(Work("wide_envs:Wide2x500-v0", peer_steps=1500), 10_000),
    "5000-inputs": Case(Work("wide_envs:Wide2x5000-v0", peer_steps=1000), 3000),
}


def _agent_case(name: str) -> Case:
    if Registry().agent(name).settings.get("network", {}).get("type") == "table":
        return Case(TABLE, 20_000, name, settings=(("optimizer.learning_rate", TABLE.rate),))
    return Case(steps=50_000, agent=name)


AGENTS = {name: _agent_case(name) for name in Registry().files("agents")}
