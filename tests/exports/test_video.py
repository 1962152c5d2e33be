import os
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from sample_policies import make_run

import qvkeras

HALF_WHITE = np.tile(np.arange(10) >= 5, (10, 1))
IN_COLOUR = np.dstack([HALF_WHITE] * 3)


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    policy = qvkeras.load(make_run(tmp_path_factory.mktemp("film") / "run", "mlp"))

    def last_frame(draw):
        class Drawn(CartPoleEnv):
            def render(self):
                return draw()

        options = {"episodes": 1, "max_steps": 2, "video": "a.mp4"}
        qvkeras.evaluate(policy, lambda: Drawn(render_mode="rgb_array"), **options)
        about, *frames = imageio_ffmpeg.read_frames("a.mp4")
        return np.frombuffer(frames[-1], np.uint8).reshape(*about["size"], 3)

    return last_frame


@pytest.mark.parametrize(
    "frame",
    [IN_COLOUR * 0.8, IN_COLOUR * 204.0, HALF_WHITE * 204, np.dstack([HALF_WHITE * 0.8] * 4)],
    ids=["to 1", "to 255", "grey", "alpha"],
)
def test_any_kind_of_frame_gives_the_picture(film, frame):
    np.testing.assert_allclose(film(lambda: frame)[80, [40, 120]], [[0] * 3, [204] * 3], atol=6)


def test_a_game_that_draws_nothing_under_the_dummy_driver_is_filmed(film, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert film(lambda: IN_COLOUR & (os.environ["SDL_VIDEODRIVER"] != "dummy")).max() > 240
    assert os.environ["SDL_VIDEODRIVER"] == "dummy"


@pytest.mark.parametrize(
    ("frame", "error", "message"),
    [
        (np.zeros((8, 8, 3), np.uint8), qvkeras.RunFailed, "drew nothing"),
        (np.full((8, 8, 3), [9, 99, 199], np.uint8), qvkeras.RunFailed, "drew nothing"),
        (None, qvkeras.InputError, "gave NoneType"),
    ],
)
def test_a_blank_film_is_no_success(film, frame, error, message):
    with pytest.raises(error, match=message):
        film(lambda: frame)
    assert not list(Path().iterdir())
