"""What exists only for speed. Without it, every result would be the same up to rounding."""
