"""Engines that drive an Agent, evaluation, and the run folder."""
