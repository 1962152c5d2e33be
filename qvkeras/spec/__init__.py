"""What to learn and how: agent specs, settings and presets. Never imports TensorFlow."""
