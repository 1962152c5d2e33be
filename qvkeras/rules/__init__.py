"""The mathematics, as pure functions of tensors. Start at `targets` and `returns`."""

from qvkeras.rules import targets  # registers the built-in ones

__all__ = ["targets"]
