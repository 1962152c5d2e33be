"""Many runs: planning them, training them, and tuning."""
