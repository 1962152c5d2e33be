"""Playing in a window. It shows the frames that a video would, so closing it always works."""

import os
import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

from qvkeras.envs.copies import LocalCopies
from qvkeras.envs.meter import Meter
from qvkeras.errors import InputError, import_extra
from qvkeras.exports.evaluate import Evaluation
from qvkeras.exports.video import Camera
from qvkeras.inspection.opening import loaded
from qvkeras.training.play import Episodes, GymnasiumPlayer

LEAST_SIDE = 480
PAUSE_SECONDS = 0.6  # on an episode's last frame
_UNSEEN_DRIVERS = ("dummy", "offscreen", "evdev")


class _Closed(Exception):
    """The user closed the window."""


def check_watchable(evaluation: Evaluation) -> None:
    with evaluation.source.opened() as env:
        if "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(
                f"{evaluation.source.id} cannot draw itself: its render_modes lack 'rgb_array', "
                "which `play` and `eval --video` need. `qvkeras inspect` shows what the policy "
                "does without it."
            )
    pygame = _pygame()
    with suppress(pygame.error):
        pygame.display.init()
    has_display = pygame.display.get_init() and pygame.display.get_driver() not in _UNSEEN_DRIVERS
    pygame.display.quit()
    if not has_display:
        raise InputError(
            "There is no display to open a window on. Film an episode instead: "
            "qvkeras eval RUN_OR_MODEL --video episode.mp4"
        )


def watch(evaluation: Evaluation, fps: float | None) -> Generator[tuple[int, Episodes], None, None]:
    """Each episode with its seed as it ends, until there are no more or the window is closed."""
    policy, source, settings = loaded(evaluation), evaluation.source, evaluation.settings
    with source.opened(render_mode="rgb_array") as env:
        env.reset(seed=0)
        title = f"{policy.card.agent.name} on {source.label}"
        window = _Window(title, Camera(env), fps or env.metadata.get("render_fps") or 30)
        copies = LocalCopies(lambda: env, evaluation.spaces, settings, 1)
        player = GymnasiumPlayer(copies, policy.predict, settings, evaluation.cap)
        player.before_step, player.meter = window.show, Meter(tell=lambda _: None)
        with closing(window), suppress(_Closed):
            for seed in evaluation.seeds:
                yield seed, player.play([seed])
                window.show(PAUSE_SECONDS)


class _Window:
    """Apart from pygame's main window, which an environment may take for itself."""

    def __init__(self, title: str, camera: Camera, fps: float) -> None:
        self._pygame, self._camera, self._period = _pygame(), camera, 1 / fps
        self._pygame.display.init()
        zoom = max(1, LEAST_SIDE // max(camera.size))
        size = [side * zoom for side in camera.size]
        self._window = self._pygame.Window(title, size, resizable=True)
        self._shown_at = time.monotonic()

    def show(self, seconds: float = 0) -> None:
        """Draws the present picture, and keeps the pace."""
        self._heed_events()  # first, as an environment's render may empty the queue
        pygame, surface = self._pygame, self._window.get_surface()
        frame = pygame.image.frombuffer(self._camera.picture(), self._camera.size, "RGB")
        place = frame.get_rect().fit(surface.get_rect())
        surface.fill("black")
        surface.blit(pygame.transform.scale(frame, place.size), place)
        self._window.flip()
        until = self._shown_at + max(seconds, self._period)
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.02))
            self._heed_events()
        self._shown_at = time.monotonic()

    def close(self) -> None:
        self._window.destroy()

    def _heed_events(self) -> None:
        pygame = self._pygame
        for event in pygame.event.get():
            is_escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
            if is_escape or event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
                raise _Closed


def _pygame() -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pygame = import_extra("pygame", "video")
    if not hasattr(pygame, "Window"):
        raise InputError(
            "This needs pygame-ce: pip uninstall pygame, then pip install -U pygame-ce"
        )
    return pygame
