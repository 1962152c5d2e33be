"""Seeing what a trained policy does: on one page, or in a window."""
