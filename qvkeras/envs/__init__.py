"""Gymnasium environments, their spaces as tensors, and compiled twins of the classic tasks."""
