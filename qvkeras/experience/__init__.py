"""One store of trajectories, and the ways to sample it."""
