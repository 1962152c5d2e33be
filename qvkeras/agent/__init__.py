"""The one Agent, and the networks, replay and exploration that it joins."""
