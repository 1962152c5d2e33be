"""Formats, cards and versions, and loading a policy to act or be scored."""
