"""A digest of the code and files that a run's results depend on."""

from qvkeras.envs.source import EnvSource


def code_digest(env: EnvSource) -> str:
    return env.id
