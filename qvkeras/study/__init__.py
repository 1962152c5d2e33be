"""Many runs: expansion, execution, statistics and reports."""
