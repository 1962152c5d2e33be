"""The command line: click commands and rich output over the Python API."""
