"""The name and the colour of each action, which stay the same all over a page."""

import matplotlib
import numpy as np
from matplotlib.colors import to_hex, to_rgba_array

from qvkeras.envs.spaces import Spaces
from qvkeras.reports.style import COLOURS

SCALE = "turbo"
OTHER = "#a0a0a0"


class Palette:
    """Many numbered actions lie on a scale. Of many combinations, the commonest get a colour."""

    def __init__(self, spaces: Spaces, times_taken: np.ndarray) -> None:
        self.spaces, count = spaces, spaces.action_count
        self.is_scale = count > len(COLOURS) and len(spaces.action_counts) == 1
        self.named = np.sort(np.argsort(-times_taken, kind="stable")[: len(COLOURS)])
        if self.is_scale:
            self.colours = matplotlib.colormaps[SCALE](np.linspace(0.04, 0.96, count))
        else:
            self.colours = to_rgba_array([OTHER] * count)
            self.colours[self.named] = to_rgba_array(COLOURS[: len(self.named)])

    def label(self, action: int) -> str:
        return str(self.spaces.actions[action].tolist())

    def colour(self, action: int) -> str:
        return to_hex(self.colours[action])
