"""The run folder: its config, logs and checkpoints, and what identifies a result."""
