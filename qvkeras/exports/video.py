"""Filming an episode. Frames stream to FFmpeg, so a long one takes no more memory."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from qvkeras.errors import InputError, RunFailed, import_extra
from qvkeras.files import atomic_write

MAX_FRAMES = 30_000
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
def filming(env: gym.Env, path: Path) -> Iterator[Callable[[], None]]:
    """Gives a function that adds the environment's present picture to the film."""
    if env.render_mode != "rgb_array" or "rgb_array" not in env.metadata.get("render_modes", ()):
        raise InputError("The environment cannot be filmed: it needs render_mode='rgb_array'.")

    def picture() -> np.ndarray:
        try:
            return np.ascontiguousarray(np.asarray(env.render(), np.uint8)[..., :3])
        except gym.error.DependencyNotInstalled as error:
            import_extra("pygame", "video")
            raise InputError(f"The environment cannot be filmed: {error}") from error

    env.reset(seed=0)
    height, width, _ = picture().shape
    options = _ENCODINGS[path.suffix.lower()] | {"fps": env.metadata.get("render_fps") or 30}
    write_frames = import_extra("imageio_ffmpeg", "video").write_frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path.absolute()) as file:  # absolute, or FFmpeg may see an option or a URL
        frames = write_frames(file.name, (width, height), ffmpeg_log_level="error", **options)
        with closing(frames):
            frames.send(None)
            yield lambda: frames.send(picture())
        if not Path(file.name).stat().st_size:
            raise RunFailed(f"FFmpeg could not write {path}.")
