"""Filming an episode. Frames stream to FFmpeg, so a long one takes no more memory."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from qvkeras.errors import InputError, RunFailed, import_extra
from qvkeras.files import atomic_write

MAX_FRAMES = 30_000
LEAST_SIDE = 160  # a smaller picture is enlarged, as codecs and players would blur it
# A palette for each frame, as one for the whole film would have to wait for its end.
_PALETTES = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
_ENCODINGS: dict[str, dict[str, Any]] = {
    ".mp4": {"macro_block_size": 2, "output_params": ["-f", "mp4"]},
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "quality": None,
        "macro_block_size": 1,
        "output_params": ["-vf", _PALETTES, "-f", "gif"],
    },
}


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in _ENCODINGS:
        raise InputError(f"{path}: a video's name must end in .gif or .mp4.")
    if path.exists():
        raise InputError(f"{path} exists already. Choose another name, or remove it.")
    import_extra("imageio_ffmpeg", "video")


@contextmanager
def drawing_offscreen() -> Iterator[None]:
    """Let pygame draw with no screen. Under SDL's `dummy` driver some games draw nothing."""
    drivers = {"SDL_AUDIODRIVER": os.environ.get("SDL_AUDIODRIVER", "dummy")}
    video = os.environ.get("SDL_VIDEODRIVER")
    if video == "dummy" or (not video and sys.platform == "linux"):
        drivers["SDL_VIDEODRIVER"] = "offscreen"
    before = {name: os.environ[name] for name in drivers if name in os.environ}
    os.environ.update(drivers)
    try:
        yield
    finally:
        for name in drivers:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def filming(env: gym.Env, path: Path) -> Iterator[Callable[[], None]]:
    """Gives a function that adds the environment's present picture to the film."""
    if env.render_mode != "rgb_array" or "rgb_array" not in env.metadata.get("render_modes", ()):
        raise InputError("The environment cannot be filmed: it needs render_mode='rgb_array'.")
    env.reset(seed=0)
    camera = Camera(env)
    options = _ENCODINGS[path.suffix.lower()] | {"fps": env.metadata.get("render_fps") or 30}
    write_frames = import_extra("imageio_ffmpeg", "video").write_frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path.absolute()) as file:  # absolute, or FFmpeg may see an option or a URL
        frames = write_frames(file.name, camera.size, ffmpeg_log_level="error", **options)
        with closing(frames):
            frames.send(None)
            yield lambda: frames.send(camera.picture())
        if not camera.saw_something:
            raise RunFailed(
                f"The environment drew nothing: every frame is one flat colour, so {path} was not "
                "written. Mend its render(), or leave the video out."
            )
        if not Path(file.name).stat().st_size:
            raise RunFailed(f"FFmpeg could not write {path}.")


class Camera:
    """Turns what `render` gives into RGB bytes of one size."""

    def __init__(self, env: gym.Env) -> None:
        self._env, self._white = env, 1.0  # floats run to 1, until one is seen to run to 255
        self._first_colour: np.ndarray | None = None
        self.saw_something = False
        self._shape = height, width, _ = self._rgb().shape
        self._zoom = math.ceil(LEAST_SIDE / max(height, width))
        self.size = (width * self._zoom, height * self._zoom)

    def picture(self) -> np.ndarray:
        frame = self._rgb()
        if frame.shape != self._shape:
            raise RunFailed(
                f"The environment's picture changed from {self._shape} to {frame.shape}. "
                "A film needs one size."
            )
        if self._first_colour is None:
            self._first_colour = frame[0, 0].copy()
        self.saw_something = self.saw_something or bool((frame != self._first_colour).any())
        if self._zoom > 1:
            frame = frame.repeat(self._zoom, axis=0).repeat(self._zoom, axis=1)
        return np.ascontiguousarray(frame)

    def _rgb(self) -> np.ndarray:
        frame = self._rendered()
        if frame.dtype.kind in "bf":
            frame = np.nan_to_num(frame.astype(np.float32))
            if frame.max() > 1.5:  # rounding and filters overshoot 1 a little
                self._white = 255.0
            frame = np.rint(frame * (255 / self._white))
        if frame.dtype != np.uint8:
            frame = frame.astype(np.float32).clip(0, 255).astype(np.uint8)
        return frame.repeat(3, axis=2) if frame.shape[2] == 1 else frame[..., :3]

    def _rendered(self) -> np.ndarray:
        try:
            rendered: Any = self._env.render()
        except gym.error.DependencyNotInstalled as error:
            import_extra("pygame", "video")
            raise InputError(f"The environment cannot be filmed: {error}") from error
        frame = np.asarray(rendered)
        if frame.ndim == 2:
            frame = frame[..., None]
        is_picture = frame.ndim == 3 and frame.shape[2] in (1, 3, 4) and frame.size > 0
        if not is_picture or frame.dtype.kind not in "biuf":
            raise InputError(
                f"The environment cannot be filmed: render() gave {type(rendered).__name__} of "
                f"shape {np.shape(rendered)}, where a picture has the shape (height, width, 3)."
            )
        return frame
