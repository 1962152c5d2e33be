"""MinAtar's games, which are registered on first use."""

from typing import Any

import gymnasium as gym

from qvkeras.errors import import_extra

PREFIX = "MinAtar/"


def register() -> None:
    if f"{PREFIX}Breakout-v1" not in gym.registry:
        import_extra("minatar.gym", "minatar").register_envs()


class ForgetLastAction(gym.Wrapper):
    """A sticky action would otherwise carry over from one episode into the next."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.get_wrapper_attr("game").last_action = 0
        return self.env.reset(**options)
