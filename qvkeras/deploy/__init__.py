"""Exporting, loading and serving trained policies."""
