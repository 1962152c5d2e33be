"""TF Serving's REST API over exported policies."""
