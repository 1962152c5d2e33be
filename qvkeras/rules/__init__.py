"""The mathematics, as pure functions of tensors. Start at `targets` and `returns`."""
