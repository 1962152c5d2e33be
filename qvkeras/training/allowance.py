"""Keeping the steps of evaluation in proportion to those of training.

An episode that starts is always finished. So one starts only while there is room for a long one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from qvkeras.training.play import Episodes, Player


@dataclass
class Ledger:
    """What evaluation has cost, and what is known of the lengths of episodes."""

    cap: int  # no episode is longer
    is_limited: bool = True  # or else the cap is only ours, and says nothing of the episodes
    spent: int = 0
    longest: int = 0  # in training or evaluation
    typical: float = 0.0  # in the last evaluation

    @property
    def room(self) -> int:
        """How long an episode may turn out to be."""
        return self.cap if self.is_limited else min(self.cap, 2 * self.longest or self.cap)

    def cost_of(self, episodes: int) -> float:
        return (episodes - 1) * (self.typical or self.longest or self.cap) + self.room

    def play(
        self, player: Player, seeds: Sequence[int], steps: float, least: int = 0
    ) -> Episodes | None:
        """As many of the episodes as fit in `steps`, but at least `least`. None if that is none."""
        waves, count = [], 0
        while (
            size := int(min(len(seeds) - count, max(least - count, self._fit(steps, count))))
        ) > 0:
            waves.append(wave := player.play(seeds[count : count + size]))
            count, steps = count + size, steps - wave.steps
            self.longest = max(self.longest, int(wave.lengths.max()))
        if not waves:
            return None
        played = Episodes.join(waves)
        self.spent, self.typical = self.spent + played.steps, played.steps / count
        return played

    def _fit(self, steps: float, finished: int) -> float:
        """A model may never end an episode. So a guess is trusted only as far as it has held."""
        return max(steps / self.cap, min(steps / self.room, max(1, finished)))
