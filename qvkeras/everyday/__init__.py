"""Everyday control tasks."""
