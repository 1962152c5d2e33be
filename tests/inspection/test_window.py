import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces
from helpers import ROOT
from known_policies import Dice, policy_for
from PIL import ImageGrab

from qvkeras.errors import InputError
from qvkeras.inspection.opening import plan
from qvkeras.inspection.window import check_watchable, watch

CAR = ROOT / "saved_models" / "MountainCar-v0"
RED = (200, 30, 40)


def dice(kind=Dice):
    return plan(policy_for(lambda: kind(spaces.Discrete(3), spaces.Discrete(2)), lambda _: [0, 1]))


def test_without_a_display_it_points_to_a_video(cli, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")  # what SDL falls back to
    result = cli("play", CAR)
    assert result.exit_code == 2
    assert "--video" in result.stderr


def test_an_environment_that_cannot_draw_points_to_inspect():
    with pytest.raises(InputError, match=r"cannot draw.*qvkeras inspect"):
        check_watchable(dice())


@pytest.fixture
def display(monkeypatch):
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb, a virtual display")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "800x600x24"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
            monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
            yield
        finally:
            if pygame := sys.modules.get("pygame"):
                pygame.quit()  # Xlib ends a process whose server goes
            server.terminate()


def screen():
    return np.array(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]))


@pytest.mark.slow
def test_the_window_shows_the_environment_until_it_is_closed(display):
    import pygame

    class Red(Dice):
        metadata, render_mode = {"render_modes": ["rgb_array"]}, "rgb_array"

        def render(self):
            return np.full((6, 8, 3), RED, np.uint8)

    evaluation = dice(Red)
    check_watchable(evaluation)
    episodes = watch(evaluation, fps=200)
    assert [(seed, played.mean) for seed, played in [next(episodes)]] == [(0, 8)]
    assert (screen() == RED).all(axis=2).sum() == 480 * 360
    pygame.event.post(pygame.event.Event(pygame.WINDOWCLOSE))
    assert list(episodes) == []


@pytest.mark.slow
def test_the_command_plays_until_ctrl_c(display):
    command = [sys.executable, "-m", "qvkeras", "play", CAR, "--fps", "1000"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            first, picture = process.stdout.readline(), screen()
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert first.startswith("Seed 0: −")
    assert 0.9 < (picture == 255).all(axis=2).sum() / (600 * 400) < 1  # a car on a white hill
    assert process.returncode == 130
    assert errors.endswith("Stopped.\n")
