"""Statistics, tables and figures from stored runs. Never imports TensorFlow."""
